//! What operators ask: health, readiness and metrics.

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use utoipa_axum::routes;

use crate::server::{App, AppError, Result, Routes};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn routes() -> Routes {
    Routes::new().routes(routes!(health)).routes(routes!(readiness)).routes(routes!(metrics))
}

/// Answers as long as the process runs.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = OK, body = String)))]
async fn health() -> &'static str {
    "ok\n"
}

/// Answers 503 while the database or the file storage cannot be reached.
#[utoipa::path(get, path = "/readyz", security(()), responses((status = OK, body = String)))]
async fn readiness(State(app): State<App>) -> Result<&'static str> {
    app.store.check().await?;
    Ok("ok\n")
}

/// Metrics for Prometheus.
#[utoipa::path(get, path = "/metrics", responses((status = OK, body = String)))]
async fn metrics(State(app): State<App>) -> Result<impl IntoResponse> {
    let body = app.metrics.encode(&app.store).await.map_err(AppError::internal)?;
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], body))
}
