//! The routes that feed the snapshot page. Each takes the page's query string.

use axum::extract::Query;
use axum::http::Uri;
use axum::routing::get;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::openapi::page_feed;
use crate::analysis::DeviceView;
use crate::explore::chart::{Chart, Marker, Scale};
use crate::explore::groups::GroupBy;
use crate::explore::panels::{
    Allocations, Allocator, Breakdown, Detail, FlameGraph, ForwardOrder, Layers, Lines, Modules, Pointer,
    Range, SegmentHistory, Steps,
};
use crate::explore::view::View;
use crate::memory::Work;
use crate::server::answers::remembered;
use crate::server::opened::device_of;
use crate::server::{Opened, Routes, compute};

#[derive(Deserialize)]
struct Nothing {}

/// Of a chart, in pixels.
#[derive(Deserialize)]
#[serde(default)]
pub struct Width {
    pub width: usize,
}

impl Default for Width {
    fn default() -> Self {
        Self { width: 1000 }
    }
}

#[derive(Deserialize)]
struct Page {
    page: Option<usize>,
}

pub fn routes() -> Routes {
    Routes::new()
        .merge(panel("chart", |device, view, Width { width }| Chart::new(device, view, width)))
        .merge(panel("marker", |device, view, Nothing {}| {
            Marker::new(device, &Scale::new(device, view), view.cursor(device))
        }))
        .merge(panel("state", |device, view, Nothing {}| Breakdown::new(device, view)))
        .merge(panel("detail", |device, view, Nothing {}| Detail::new(device, view)))
        .merge(panel("block", |device, view, pointer: Pointer| pointer.block(device, view)))
        .merge(panel("lines", |device, view, Nothing {}| Lines::new(device, view)))
        .merge(panel("modules", |device, view, Nothing {}| Modules::new(device, view)))
        .merge(panel("annotations", |device, view, Nothing {}| Lines::by(device, view, GroupBy::Annotation)))
        .merge(panel("metadata", |device, view, Nothing {}| Lines::by(device, view, GroupBy::Metadata)))
        .merge(panel("layers", |device, view, Nothing {}| Layers::new(device, view)))
        .merge(panel("forward", |device, view, Page { page }| {
            ForwardOrder::new(device, view, page.unwrap_or(1))
        }))
        .merge(panel("flame", |device, view, options| FlameGraph::new(device, view, &options)))
        .merge(panel("range", |device, view, Nothing {}| Range::new(device, view)))
        .merge(panel("allocator", |device, view, Nothing {}| Allocator::new(device, view)))
        .merge(panel("segments", |device, view, Width { width }| SegmentHistory::new(device, view, width)))
        .merge(panel("allocations", Allocations::new))
        .merge(panel("steps", |device, view, Page { page }| Steps::new(device, view, page)))
}

/// A route that answers with JSON, from the view and from options of its own in the same query string.
fn panel<Options, Answer>(name: &str, answer: fn(DeviceView, &View, Options) -> Answer) -> Routes
where
    Options: DeserializeOwned + Send + 'static,
    Answer: Serialize + 'static,
{
    let handler =
        move |opened: Opened, uri: Uri, Query(view): Query<View>, Query(options): Query<Options>| {
            compute(opened.analysis.need(Work::View), move || {
                let device = device_of(&opened.analysis, &view)?;
                remembered(device, uri, || answer(device, &view, options))
            })
        };
    page_feed(name, get(handler))
}
