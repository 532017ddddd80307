//! What the page's scripts know of a device from the start.

use std::collections::BTreeSet;

use clap::ValueEnum;
use serde::Serialize;

use crate::analysis::DeviceView;
use crate::explore::chart::{Series, Split};
use crate::explore::view::{View, event_of};
use crate::training::Optimizer;

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Facts {
    pub id: String,
    pub device: i32,
    pub events: usize,
    pub peak_event: i64,
    /// Where the cursor stands if the link does not say.
    pub default_cursor: i64,
    pub has_history: bool,
    pub has_times: bool,
    pub has_segments: bool,
    pub has_addresses: bool,
    pub has_stacks: bool,
    pub labels: Vec<Series>,
    pub held: Series,
    /// As text, because they may be pointers.
    pub streams: Vec<String>,
    /// Those that What if offers, with their titles.
    pub optimizers: Vec<(Optimizer, &'static str)>,
}

impl Facts {
    pub fn new(id: &str, device: DeviceView) -> Self {
        let snapshot = &device.analysis.snapshot;
        let streams: BTreeSet<_> = device.timeline.segments.iter().map(|segment| segment.stream).collect();
        Self {
            id: id.to_owned(),
            device: device.device.id.0,
            events: device.device.events.len(),
            peak_event: event_of(device.timeline.peak().moment),
            default_cursor: event_of(View::default().cursor(device)),
            has_history: device.timeline.has_history(),
            has_times: device.device.events.has_times(),
            has_segments: snapshot.source.has_segments(),
            has_addresses: snapshot.source.has_addresses(),
            has_stacks: device.training.has_stacks(),
            labels: Split::of(device, &View::default()).series.clone(),
            held: Series::held(),
            streams: streams.iter().map(u64::to_string).collect(),
            optimizers: Optimizer::value_variants().iter().map(|&one| (one, one.title())).collect(),
        }
    }
}
