//! Who may do what. One layer guards every route, so a new route is closed unless it is listed here.

use std::net::{IpAddr, SocketAddr};

use axum::extract::{ConnectInfo, Request, State};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;

use super::error::is_page;
use super::site::{cookie, header_text, host};
use super::{App, AppError, Result, Site, login};
use crate::store::{Owner, Secret};

const OPEN_ROUTES: [&str; 3] = ["/healthz", "/readyz", "/login"];
pub const SESSION_COOKIE: &str = "vramscope_session";
/// A random value that marks a browser as the owner of what it uploads.
const BROWSER_COOKIE: &str = "vramscope_browser";
/// The longest that browsers allow.
const BROWSER_COOKIE_DAYS: u32 = 400;
const DELETE_TOKEN_HEADER: &str = "vramscope-delete-token";

pub struct Access {
    pub token: Option<Secret>,
    pub admin_token: Option<Secret>,
    pub proxy: Option<TrustedProxy>,
    pub is_on_loopback: bool,
}

/// A reverse proxy that logs users in and names them in a header.
pub struct TrustedProxy {
    pub addresses: Vec<IpAddr>,
    pub user_header: HeaderName,
    pub admins: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Viewer {
    pub is_admitted: bool,
    pub is_admin: bool,
    /// Whether there is a login to end.
    pub has_session: bool,
    pub owner: Owner,
}

impl Access {
    pub fn is_controlled(&self) -> bool {
        self.token.is_some() || self.proxy.is_some()
    }

    pub fn tokens(&self) -> impl Iterator<Item = &Secret> {
        self.token.iter().chain(&self.admin_token)
    }

    pub fn viewer(&self, request: &Parts) -> Viewer {
        let bearer = bearer(&request.headers);
        let session = cookie(&request.headers, SESSION_COOKIE).map(Secret::from);
        let in_session =
            |token: &Secret| session.as_ref().is_some_and(|session| session.matches(&session_for(token)));
        let holds =
            |token: &Secret| in_session(token) || bearer.as_ref().is_some_and(|bearer| bearer.matches(token));
        let user = self.proxy.as_ref().and_then(|proxy| proxy.user(request));
        let is_named_admin =
            self.proxy.as_ref().zip(user.as_ref()).is_some_and(|(proxy, user)| proxy.admins.contains(user));
        Viewer {
            is_admitted: !self.is_controlled() || user.is_some() || self.tokens().any(holds),
            is_admin: is_named_admin || self.admin_token.as_ref().is_some_and(holds),
            has_session: self.tokens().any(in_session),
            owner: Owner {
                token: header_text(&request.headers, DELETE_TOKEN_HEADER).map(Secret::from),
                browser: cookie(&request.headers, BROWSER_COOKIE).map(Secret::from),
                user,
            },
        }
    }
}

impl TrustedProxy {
    fn user(&self, request: &Parts) -> Option<String> {
        let ConnectInfo(peer) = request.extensions.get::<ConnectInfo<SocketAddr>>()?;
        let user =
            header_text(&request.headers, &self.user_header).map(str::trim).filter(|user| !user.is_empty());
        user.filter(|_| self.addresses.contains(&peer.ip().to_canonical())).map(str::to_owned)
    }
}

/// It follows from the token, so every replica accepts it and a new token ends all sessions.
pub fn session_for(token: &Secret) -> Secret {
    token.derive("vramscope session")
}

fn bearer(headers: &HeaderMap) -> Option<Secret> {
    let (scheme, token) = header_text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim().into())
}

pub async fn guard(State(app): State<App>, site: Site, request: Request, next: Next) -> Result<Response> {
    if app.access.is_on_loopback && !is_own_host(&site, request.headers()) {
        let message = "This server listens on loopback and answers only to localhost. Behind a proxy, start it with --public-url.";
        return Err(AppError::forbidden("foreign_host", message));
    }
    if !request.method().is_safe() && is_cross_site(&site, request.headers()) {
        let message = "The request came from a page of another site. Behind a proxy, start the server with --public-url.";
        return Err(AppError::forbidden("cross_site", message));
    }
    if !site.viewer.is_admitted && !OPEN_ROUTES.contains(&request.uri().path()) {
        return login::demand(&app, site, &request);
    }
    let mut response = next.run(request).await;
    if site.viewer.owner.browser.is_none() && is_page(response.headers()) {
        let cookie = site.set_cookie(BROWSER_COOKIE, Secret::random().reveal(), BROWSER_COOKIE_DAYS);
        response
            .headers_mut()
            .append(header::SET_COOKIE, HeaderValue::try_from(cookie).map_err(AppError::internal)?);
    }
    Ok(response)
}

/// Any other name may be a web site's own, pointed at loopback to read this server from a browser.
fn is_own_host(site: &Site, headers: &HeaderMap) -> bool {
    let name = |authority: &str| Some(authority.parse::<Authority>().ok()?.host().to_ascii_lowercase());
    let Some(host) = host(headers).and_then(name) else { return false };
    host == "localhost"
        || host.ends_with(".localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
        || site.public_origin().and_then(authority).and_then(name) == Some(host)
}

/// Browsers name a request's source in one of two headers. Scripts send neither.
fn is_cross_site(site: &Site, headers: &HeaderMap) -> bool {
    match (header_text(headers, "sec-fetch-site"), header_text(headers, header::ORIGIN)) {
        (Some(source), _) => !matches!(source, "same-origin" | "none"),
        (None, Some(origin)) => {
            Some(origin) != site.public_origin()
                && authority(origin).is_none_or(|name| Some(name) != host(headers))
        }
        (None, None) => false,
    }
}

fn authority(origin: &str) -> Option<&str> {
    Some(origin.split_once("://")?.1)
}
