//! What each run holds at the moment of comparison, by category and by layer.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::analysis::DeviceView;
use crate::insight::{Tally, steady_step, step_peak};
use crate::model::{AllocationId, Id, Moment};

/// The moment of each run at which the runs are compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// The peak of the whole trace
    #[default]
    Peak,
    /// The peak of a step after warm-up
    Steady,
}

impl Basis {
    /// A trace without steps has only its overall peak.
    fn moment(self, view: DeviceView) -> Moment {
        let step = steady_step(view).filter(|_| self == Self::Steady);
        step.map_or_else(|| view.timeline.peak(), |step| step_peak(view, step)).moment
    }
}

/// One run at the moment of comparison.
pub struct State<'a> {
    pub(super) view: DeviceView<'a>,
    pub(super) alive: Vec<AllocationId>,
}

impl<'a> State<'a> {
    pub fn new(view: DeviceView<'a>, basis: Basis) -> Self {
        Self { view, alive: view.timeline.alive_at(basis.moment(view)) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// For scripts: a category's or layer's key, or a location.
    pub key: String,
    pub title: String,
    /// One for each run.
    pub bytes: Vec<u64>,
}

impl Row {
    /// How far the run that differs most lies from the first.
    fn spread(&self) -> u64 {
        self.bytes.iter().map(|bytes| bytes.abs_diff(self.bytes[0])).max().unwrap_or(0)
    }
}

/// The runs share their rules, and so their labels.
pub fn by_category(states: &[State]) -> Vec<Row> {
    let tallies: Vec<_> =
        states.iter().map(|state| Tally::of(state.view, state.alive.iter().copied())).collect();
    let labels = states.iter().take(1).flat_map(|state| state.view.analysis.labels.iter());
    largest_first(labels.map(|(id, label)| Row {
        key: label.key().to_owned(),
        title: label.title().to_owned(),
        bytes: tallies.iter().map(|tally| tally.label_bytes[id.index()]).collect(),
    }))
}

pub fn by_layer(states: &[State]) -> Vec<Row> {
    let mut layers = BTreeMap::new();
    for (run, &State { view, ref alive }) in states.iter().enumerate() {
        for &id in alive {
            let allocation = &view.timeline[id];
            let bytes =
                layers.entry(view.analysis.layer(allocation.stack)).or_insert_with(|| vec![0; states.len()]);
            bytes[run] += allocation.size_bytes;
        }
    }
    largest_first(layers.into_iter().map(|(layer, bytes)| {
        let (key, title) =
            layer.map_or(("none", "No layer, or no stack"), |layer| (layer.key(), layer.title()));
        Row { key: key.to_owned(), title: title.to_owned(), bytes }
    }))
}

pub(super) fn largest_first(rows: impl Iterator<Item = Row>) -> Vec<Row> {
    let mut rows: Vec<_> = rows.filter(|row| row.bytes.iter().any(|&bytes| bytes > 0)).collect();
    rows.sort_by_key(|row| Reverse((row.spread(), row.bytes[0])));
    rows
}
