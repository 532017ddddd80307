//! Finds the activations and backward temporaries whose size does not simply follow the batch.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::categories::Sizes;
use super::{Pass, Precision, Tensor, Training};
use crate::model::{AllocationId, Category, Id, Moment};
use crate::stacks::{Mark, OperationKind};
use crate::timeline::Allocation;

/// A sum and the counters of its kernel are at least this much smaller than its buffer.
const STAGING_PER_SUM: u64 = 64;

/// The logits, and their copies in a loss.
const MOST_LOGITS: usize = 4;

/// What a tensor is for, beyond what its category says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Autocast's 16-bit copy of a weight, which its cache holds until forward ends.
    AutocastCopy,
    /// A weight that a kernel has rearranged, or a gradient that is about to be cast or added to another.
    WeightScratch,
    /// The buffer through which a kernel sums over the batch.
    Staging,
}

impl Training<'_> {
    pub(super) fn role(self, id: AllocationId) -> Option<Role> {
        self.description.roles.get_or_init(|| find(self))[id.index()]
    }
}

fn find(training: Training) -> Vec<Option<Role>> {
    let weights = &training.weights().sizes;
    let is_autocast = training.precision() == Precision::Autocast;
    let copies = if is_autocast { weights.map(|size, count| (size / 2, count)) } else { Sizes::default() };
    let shapes = training.weights().all.iter().filter_map(|&id| training.tensor(id).shape());
    let mut search = RoleFinder {
        training,
        weights,
        copies,
        shapes: shapes.filter(|_| !training.code.uses(Mark::Sharding)).map(sorted).collect(),
        roles: vec![None; training.trace.timeline.allocations.len()],
    };
    for pass in training.passes() {
        let batch_sizes = search.among_activations(&pass.forward);
        if let Some(backward) = &pass.backward {
            search.among_activations(backward);
            search.among_temporaries(pass, &batch_sizes);
        }
    }
    search.roles
}

/// A copy may be transposed.
fn sorted(mut shape: Vec<u64>) -> Vec<u64> {
    shape.sort_unstable();
    shape
}

struct RoleFinder<'a> {
    training: Training<'a>,
    weights: &'a Sizes,
    /// The sizes that autocast's copies have.
    copies: Sizes,
    /// Those of the whole weights that the recorder noted.
    shapes: HashSet<Vec<u64>>,
    roles: Vec<Option<Role>>,
}

impl RoleFinder<'_> {
    /// Returns the sizes of the other activations.
    fn among_activations(&mut self, moments: &Range<Moment>) -> HashSet<u64> {
        let mut by_size = HashMap::<u64, Vec<AllocationId>>::default();
        for operation in self.training.operations(moments) {
            for tensor in operation.tensors.iter().map(|&id| self.training.tensor(id)) {
                let bytes = tensor.life.size_bytes;
                let is_scratch = operation.kind == OperationKind::Projection
                    && tensor.life.died < operation.moments.end
                    && bytes != operation.output_bytes();
                if is_scratch && self.weight_count(bytes) > 0 {
                    self.roles[tensor.id.index()] = Some(Role::WeightScratch);
                } else {
                    by_size.entry(bytes).or_default().push(tensor.id);
                }
            }
        }
        by_size.retain(|&bytes, ids| {
            let copies = self.copies.count_of(bytes);
            self.deal(Role::AutocastCopy, copies, ids);
            ids.len() > copies
        });
        by_size.into_keys().collect()
    }

    fn among_temporaries(&mut self, pass: &Pass, batch_sizes: &HashSet<u64>) {
        let training = self.training;
        let born = |category| training.tensors_born(&pass.extent()).filter(move |tensor| tensor.is(category));
        let new_gradients: Sizes =
            born(Category::Gradients).map(|gradient| gradient.life.size_bytes).collect();
        let mut by_size = HashMap::<u64, Vec<AllocationId>>::default();
        // With as many tokens as the model is wide, the logits have the size of the embedding's table. But their
        // gradients are gone early in backward, while a tied table's are added up at its end.
        let table_bytes = self.weights.iter().map(|(size, _)| size).max();
        let alike =
            born(Category::Activations).filter(|tensor| Some(tensor.life.size_bytes) == table_bytes).count();
        let like_logits = table_bytes.filter(|_| (1..=MOST_LOGITS).contains(&alike));
        let middle = pass.forward.end.0.midpoint(pass.end().0);
        for temporary in born(Category::BackwardTemporaries) {
            if temporary.is_staging_of_sum() {
                self.roles[temporary.id.index()] = Some(Role::Staging);
            } else if Some(temporary.life.size_bytes) == like_logits && temporary.life.died.0 > middle {
                self.roles[temporary.id.index()] = Some(Role::WeightScratch);
            } else {
                by_size.entry(temporary.life.size_bytes).or_default().push(temporary.id);
            }
        }
        for (bytes, ids) in by_size {
            let count = match self.weight_count(bytes) {
                0 => 0,
                weights if batch_sizes.contains(&bytes) => {
                    weights.saturating_sub(new_gradients.count_of(bytes))
                }
                _ => ids.len(),
            };
            self.deal(Role::WeightScratch, count, &ids);
        }
    }

    fn weight_count(&self, bytes: u64) -> usize {
        self.weights.count_of(bytes) + self.copies.count_of(bytes)
    }

    /// Where a weight and an activation have one size, only their numbers are known. So the role goes to
    /// evenly spaced ones: for 2 of 6, the first and the fourth.
    fn deal(&mut self, role: Role, count: usize, ids: &[AllocationId]) {
        let is_shaped_so = |&id: &AllocationId| {
            self.training.tensor(id).shape().is_none_or(|shape| self.shapes.contains(&sorted(shape)))
        };
        let ids: Vec<_> =
            ids.iter().copied().filter(|id| self.shapes.is_empty() || is_shaped_so(id)).collect();
        let count = count.min(ids.len());
        (0..count).for_each(|pick| self.roles[ids[pick * ids.len() / count].index()] = Some(role));
    }
}

impl Tensor<'_> {
    /// CUDA sums a bias's gradient through a buffer, which grows with the batch only until the GPU is full. It comes
    /// right after the small result and before a few counters, and is freed with those.
    fn is_staging_of_sum(self) -> bool {
        let neighbour = |index| self.training.find_tensor(AllocationId::new(index)).map(|tensor| tensor.life);
        let is_small = |other: &&Allocation| STAGING_PER_SUM * other.size_bytes < self.life.size_bytes;
        let sum = self.id.index().checked_sub(1).and_then(neighbour).filter(is_small);
        let counters = neighbour(self.id.index() + 1).filter(is_small);
        sum.zip(counters).is_some_and(|(sum, counters)| {
            counters.died < self.life.died
                && self.life.died < sum.died
                && neighbour(self.id.index() + 2).is_none_or(|next| self.life.died < next.born)
        })
    }
}
