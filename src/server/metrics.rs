//! Metrics for Prometheus.

use std::fmt;
use std::time::Duration;

use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::store::Store;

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

impl Metrics {
    pub fn record(&self, route: String, status: u16, time: Duration) {
        self.seconds.get_or_create(&RouteLabel { route: route.clone() }).observe(time.as_secs_f64());
        self.requests.get_or_create(&AnswerLabels { route, status }).inc();
    }

    pub async fn encode(&self, store: &Store) -> Result<String, fmt::Error> {
        let load = store.load();
        let gauges = [
            ("analyses_running", "Files being analysed", Some(load.running as u64)),
            ("analyses_waiting", "Files waiting for a worker or for memory", Some(load.waiting as u64)),
            ("cache_bytes", "Memory of the analyses that are kept ready", Some(load.cached_bytes)),
            ("disk_cache_bytes", "Size of the saved analyses", store.saved_bytes().await.ok()),
            (
                "memory_leased_bytes",
                "Memory that analyses and the work on them hold",
                Some(load.leased_bytes),
            ),
            ("memory_budget_bytes", "The most that they may hold", Some(load.budget_bytes)),
            // The others are of most use just when the database is away.
            ("stored_bytes", "Size of the stored files", store.catalogue().stored_bytes().await.ok()),
        ];
        let mut registry = Registry::with_prefix("vramscope");
        registry.register("http_requests", "Requests answered", self.requests.clone());
        registry.register("http_request_seconds", "Time until an answer begins", self.seconds.clone());
        for (name, help, value) in gauges {
            if let Some(value) = value {
                registry.register(name, help, ConstGauge::new(value as i64));
            }
        }
        let mut body = String::new();
        text::encode(&mut body, &registry)?;
        Ok(body)
    }
}
