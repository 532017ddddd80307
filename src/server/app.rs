//! The running server: what its routes share, the layers around them, and a graceful end.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::middleware::{from_fn_with_state, map_request_with_state, map_response};
use axum::serve::ListenerExt;
use axum::{Extension, Router};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tower_http::catch_panic::CatchPanicLayer;

use super::metrics::Metrics;
use super::progress::ProgressBoard;
use super::{Access, App, AppError, PublicUrl, access, body, error, headers, metrics, openapi, site};
use crate::store::Store;

/// The limit on every body but a file's.
const MAX_FORM_BYTES: usize = 64 * 1024;
/// How long requests in progress may go on once the server is told to stop.
const GRACE: Duration = Duration::from_secs(30);

pub struct Settings {
    pub public_url: Option<PublicUrl>,
    pub access: Access,
    pub stall_timeout: Duration,
}

pub struct AppState {
    pub store: Arc<Store>,
    pub public_url: Option<PublicUrl>,
    pub access: Access,
    pub stall_timeout: Duration,
    pub metrics: Metrics,
    pub progress: ProgressBoard,
}

/// Returns once `stop` is cancelled and the requests in progress are answered.
pub async fn serve(
    listener: TcpListener,
    store: Arc<Store>,
    settings: Settings,
    stop: CancellationToken,
) -> io::Result<()> {
    let Settings { public_url, access, stall_timeout } = settings;
    let (metrics, progress) = Default::default();
    let app = AppState { store: store.clone(), public_url, access, stall_timeout, metrics, progress };
    let service = router(&Arc::new(app)).into_make_service_with_connect_info::<SocketAddr>();
    // A compressed answer leaves in several writes, and the last would wait for the peer's delayed ACK.
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    let server = axum::serve(listener, service).with_graceful_shutdown(stop.clone().cancelled_owned());
    let out_of_grace = async {
        stop.cancelled().await;
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        result = server.into_future() => result?,
        () = out_of_grace => tracing::warn!("stopped with requests in progress"),
        () = store.keep_sweeping() => {}
    }
    store.catalogue().close().await;
    Ok(())
}

/// A request meets the layers from the last to the first.
fn router(app: &App) -> Router {
    let (routes, document) = super::routes().split_for_parts();
    let routes = routes
        .fallback(async || AppError::not_found("There is no such page."))
        .layer(Extension(Arc::new(openapi::complete(document))))
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .layer(CatchPanicLayer::custom(error::from_panic))
        .layer(from_fn_with_state(app.clone(), access::guard))
        .layer(from_fn_with_state(app.clone(), error::present))
        .layer(map_request_with_state(app.clone(), body::watch))
        .layer(headers::compression())
        .layer(map_response(headers::secure))
        .layer(from_fn_with_state(app.clone(), metrics::observe))
        .with_state(app.clone());
    // Layers run after routing, so the prefix comes off in a router of its own.
    Router::new().fallback_service(routes).layer(map_request_with_state(app.clone(), site::strip_prefix))
}
