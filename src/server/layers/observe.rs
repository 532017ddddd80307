//! A log line and metrics for each request.

use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::Response;

use crate::server::{App, AppError};

/// Routes go by their pattern, `/s/{id}`, so that no id, token or search reaches a log or a metric.
pub async fn observe(State(app): State<App>, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let (method, start) = (request.method().clone(), Instant::now());
    let response = next.run(request).await;
    let (status, time) = (response.status().as_u16(), start.elapsed());
    let code = response.extensions().get::<AppError>().map(|error| error.code);
    let ms = time.as_millis() as u64;
    // A zoom makes dozens of requests, which would drown the rest.
    if method.is_safe() && !response.status().is_client_error() && !response.status().is_server_error() {
        tracing::debug!(%method, route, status, ms, "request");
    } else {
        tracing::info!(%method, route, status, code, ms, "request");
    }
    app.metrics.record(route, status, time);
    response
}
