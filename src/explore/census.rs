//! Sums up a great many live blocks by their kinds, so that a table need not look at each of them.

use foldhash::HashMap;

use super::cache::Cache;
use super::groups::{GroupBy, Grouping};
use crate::analysis::{Cohort, DeviceView};
use crate::column::Held;
use crate::model::{AllocationId, Id, Moment};

/// Fewer are gone through in a fraction of a millisecond, without an index.
const FEWEST_SUMMED: usize = 4096;

/// Blocks are of one kind if they differ only in their address and their lifetime.
pub struct Kinds {
    count: usize,
    of_allocation: Vec<u32>,
}

impl Held for Kinds {
    fn held_bytes(&self) -> u64 {
        self.of_allocation.held_bytes()
    }
}

impl Kinds {
    fn new(device: DeviceView) -> Self {
        let (tree, annotations) = (device.training.module_tree(), Grouping::of(device, GroupBy::Annotation));
        let mut kinds = HashMap::default();
        let kind_of = |id| {
            let (tensor, verdict, next) =
                (device.training.tensor(id), device.training[id], kinds.len() as u32);
            let life = tensor.life;
            let has_remarks = device.trace().details_of(id).nth(1).is_some();
            let place = (
                life.stack,
                life.details,
                tree.owner(id),
                annotations.index_of(device, id),
                device.stream(id),
            );
            let role =
                (verdict.label, verdict.category(), verdict.is_stackless, tensor.is_kept_for_backward());
            *kinds
                .entry((life.size_bytes, life.is_older_than_trace(), place, role, has_remarks.then_some(id)))
                .or_insert(next)
        };
        let of_allocation = device.timeline.ids().map(kind_of).collect();
        Self { count: kinds.len(), of_allocation }
    }
}

/// All that is alive at a moment, in the order of each cohort's oldest block.
pub fn cohorts_at(device: DeviceView, moment: Moment) -> Vec<Cohort> {
    let alive = device.timeline.alive_at(moment);
    if alive.len() < FEWEST_SUMMED {
        return alive.into_iter().map(Cohort::from).collect();
    }
    let kinds = Cache::of(device).kinds.get_or_init(|| Kinds::new(device));
    let (mut counts, mut oldest) = (vec![0; kinds.count], Vec::<AllocationId>::new());
    for id in alive {
        let count = &mut counts[kinds.of_allocation[id.index()] as usize];
        oldest.extend((*count == 0).then_some(id));
        *count += 1;
    }
    oldest
        .into_iter()
        .map(|id| Cohort { id, count: counts[kinds.of_allocation[id.index()] as usize] })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::Tally;
    use crate::analysis::fixtures::analyse;
    use crate::timeline::sketch::Sketch;

    #[test]
    fn cohorts_add_up_to_the_blocks_that_they_stand_for() {
        let mut sketch = Sketch::default();
        for index in 0..2 * FEWEST_SUMMED as u64 {
            let stack = format!("train.py:{}:main", index % 3);
            let block = sketch.alloc(512 * (1 + index % 5), &stack);
            if index % 7 == 0 {
                sketch.free(block, &stack);
            }
        }
        let analysis = analyse(sketch.finish());
        let device = analysis.default_device();
        let (end, stack) = (device.timeline.end, |id| device.timeline[id].stack);
        let cohorts = cohorts_at(device, end);
        assert_eq!(cohorts.len(), 3 * 5);
        assert_eq!(
            Tally::by(device, cohorts, stack),
            Tally::by(device, device.timeline.alive_at(end), stack)
        );
    }
}
