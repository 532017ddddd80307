//! Where this server stands as its users see it. Every link, asset and redirect goes through [`Site`].

use std::convert::Infallible;
use std::fmt::Display;

use askama::Template;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::{Html, Redirect};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::access::Viewer;
use super::headers::{cookie, host};
use super::{App, AppError, PublicUrl, Result, assets};
use crate::store::{Owner, Submission, Upload};

/// What `base.html` needs. A page's template has it as its field `site`.
#[derive(Clone, Debug)]
pub struct Site {
    origin: String,
    prefix: String,
    /// Whether links have a fixed origin, rather than the one that the browser used.
    has_public_url: bool,
    /// `light` or `dark`, if the user chose one over the system's.
    pub theme: Option<&'static str>,
    /// Nobody, in the layers outside the guard.
    pub viewer: Viewer,
}

impl Site {
    /// A route as a link within the site: `site.path("/login")`.
    pub fn path(&self, route: impl Display) -> String {
        format!("{}{route}", self.prefix)
    }

    /// A route as a link to pass on.
    pub fn url(&self, route: impl Display) -> String {
        format!("{}{}", self.origin, self.path(route))
    }

    /// A file under `static`: `site.asset("js/home.js")`.
    pub fn asset(&self, file: &str) -> String {
        self.path(assets::route(file))
    }

    pub fn redirect(&self, route: impl Display) -> Redirect {
        Redirect::to(&self.path(route))
    }

    /// Whether the viewer may delete the upload or take it off the list.
    pub fn may_manage(&self, upload: &Upload) -> bool {
        self.viewer.is_admin || upload.is_owned_by(&self.viewer.owner)
    }

    pub fn check_owner(&self, upload: &Upload) -> Result<()> {
        let message = "Only its uploader or an admin can do that. Use the browser that sent it, or give its \
            delete token or an admin's token.";
        if self.may_manage(upload) { Ok(()) } else { Err(AppError::forbidden("not_owner", message)) }
    }

    /// An upload that the viewer will own.
    pub fn submission(&self) -> Submission {
        let Owner { browser, user, .. } = self.viewer.owner.clone();
        Submission { browser, user, ..Submission::default() }
    }

    /// A `Set-Cookie` value that scripts cannot read and that other sites cannot make use of.
    pub fn set_cookie(&self, name: &str, value: &str, days: u32) -> String {
        let secure = if self.origin.starts_with("https:") { "; Secure" } else { "" };
        let path = if self.prefix.is_empty() { "/" } else { &self.prefix };
        let seconds = days * 24 * 60 * 60;
        format!("{name}={value}; Path={path}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}")
    }

    pub fn public_origin(&self) -> Option<&str> {
        self.has_public_url.then_some(&self.origin)
    }
}

impl FromRequestParts<App> for Site {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, app: &App) -> std::result::Result<Self, Infallible> {
        let PublicUrl { origin, prefix } = app.settings.public_url.clone().unwrap_or_else(|| PublicUrl {
            origin: format!("http://{}", host(&request.headers).unwrap_or("localhost")),
            prefix: String::new(),
        });
        let chosen_theme = cookie(&request.headers, "vramscope_theme");
        let theme = ["light", "dark"].into_iter().find(|theme| Some(*theme) == chosen_theme);
        Ok(Self {
            origin,
            prefix,
            has_public_url: app.settings.public_url.is_some(),
            theme,
            viewer: request.extensions.get().cloned().unwrap_or_default(),
        })
    }
}

impl Upload {
    pub fn route(&self) -> String {
        format!("/{}/{}", if self.is_run() { "r" } else { "s" }, self.id)
    }

    /// Its job's page, with this upload chosen.
    pub fn point_route(&self) -> String {
        format!("{}?at={}", job_route(&self.job), self.run_id.as_ref().unwrap_or(&self.id))
    }
}

pub fn job_route(name: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    format!("/jobs/{}", utf8_percent_encode(name, ESCAPED))
}

/// Whether a redirect to it stays on this site. Browsers read `//host` and `/\host` as another.
pub fn is_own_route(route: &str) -> bool {
    route.strip_prefix('/').is_some_and(|rest| !rest.starts_with(['/', '\\']))
        && route.bytes().all(|byte| byte.is_ascii_graphic())
}

pub fn html(page: &impl Template) -> Result<Html<String>> {
    page.render().map(Html).map_err(AppError::internal)
}
