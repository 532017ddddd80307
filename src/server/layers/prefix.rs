//! The path prefix of `--public-url`.

use axum::extract::{Request, State};

use crate::server::App;

/// Some proxies pass the prefix on and others take it off, so routes answer with and without it.
pub async fn strip(State(app): State<App>, mut request: Request) -> Request {
    let prefix = app.settings.public_url.as_ref().map_or("", |url| &url.prefix);
    let target = request.uri().path_and_query().map_or("/", |target| target.as_str());
    let route = target.strip_prefix(prefix).and_then(|rest| match rest.chars().next() {
        Some('/') => rest.parse().ok(),
        Some('?') | None => format!("/{rest}").parse().ok(),
        Some(_) => None,
    });
    if let Some(route) = route {
        *request.uri_mut() = route;
    }
    request
}
