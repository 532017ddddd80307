//! Adds up a set of allocations: by label, in groups, and by whether they have a stack.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};
use strum::EnumCount;

use crate::analysis::DeviceView;
use crate::model::{AllocationId, Category, FrameId, Id, LabelId, Source, StackId};

/// An allocation that stands for itself and for others that differ only in their address and lifetime.
#[derive(Clone, Copy, Debug)]
pub struct Cohort {
    pub id: AllocationId,
    pub count: u32,
}

impl From<AllocationId> for Cohort {
    fn from(id: AllocationId) -> Self {
        Self { id, count: 1 }
    }
}

impl Cohort {
    pub fn bytes(self, view: DeviceView) -> u64 {
        view.timeline[self.id].size_bytes * u64::from(self.count)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// Requested bytes.
    pub bytes: u64,
    pub count: usize,
    /// Indexed by `LabelId`.
    pub label_bytes: SmallVec<[u64; Category::COUNT]>,
}

impl Tally {
    pub fn of(view: DeviceView, ids: impl IntoIterator<Item = impl Into<Cohort>>) -> Self {
        let mut tally = Self::empty(view);
        ids.into_iter().for_each(|id| tally.add(view, id.into()));
        tally
    }

    /// One tally for each key, the largest first.
    pub fn by<K: Ord>(
        view: DeviceView,
        ids: impl IntoIterator<Item = impl Into<Cohort>>,
        key: impl Fn(AllocationId) -> K,
    ) -> Vec<(K, Self)> {
        let mut groups = BTreeMap::new();
        for cohort in ids.into_iter().map(Into::into) {
            groups.entry(key(cohort.id)).or_insert_with(|| Self::empty(view)).add(view, cohort);
        }
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|(_, tally)| Reverse(tally.bytes));
        groups
    }

    /// By the line that stands for each stack; None gathers the blocks without one.
    pub fn by_line(
        view: DeviceView,
        ids: impl IntoIterator<Item = impl Into<Cohort>>,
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

    pub fn merge(&mut self, other: &Self) {
        self.bytes += other.bytes;
        self.count += other.count;
        for (sum, part) in self.label_bytes.iter_mut().zip(&other.label_bytes) {
            *sum += part;
        }
    }

    pub fn empty(view: DeviceView) -> Self {
        Self { bytes: 0, count: 0, label_bytes: smallvec![0; view.analysis.labels.len()] }
    }

    #[inline(always)]
    pub fn add(&mut self, view: DeviceView, cohort: Cohort) {
        let bytes = cohort.bytes(view);
        self.bytes += bytes;
        self.count += cohort.count as usize;
        self.label_bytes[view.training[cohort.id].label.index()] += bytes;
    }
}

/// Bytes that are indexed by `LabelId`, under each label's key as JSON has them.
pub fn bytes_by_key(view: DeviceView, label_bytes: impl IntoIterator<Item = u64>) -> IndexMap<String, u64> {
    view.analysis.labels.iter().map(|(_, label)| label.key().to_owned()).zip(label_bytes).collect()
}

/// How much of some allocations was classified without a stack, and which recording option would settle it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stackless {
    pub bytes: u64,
    /// A whole sentence. None where nothing was inferred.
    pub advice: Option<&'static str>,
}

impl Stackless {
    pub fn among(view: DeviceView, ids: impl IntoIterator<Item = impl Into<Cohort>>) -> Self {
        let (mut bytes, mut old_bytes) = (0, 0);
        for cohort in ids.into_iter().map(Into::into).filter(|cohort| view.training[cohort.id].is_stackless) {
            let allocation = &view.timeline[cohort.id];
            // The recorder's note on the call that made a tensor says all that a stack would.
            if view.analysis.snapshot.note(allocation.details).phase.is_none() {
                bytes += cohort.bytes(view);
                old_bytes += if allocation.is_older_than_trace() { cohort.bytes(view) } else { 0 };
            }
        }
        let mut old =
            view.timeline.allocations.iter().take_while(|allocation| allocation.is_older_than_trace());
        let source = view.analysis.snapshot.source;
        let advice = if matches!(source, Source::ChromeTrace { .. }) {
            "Profile with with_stack=True and record_shapes=True, and build the model inside the profile."
        } else if !source.has_segments() {
            "Export the profile with export_chrome_trace to get stacks."
        } else if !view.training.has_stacks() {
            "Call _record_memory_history(context=\"all\") before the model is built to record stacks."
        } else if old_bytes < bytes - old_bytes {
            "Backward has no Python frames: record with stacks=\"all\" (on Linux) to get its C++ frames."
        } else if view.timeline.has_history() && old.any(|allocation| allocation.stack != StackId::EMPTY) {
            "The trace has lost its beginning: raise max_entries, and start recording before the model is \
             built."
        } else {
            "Call _record_memory_history() before the model is built or moved to the GPU."
        };
        Self { bytes, advice: (bytes > 0).then_some(advice) }
    }
}
