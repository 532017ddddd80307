//! The web server. It is thin: each route parses a request, calls the library and presents the answer.
//!
//! A route group is a file with a `routes()` function, merged below. Handlers take a [`Site`] for
//! links, an [`Opened`] for a snapshot, run heavy work through [`compute`] and fail with [`AppError`].

mod assets;
mod error;
mod exports;
mod headers;
mod home;
mod opened;
mod page;
mod site;
mod snapshots;
mod upload;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::{Router, middleware};
use tower_http::catch_panic::CatchPanicLayer;
use utoipa_axum::router::OpenApiRouter;

use error::{AppError, Result};
use opened::{Opened, compute};
pub use site::PublicUrl;
use site::{Site, html};

use crate::store::Store;

pub struct AppState {
    pub store: Arc<Store>,
    pub public_url: Option<PublicUrl>,
}

type App = Arc<AppState>;
type Routes = OpenApiRouter<App>;

fn routes() -> Routes {
    Routes::new()
        .merge(home::routes())
        .merge(upload::routes())
        .merge(snapshots::routes())
        .merge(page::routes())
        .merge(exports::routes())
        .merge(assets::routes())
}

pub fn router(app: App) -> Router {
    let (routes, _) = routes().split_for_parts();
    let routes = routes
        .fallback(async || AppError::not_found("There is no such page."))
        .layer(DefaultBodyLimit::max(upload::MAX_FORM_BYTES))
        .layer(CatchPanicLayer::custom(error::from_panic))
        .layer(middleware::from_fn_with_state(app.clone(), error::present))
        .layer(headers::compression())
        .layer(middleware::map_response(headers::secure))
        .with_state(app.clone());
    // Layers run after routing, so the prefix comes off in a router of its own.
    Router::new().fallback_service(routes).layer(middleware::map_request_with_state(app, site::strip_prefix))
}
