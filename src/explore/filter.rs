//! Which allocations a search, its filters and a selection let through.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::cache::Cache;
use super::census;
use super::groups::{GroupBy, Grouping};
use super::search::Search;
use crate::analysis::modules::{modules_of, pattern_name};
use crate::analysis::{Cohort, DeviceView};
use crate::model::{AllocationId, Bytes, FrameId, Id, Moment};

/// An allocation must pass each part that is given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// Keys of categories or labels, separated by commas.
    pub categories: Option<String>,
    /// Part of a frame, a layer type, a module's path, a note on the tensor or metadata, in any case; or an
    /// address within the block, as `0x…`.
    pub text: Option<String>,
    pub min_bytes: Option<u64>,
    pub max_bytes: Option<u64>,
    pub stream: Option<u64>,
    /// The keys of the selected groups.
    pub groups: Vec<(GroupBy, String)>,
    /// A pattern for [`modules_of`].
    pub module: Option<String>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The blocks that are alive at a moment and pass, oldest first.
    pub fn alive_at(&self, device: DeviceView, moment: Moment) -> Vec<AllocationId> {
        self.matcher(device).keep(device, device.timeline.alive_at(moment))
    }

    /// The same, with a great many summed up by their kinds.
    pub fn cohorts_at(&self, device: DeviceView, moment: Moment) -> Vec<Cohort> {
        self.among(device, moment, &census::cohorts_at(device, moment))
    }

    /// Those that pass, of all the cohorts at a moment.
    pub fn among(&self, device: DeviceView, moment: Moment, all: &[Cohort]) -> Vec<Cohort> {
        let matcher = self.matcher(device);
        if let Some(Search::Address(_)) = matcher.search {
            return self.alive_at(device, moment).into_iter().map(Cohort::from).collect();
        }
        all.iter().copied().filter(|cohort| matcher.passes(device, cohort.id)).collect()
    }

    /// Works out the answer for each stack once.
    pub fn matcher(&self, device: DeviceView) -> Arc<Matcher> {
        let build = || Matcher::new(self, device);
        let reads_stacks = self.text.is_some() || !self.groups.is_empty() || self.module.is_some();
        if reads_stacks { Cache::of(device).matchers.get(self.clone(), build) } else { Arc::new(build()) }
    }

    /// The names of its categories, if it has any.
    pub fn category_names(&self, device: DeviceView) -> Option<String> {
        let labels = &device.analysis.labels;
        let title = |key| labels.find(key).map_or(key, |label| labels[label].title());
        Some(self.categories.as_ref()?.split(',').map(title).collect::<Vec<_>>().join(", "))
    }

    /// The names of its module and groups.
    pub fn selected_names(&self, device: DeviceView) -> Vec<String> {
        let groups = self.groups.iter().map(|(by, key)| Grouping::of(device, *by).name_of(key).to_owned());
        self.module.as_deref().map(pattern_name).into_iter().chain(groups).collect()
    }

    /// Its other parts in words, such as `“mlp”, at least 1.00 MiB`. None if it has none.
    pub fn conditions(&self, device: DeviceView) -> Option<String> {
        let limits = [
            self.text.as_ref().map(|text| format!("“{}”", text.trim())),
            self.min_bytes.map(|bytes| format!("at least {}", Bytes(bytes))),
            self.max_bytes.map(|bytes| format!("at most {}", Bytes(bytes))),
            self.stream.map(|stream| format!("stream {stream}")),
        ];
        let parts: Vec<_> =
            self.selected_names(device).into_iter().chain(limits.into_iter().flatten()).collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}

pub struct Matcher {
    labels: Vec<bool>,
    sizes: RangeInclusive<u64>,
    stream: Option<u64>,
    /// For each group of a grouping, whether it is selected.
    groups: Vec<(GroupBy, Vec<bool>)>,
    modules: Option<Vec<bool>>,
    search: Option<Search>,
}

impl Matcher {
    fn new(filter: &Filter, device: DeviceView) -> Self {
        let is_listed = |key: &str| {
            filter.categories.as_ref().is_none_or(|keys| keys.split(',').any(|listed| listed == key))
        };
        Self {
            labels: device.analysis.labels.iter().map(|(_, label)| is_listed(label.key())).collect(),
            sizes: filter.min_bytes.unwrap_or(0)..=filter.max_bytes.unwrap_or(u64::MAX),
            stream: filter.stream,
            groups: filter
                .groups
                .iter()
                .map(|(by, key)| (*by, Grouping::of(device, *by).meant_by(key)))
                .collect(),
            modules: filter.module.as_ref().map(|pattern| modules_of(device.training.module_tree(), pattern)),
            search: filter.text.as_ref().map(|text| Search::new(text, device)),
        }
    }

    pub fn passes(&self, device: DeviceView, id: AllocationId) -> bool {
        let is_in =
            |(by, selected): &(GroupBy, Vec<bool>)| selected[Grouping::of(device, *by).index_of(device, id)];
        self.labels[device.training[id].label.index()]
            && self.sizes.contains(&device.timeline[id].size_bytes)
            && self.groups.iter().all(is_in)
            && self
                .modules
                .as_ref()
                .is_none_or(|modules| modules[device.training.module_tree().owner(id).index()])
            && self.search.as_ref().is_none_or(|search| search.finds(device, id))
            && self.stream.is_none_or(|stream| device.stream(id) == stream)
    }

    pub fn keep(&self, device: DeviceView, ids: impl IntoIterator<Item = AllocationId>) -> Vec<AllocationId> {
        ids.into_iter().filter(|&id| self.passes(device, id)).collect()
    }

    /// Whether the search text is found in the frame.
    pub fn finds(&self, frame: FrameId) -> bool {
        self.search.as_ref().is_some_and(|search| search.finds_frame(frame))
    }
}
