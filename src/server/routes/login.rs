//! Logging in with the shared token, and out again.

use std::time::Duration;

use askama::Template;
use axum::Form;
use axum::extract::{Request, State};
use axum::http::uri::PathAndQuery;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde::Deserialize;

use crate::server::headers::wants_page;
use crate::server::session::{SESSION_COOKIE, SESSION_DAYS, Session};
use crate::server::site::is_own_route;
use crate::server::{App, AppError, Result, Routes, Site, assets, html};
use crate::store::Secret;

const WRONG_TOKEN_PAUSE: Duration = Duration::from_millis(500);

pub fn routes() -> Routes {
    Routes::new().route("/login", get(form).post(log_in)).route("/logout", post(log_out))
}

/// It carries its own styles, since no other file is served before a login.
#[derive(Template)]
#[template(path = "login.html")]
struct LoginPage<'a> {
    site: Site,
    nonce: Secret,
    takes_token: bool,
    is_own_token: bool,
    next: &'a str,
    was_wrong: bool,
}

impl<'a> LoginPage<'a> {
    fn new(app: &App, site: Site, next: &'a str) -> Self {
        Self {
            site,
            nonce: Secret::random(),
            takes_token: app.settings.access.tokens().next().is_some(),
            is_own_token: app.settings.access.is_own_token,
            next,
            was_wrong: false,
        }
    }

    fn respond(self, status: StatusCode) -> Result<Response> {
        let nonce = self.nonce.reveal();
        let policy = format!(
            "default-src 'none'; style-src 'nonce-{nonce}'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'self'"
        );
        Ok((status, [(header::CONTENT_SECURITY_POLICY, policy)], html(&self)?).into_response())
    }
}

/// The answer to a request without credentials. A browser gets the form where it is, and returns there.
pub fn demand(app: &App, site: Site, request: &Request) -> Result<Response> {
    if wants_page(request.headers()) {
        let target = request.uri().path_and_query().filter(|_| request.method() == Method::GET);
        return LoginPage::new(app, site, target.map_or("/", PathAndQuery::as_str))
            .respond(StatusCode::UNAUTHORIZED);
    }
    let message = match app.settings.access.token {
        Some(_) => "This server needs its token. Log in, or send the header `Authorization: Bearer TOKEN`.",
        None => "This server answers only to users who come through its proxy.",
    };
    let error = AppError::new(StatusCode::UNAUTHORIZED, "unauthorized", message);
    Ok(([(header::WWW_AUTHENTICATE, "Bearer")], error).into_response())
}

async fn form(State(app): State<App>, site: Site) -> Result<Response> {
    if site.viewer.is_admitted && app.settings.access.tokens().next().is_none() {
        return Ok(site.redirect("/").into_response());
    }
    LoginPage::new(&app, site, "/").respond(StatusCode::OK)
}

#[derive(Deserialize)]
struct Login {
    token: String,
    #[serde(default)]
    next: String,
}

async fn log_in(State(app): State<App>, site: Site, Form(login): Form<Login>) -> Result<Response> {
    let given = Secret::from(login.token.trim());
    let next = if is_own_route(&login.next) { &login.next } else { "/" };
    if !app.settings.access.tokens().any(|token| token.matches(&given)) {
        tokio::time::sleep(WRONG_TOKEN_PAUSE).await;
        return LoginPage { was_wrong: true, ..LoginPage::new(&app, site, next) }
            .respond(StatusCode::UNAUTHORIZED);
    }
    let cookie = site.set_cookie(SESSION_COOKIE, Session::new(&given).cookie.reveal(), SESSION_DAYS);
    Ok(([(header::SET_COOKIE, cookie)], site.redirect(next)).into_response())
}

async fn log_out(State(app): State<App>, site: Site) -> Result<impl IntoResponse> {
    if let Some(session) = &site.viewer.session {
        app.store.end_session(&session.cookie, session.expires_at).await?;
    }
    Ok(([(header::SET_COOKIE, site.set_cookie(SESSION_COOKIE, "", 0))], site.redirect("/")))
}
