//! The running server: its routes, the layers around them, and a graceful end.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::middleware::{from_fn_with_state, map_request_with_state, map_response};
use axum::{Extension, Router};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tower_http::catch_panic::CatchPanicLayer;

use super::layers::{failures, guard, observe, policy, prefix, punctuation};
use super::peer::Peer;
use super::routes::{self, openapi};
use super::state::{App, AppState, Settings};
use super::{AppError, body};
use crate::store::Store;

/// The limit on every body but a file's.
const MAX_FORM_BYTES: usize = 64 * 1024;
/// How long requests in progress may go on once the server is told to stop.
const GRACE: Duration = Duration::from_secs(30);

/// Returns once `stop` is cancelled and the requests in progress are answered.
pub async fn serve(
    listener: TcpListener,
    store: Arc<Store>,
    settings: Settings,
    stop: CancellationToken,
) -> io::Result<()> {
    let (metrics, progress) = Default::default();
    let app = AppState { store: store.clone(), settings, metrics, progress };
    let service = router(&Arc::new(app)).into_make_service_with_connect_info::<Peer>();
    let server = axum::serve(listener, service).with_graceful_shutdown(stop.clone().cancelled_owned());
    let out_of_grace = async {
        stop.cancelled().await;
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        result = server.into_future() => result?,
        () = out_of_grace => tracing::warn!("stopped with requests in progress"),
        () = store.keep_sweeping() => {}
        () = store.keep_trimming() => {}
    }
    store.catalogue().close().await;
    Ok(())
}

/// A request meets the layers from the last to the first.
fn router(app: &App) -> Router {
    let (routes, document) = routes::all().split_for_parts();
    let routes = routes
        .fallback(async || AppError::not_found("There is no such page."))
        .layer(Extension(Arc::new(openapi::complete(document))))
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .layer(CatchPanicLayer::custom(failures::from_panic))
        .layer(from_fn_with_state(app.clone(), punctuation::drop_stray))
        .layer(from_fn_with_state(app.clone(), guard::guard))
        .layer(from_fn_with_state(app.clone(), failures::present))
        .layer(map_request_with_state(app.clone(), body::watch))
        .layer(policy::compression())
        .layer(map_response(policy::secure))
        .layer(from_fn_with_state(app.clone(), observe::observe))
        .with_state(app.clone());
    // Layers run after routing, so the prefix comes off in a router of its own.
    Router::new().fallback_service(routes).layer(map_request_with_state(app.clone(), prefix::strip))
}
