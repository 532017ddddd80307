//! A peak as one bar, split by category.

use askama::Template;

use crate::model::{Bytes, Category};
use crate::render::PeakSummary;
use crate::server::assets::SERIES_CLASSES;

#[derive(Template)]
#[template(path = "bar.html")]
pub struct Bar {
    pub parts: Vec<Part>,
}

impl askama::filters::HtmlSafe for Bar {}

pub struct Part {
    /// Sets its colour.
    pub class: String,
    pub title: String,
    pub size: Bytes,
    pub start_percent: f64,
    pub width_percent: f64,
}

impl Bar {
    /// The bar fills its box at `full_bytes`.
    pub fn new(peak: &PeakSummary, full_bytes: u64) -> Self {
        let percent = |bytes: u64| 100.0 * bytes as f64 / full_bytes.max(1) as f64;
        let mut series = (0..SERIES_CLASSES).cycle();
        let mut start_percent = 0.0;
        let mut parts = Vec::new();
        for (key, &bytes) in &peak.peak_categories {
            let (class, title) = match key.parse::<Category>() {
                Ok(category) => (format!("category-{key}"), category.title()),
                Err(_) => (format!("series-{}", series.next().unwrap_or(0)), key.as_str()),
            };
            if bytes > 0 {
                let width_percent = percent(bytes);
                parts.push(Part {
                    class,
                    title: title.to_owned(),
                    size: Bytes(bytes),
                    start_percent,
                    width_percent,
                });
                start_percent += width_percent;
            }
        }
        Self { parts }
    }
}
