//! What the page's scripts know of a device from the start.

use std::collections::BTreeSet;

use clap::ValueEnum;
use serde::Serialize;

use crate::analysis::{DeviceView, Tally};
use crate::explore::annotations::{Annotated, Annotations};
use crate::explore::chart::{Series, Split};
use crate::explore::groups::DEEPEST_MODULES;
use crate::explore::view::{View, event_of};
use crate::model::{Category, StringId, reaches};
use crate::stacks::names_a_phase;
use crate::training::Optimizer;

/// Nearly all.
const ONE_LINE_SHARE: f64 = 0.8;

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
    /// How deep the tree of modules is, and the depth at which the chart shows it by default.
    pub module_depths: u8,
    pub default_module_depth: u8,
    pub has_recorded_modules: bool,
    /// Whether the lines of the user's code say too little, as when a library runs the model.
    pub opens_on_modules: bool,
    /// Other than those that PyTorch puts around the optimizer.
    pub has_annotations: bool,
    pub has_metadata: bool,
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
        let tree = device.training.module_tree();
        let is_own = |range: &Annotated| !names_a_phase(&snapshot.stacks.strings[range.name]);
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
            module_depths: tree.depth().min(DEEPEST_MODULES.into()) as u8,
            default_module_depth: View::default().module_depth(device),
            has_recorded_modules: tree.is_recorded,
            opens_on_modules: !tree.is_empty() && is_one_line(device),
            has_annotations: Annotations::of(device).lanes.iter().flatten().any(is_own),
            has_metadata: snapshot
                .details
                .values()
                .any(|details| details.user_metadata != StringId::default()),
            labels: Split::of(device, &View::default()).series.clone(),
            held: Series::held(),
            streams: streams.iter().map(u64::to_string).collect(),
            optimizers: Optimizer::value_variants().iter().map(|&one| (one, one.title())).collect(),
        }
    }
}

/// Whether one line holds nearly all the activations at the end of a forward.
fn is_one_line(device: DeviceView) -> bool {
    let moment = device.training.typical_pass().map_or(device.focus(), |pass| pass.forward.end);
    let activations = device.training.only(Category::Activations, &device.timeline.alive_at(moment));
    let whole = device.timeline.bytes_of(&activations);
    matches!(Tally::by_line(device, activations).first(), Some((Some(_), line)) if reaches(line.bytes, ONE_LINE_SHARE, whole))
}
