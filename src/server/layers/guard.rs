//! One layer guards every route, so a new route is closed unless it is listed here.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;

use crate::recorder::WHEEL_ROUTE;
use crate::server::access::{BROWSER_COOKIE, Viewer};
use crate::server::headers::{header_text, host, is_page};
use crate::server::routes::login;
use crate::server::{App, AppError, Result, Site};
use crate::store::Secret;

/// The wheel holds nothing of this server's, and pip cannot send a token.
const OPEN_ROUTES: [&str; 4] = ["/healthz", "/readyz", "/login", WHEEL_ROUTE];
/// The longest that browsers allow.
const BROWSER_COOKIE_DAYS: u32 = 400;

pub async fn guard(State(app): State<App>, mut site: Site, request: Request, next: Next) -> Result<Response> {
    let is_own_host = is_own_host(&site, request.headers());
    if app.settings.access.is_on_loopback && !is_own_host {
        let message = "This server listens on loopback and answers only to localhost. Behind a proxy, start it with --public-url.";
        return Err(AppError::forbidden("foreign_host", message));
    }
    if !request.method().is_safe() && is_cross_site(&site, request.headers()) {
        let message = "The request came from a page of another site. Behind a proxy, start the server with --public-url.";
        return Err(AppError::forbidden("cross_site", message));
    }
    let (mut head, body) = request.into_parts();
    let is_open_route = OPEN_ROUTES.contains(&head.uri.path());
    site.viewer = match app.settings.access.viewer(&head, is_own_host, &app.store).await {
        Err(_) if is_open_route => Viewer::default(),
        viewer => viewer?,
    };
    head.extensions.insert(site.viewer.clone());
    let request = Request::from_parts(head, body);
    if !site.viewer.is_admitted && !is_open_route {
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
        || host
            .trim_matches(['[', ']'])
            .parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback() || address.is_unspecified())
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
