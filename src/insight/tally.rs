//! Adds up a set of allocations, as a whole or in groups, split by label.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::analysis::DeviceView;
use crate::model::{AllocationId, FrameId, Id, LabelId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tally {
    /// Requested bytes.
    pub bytes: u64,
    pub count: usize,
    /// Indexed by `LabelId`.
    pub label_bytes: Vec<u64>,
}

impl Tally {
    pub fn of(view: DeviceView, ids: impl IntoIterator<Item = AllocationId>) -> Self {
        let mut tally = Self::empty(view);
        ids.into_iter().for_each(|id| tally.add(view, id));
        tally
    }

    /// One tally for each key, the largest first.
    pub fn by<K: Ord>(
        view: DeviceView,
        ids: impl IntoIterator<Item = AllocationId>,
        key: impl Fn(AllocationId) -> K,
    ) -> Vec<(K, Self)> {
        let mut groups = BTreeMap::new();
        for id in ids {
            groups.entry(key(id)).or_insert_with(|| Self::empty(view)).add(view, id);
        }
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|(_, tally)| Reverse(tally.bytes));
        groups
    }

    /// By the line that stands for each stack; None gathers the blocks without one.
    pub fn by_line(
        view: DeviceView,
        ids: impl IntoIterator<Item = AllocationId>,
    ) -> Vec<(Option<FrameId>, Self)> {
        Self::by(view, ids, |id| view.analysis.code.site(view.timeline[id].stack))
    }

    /// The labels that have any bytes, the largest first.
    pub fn largest_labels(&self) -> Vec<(LabelId, u64)> {
        let all = self.label_bytes.iter().enumerate().map(|(index, &bytes)| (LabelId::new(index), bytes));
        let mut labels: Vec<_> = all.filter(|&(_, bytes)| bytes > 0).collect();
        labels.sort_by_key(|&(_, bytes)| Reverse(bytes));
        labels
    }

    fn empty(view: DeviceView) -> Self {
        Self { bytes: 0, count: 0, label_bytes: vec![0; view.analysis.labels.len()] }
    }

    fn add(&mut self, view: DeviceView, id: AllocationId) {
        let bytes = view.timeline[id].size_bytes;
        self.bytes += bytes;
        self.count += 1;
        self.label_bytes[view.classification[id].label.index()] += bytes;
    }
}
