//! What each run holds at the moment of comparison, by category, module and layer.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::analysis::modules::{NO_MODULE, pattern_name};
use crate::analysis::{DeviceView, Tally};
use crate::model::{AllocationId, Bytes, Category, Id, LabelId, Moment};
use crate::training::ModuleTree;

/// The moment of each run at which the runs are compared.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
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
        let step = view.training.typical_step().filter(|_| self == Self::Steady);
        step.map_or_else(|| view.timeline.peak(), |step| view.timeline.peak_of(step)).moment
    }
}

/// What one side holds at the moment of comparison.
pub struct Holdings<'a> {
    pub(super) view: DeviceView<'a>,
    pub(super) alive: Vec<AllocationId>,
}

impl<'a> Holdings<'a> {
    pub fn new(view: DeviceView<'a>, basis: Basis) -> Self {
        Self { view, alive: view.timeline.alive_at(basis.moment(view)) }
    }
}

/// One category, module, line or layer in every run.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Difference {
    /// A category's or layer's key, a module's path with `*` for a block's number and a dot after it if it has
    /// modules in it, or a line as the first run
    /// numbers it; `none` for what has none of these.
    pub key: String,
    pub title: String,
    /// One for each run.
    pub bytes: Vec<u64>,
    /// One for each run, so the first is 0.
    pub difference_bytes: Vec<i64>,
}

impl Difference {
    pub(super) fn new(key: &str, title: &str, bytes: Vec<u64>) -> Self {
        let difference_bytes = bytes.iter().map(|&other| Change::between(bytes[0], other).0).collect();
        Self { key: key.to_owned(), title: title.to_owned(), bytes, difference_bytes }
    }

    /// The rows by category of runs of which only the `peak_categories` are left.
    pub fn of_peaks(peaks: &[&IndexMap<String, u64>]) -> Vec<Self> {
        let keys: IndexSet<&String> = peaks.iter().flat_map(|peak| peak.keys()).collect();
        let bytes = |key: &str| peaks.iter().map(|peak| peak.get(key).copied().unwrap_or(0)).collect();
        largest_first(keys.into_iter().map(|key| Self::new(key, &Category::title_of(key), bytes(key))))
    }

    pub fn has_changed(&self) -> bool {
        self.spread() > 0
    }

    /// How far the side that differs most lies from the first.
    fn spread(&self) -> u64 {
        self.difference_bytes.iter().map(|bytes| bytes.unsigned_abs()).max().unwrap_or(0)
    }
}

/// The runs share their rules, and so their labels.
pub fn by_category(sides: &[Holdings]) -> Vec<Difference> {
    let tallies: Vec<_> = sides.iter().map(|side| Tally::of(side.view, side.alive.iter().copied())).collect();
    let labels = sides.iter().take(1).flat_map(|side| side.view.analysis.labels.iter());
    let bytes = |id: LabelId| tallies.iter().map(|tally| tally.label_bytes[id.index()]).collect();
    largest_first(labels.map(|(id, label)| Difference::new(label.key(), label.title(), bytes(id))))
}

pub fn by_layer(sides: &[Holdings]) -> Vec<Difference> {
    let mut layers = BTreeMap::new();
    for (index, &Holdings { view, ref alive }) in sides.iter().enumerate() {
        for &id in alive {
            let allocation = &view.timeline[id];
            let bytes =
                layers.entry(view.analysis.layer(allocation.stack)).or_insert_with(|| vec![0; sides.len()]);
            bytes[index] += allocation.size_bytes;
        }
    }
    largest_first(layers.into_iter().map(|(layer, bytes)| {
        let (key, title) =
            layer.map_or(("none", "No layer, or no stack"), |layer| (layer.key(), layer.title()));
        Difference::new(key, title, bytes)
    }))
}

/// A row is what one module of all blocks holds itself, such as `layers.*.mlp`. There are none where some runs
/// have their modules' real names and others do not.
pub fn by_module(sides: &[Holdings]) -> Vec<Difference> {
    let trees: Vec<_> = sides.iter().map(|side| side.view.training.module_tree()).collect();
    if trees.iter().any(|tree| tree.is_empty() || tree.is_recorded != trees[0].is_recorded) {
        return Vec::new();
    }
    let mut modules = BTreeMap::new();
    for (index, (side, tree)) in sides.iter().zip(trees).enumerate() {
        for (module, tally) in Tally::by(side.view, side.alive.iter().copied(), |id| tree.owner(id)) {
            let key = match &tree[module] {
                _ if module == ModuleTree::ROOT => NO_MODULE.to_owned(),
                // A wrapper such as FSDP changes the model's class.
                model if model.is_whole_model() => ".".to_owned(),
                inner if inner.children.is_empty() => tree.path_in_any_block(module),
                _ => tree.path_in_any_block(module) + ".",
            };
            modules.entry(key).or_insert_with(|| vec![0; sides.len()])[index] += tally.bytes;
        }
    }
    largest_first(modules.into_iter().map(|(key, bytes)| match &*key {
        "." => Difference::new(&key, "The model itself, and its loss", bytes),
        _ => Difference::new(&key, &pattern_name(&key), bytes),
    }))
}

pub(super) fn largest_first(rows: impl Iterator<Item = Difference>) -> Vec<Difference> {
    let mut rows: Vec<_> = rows.filter(|row| row.bytes.iter().any(|&bytes| bytes > 0)).collect();
    rows.sort_by_key(|row| Reverse((row.spread(), row.bytes[0])));
    rows
}

/// Displays as `+1.50 MiB`, `−241 MiB` or `0`.
#[derive(Clone, Copy, Debug)]
pub struct Change(pub i64);

impl Change {
    pub fn between(before: u64, after: u64) -> Self {
        Self(after.wrapping_sub(before).cast_signed())
    }

    pub fn size(self) -> Bytes {
        Bytes(self.0.unsigned_abs())
    }

    pub(super) fn direction(self) -> &'static str {
        if self.0 < 0 { "lower" } else { "higher" }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            0 => f.write_str("0"),
            ..0 => write!(f, "−{}", self.size()),
            _ => write!(f, "+{}", self.size()),
        }
    }
}
