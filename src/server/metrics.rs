//! What operators see: health, readiness, Prometheus metrics and a log line per request.

use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::header;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use utoipa_axum::routes;

use super::{App, AppError, Result, Routes};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn routes() -> Routes {
    Routes::new().routes(routes!(health)).routes(routes!(readiness)).routes(routes!(metrics))
}

/// Routes go by their pattern, `/s/{id}`, so that no id, token or search reaches a log or a metric.
#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct RouteLabel {
    route: String,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct AnswerLabels {
    route: String,
    status: u16,
}

pub struct Metrics {
    requests: Family<AnswerLabels, Counter>,
    seconds: Family<RouteLabel, Histogram>,
}

impl Default for Metrics {
    fn default() -> Self {
        let from_a_millisecond_to_a_minute = || Histogram::new(exponential_buckets(0.001, 4.0, 9));
        Self {
            requests: Family::default(),
            seconds: Family::new_with_constructor(from_a_millisecond_to_a_minute),
        }
    }
}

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
    app.metrics.seconds.get_or_create(&RouteLabel { route: route.clone() }).observe(time.as_secs_f64());
    app.metrics.requests.get_or_create(&AnswerLabels { route, status }).inc();
    response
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
    let load = app.store.load();
    let gauges = [
        ("analyses_running", "Files being analysed", Some(load.running as u64)),
        ("analyses_waiting", "Files waiting for a worker", Some(load.waiting as u64)),
        ("cache_bytes", "Memory of the analyses that are kept ready", Some(load.cached_bytes)),
        // The others are of most use just when the database is away.
        ("stored_bytes", "Size of the stored files", app.store.catalogue().stored_bytes().await.ok()),
    ];
    let mut registry = Registry::with_prefix("vramscope");
    registry.register("http_requests", "Requests answered", app.metrics.requests.clone());
    registry.register("http_request_seconds", "Time until an answer begins", app.metrics.seconds.clone());
    for (name, help, value) in gauges {
        if let Some(value) = value {
            registry.register(name, help, ConstGauge::new(value as i64));
        }
    }
    let mut body = String::new();
    text::encode(&mut body, &registry).map_err(AppError::internal)?;
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], body))
}
