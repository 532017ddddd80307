//! Sizes side by side in one bar, such as a peak's categories.

use askama::Template;
use indexmap::IndexMap;

use crate::model::{Bytes, Category};
use crate::server::assets::SERIES_CLASSES;
use crate::store::Upload;

#[derive(Template)]
#[template(path = "bar.html")]
pub struct Bar {
    pub parts: Vec<Part>,
    full_bytes: u64,
    pub limit_bytes: Option<u64>,
}

impl askama::filters::HtmlSafe for Bar {}

pub struct Part {
    /// Sets its colour.
    pub class: String,
    pub title: String,
    pub start_bytes: u64,
    pub bytes: u64,
}

impl Bar {
    /// It fills its box at `full_bytes`.
    pub fn empty(full_bytes: u64) -> Self {
        Self { parts: Vec::new(), full_bytes, limit_bytes: None }
    }

    /// A key that is no category's comes from the user's rules.
    pub fn new(categories: &IndexMap<String, u64>, full_bytes: u64) -> Self {
        let mut series = (0..SERIES_CLASSES).cycle();
        let mut bar = Self::empty(full_bytes);
        for (key, &bytes) in categories {
            match key.parse::<Category>() {
                Ok(category) => bar.push(format!("category-{key}"), category.title(), bytes),
                Err(_) => bar.push(format!("series-{}", series.next().unwrap_or(0)), key, bytes),
            }
        }
        bar
    }

    /// Every category that any of several bars has, in their order.
    pub fn legend<'a>(bars: impl IntoIterator<Item = &'a IndexMap<String, u64>>) -> Vec<Part> {
        let mut largest = IndexMap::<String, u64>::new();
        for (key, &bytes) in bars.into_iter().flatten() {
            let most = largest.entry(key.clone()).or_default();
            *most = bytes.max(*most);
        }
        Self::new(&largest, 0).parts
    }

    /// For a list that has a bar for each upload's peak.
    pub fn legend_of_uploads(uploads: &[Upload]) -> Vec<Part> {
        Self::legend(uploads.iter().map(|upload| &upload.summary.peak_categories))
    }

    /// Draws a line where the usable memory ends.
    pub fn with_limit(self, limit_bytes: Option<u64>) -> Self {
        Self { limit_bytes, ..self }
    }

    pub fn push(&mut self, class: String, title: &str, bytes: u64) {
        if bytes > 0 {
            self.parts.push(Part { class, title: title.to_owned(), start_bytes: self.total_bytes(), bytes });
        }
    }

    pub fn total_bytes(&self) -> u64 {
        self.parts.last().map_or(0, |part| part.start_bytes.saturating_add(part.bytes))
    }

    /// As a length in SVG.
    pub fn percent(&self, bytes: &u64) -> String {
        format!("{:.2}%", 100.0 * *bytes as f64 / self.full_bytes.max(1) as f64)
    }
}
