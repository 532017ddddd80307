//! The model's weights: which are trained, and in what precision they compute.
//!
//! A trace has no types, so precision is told from sizes that are half or twice those of their neighbours.

use super::categories::Sizes;
use super::{Operation, Pass, Tensor, Training};
use crate::model::{AllocationId, Category, is_most, reaches};
use crate::stacks::OperationKind;

/// Autocast is on if a forward copies this share of the weights. Embeddings and an EMA model are never copied.
const COPIED_SHARE: f64 = 0.25;
/// A model is trained as a whole if this share of it is. The rest is buffers.
const WHOLE_MODEL_SHARE: f64 = 0.99;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    #[default]
    Float32,
    /// Weights in float32, which forward copies to 16 bits.
    Autocast,
    /// The weights themselves are in 16 bits.
    Half,
}

impl Precision {
    pub fn weight_element_bytes(self) -> u64 {
        if self == Self::Half { 2 } else { 4 }
    }
}

/// Each list is in order of birth.
#[derive(Debug)]
pub struct Weights {
    /// The parameters and buffers that are alive when the typical pass begins.
    pub all: Vec<AllocationId>,
    pub sizes: Sizes,
    /// Those of them that are trained. Empty where that cannot be told.
    pub(super) trained: Vec<AllocationId>,
    /// In that case, the gradients. They still show how much is trained where the weights lie in a flat
    /// buffer, or are missing from a profiler's trace.
    stand_ins: Vec<AllocationId>,
}

impl Weights {
    fn new(training: Training) -> Self {
        let timeline = training.trace.timeline;
        let moment = training.typical_pass().map_or(timeline.end, |pass| pass.forward.start);
        let all = training.only(Category::Parameters, &timeline.alive_at(moment));
        let sizes: Sizes = all.iter().map(|&id| timeline[id].size_bytes).collect();
        let mut unmatched = training.description.trained_sizes.clone();
        let trained: Vec<_> =
            all.iter().copied().filter(|&id| unmatched.take(timeline[id].size_bytes)).collect();
        let (trained_bytes, gradients) = (timeline.bytes_of(&trained), training.typical_gradients());
        let is_whole_model = trained_bytes > 0 && reaches(trained_bytes, WHOLE_MODEL_SHARE, sizes.bytes());
        let is_stated = all.iter().any(|&id| training.tensor(id).stated_as_trained() == Some(true));
        if is_whole_model || is_stated || trained_bytes >= timeline.bytes_of(&gradients) {
            Self { all, sizes, trained, stand_ins: Vec::new() }
        } else {
            Self { all, sizes, trained: Vec::new(), stand_ins: gradients }
        }
    }
}

impl<'a> Training<'a> {
    pub fn weights(self) -> &'a Weights {
        self.description.weights.get_or_init(|| Weights::new(self))
    }

    /// Each weight that an optimizer updates or, where the weights do not show that, its gradient.
    pub fn trained_weights(self) -> impl Iterator<Item = Tensor<'a>> {
        let rows = move |ids: &'a [AllocationId]| ids.iter().map(move |&id| self.tensor(id));
        let trained = rows(&self.weights().all).filter(|weight| weight.is_trained().value() == Some(true));
        trained.chain(rows(&self.weights().stand_ins))
    }

    pub fn trained_bytes(self) -> u64 {
        self.trained_weights().map(|weight| weight.life.size_bytes).sum()
    }

    /// Whether a backward computes gradients for some of the weights.
    pub fn trains(self) -> bool {
        self.has_backward() && self.trained_weights().next().is_some()
    }

    /// What the typical backward leaves, in order of birth. Hooks that step during backward free each at once.
    pub fn typical_gradients(self) -> Vec<AllocationId> {
        let mut passes = self.typical_pass().into_iter().chain(self.passes().iter().rev());
        let Some(pass) = passes.find(|pass| pass.backward.is_some()) else { return Vec::new() };
        let timeline = self.trace.timeline;
        let ids = if pass.steps_in_backward {
            timeline.born_between(pass.forward.start, pass.end()).collect()
        } else {
            timeline.alive_at(pass.end())
        };
        self.only(Category::Gradients, &ids)
    }

    pub fn precision(self) -> Precision {
        *self.description.precision.get_or_init(|| {
            // An autocast around the whole loop copies the weights only in the first forward.
            let passes = [self.passes().first(), self.typical_pass()];
            let is_half = |id: &&AllocationId| {
                self.tensor(**id).noted(|note| note.dtype).is_some_and(|dtype| dtype.ends_with("float16"))
            };
            let half_bytes: u64 =
                self.weights().all.iter().filter(is_half).map(|&id| self.tensor(id).life.size_bytes).sum();
            if half_bytes > 0 && is_most(half_bytes, self.weights().sizes.bytes()) {
                Precision::Half
            } else if passes.into_iter().flatten().any(|pass| self.copies_weights(pass)) {
                Precision::Autocast
            } else if self.typical_pass().is_some_and(|pass| self.computes_in_half(pass)) {
                Precision::Half
            } else {
                Precision::Float32
            }
        })
    }

    /// Whether products begin by allocating half the size of a weight.
    fn copies_weights(self, pass: &Pass) -> bool {
        use OperationKind::*;
        let operations = self.operations(&pass.forward);
        let operands = operations.iter().flat_map(|operation| {
            operation.tensors.iter().filter(|&&id| match operation.kind {
                Projection | Product | Unknown => id < operation.output,
                kind => kind == Compiled,
            })
        });
        let (operands, weights): (Sizes, _) =
            (operands.map(|&id| self.trace.timeline[id].size_bytes).collect(), &self.weights().sizes);
        let halved_bytes = weights.map(|size, count| (size, count.min(operands.count_of(size / 2)))).bytes();
        // Some convolutions copy their weight as it is, and one layer's is often half of the next one's.
        halved_bytes > weights.common_with(&operands).bytes()
            && halved_bytes as f64 > COPIED_SHARE * weights.bytes() as f64
    }

    /// Whether the gradient of the loss has two bytes, or the loss or a norm begins by doubling its input.
    fn computes_in_half(self, pass: &Pass) -> bool {
        let loss_gradient = self.tensors_born(&pass.after_forward()).next();
        let operations = self.operations(&pass.forward);
        let doubles =
            |first: &Operation, half: &Operation| first.sizes().next() == Some(2 * half.output_bytes());
        let loss_upcasts = |[head, loss]: &[Operation; 2]| {
            (head.kind, loss.kind) == (OperationKind::Projection, OperationKind::Loss) && doubles(loss, head)
        };
        let norm_upcasts = |norm: &[Operation]| {
            norm[0].kind == OperationKind::Norm && doubles(&norm[0], &norm[norm.len() - 1])
        };
        loss_gradient.is_some_and(|tensor| tensor.life.size_bytes == Precision::Half.weight_element_bytes())
            || operations.array_windows().any(loss_upcasts)
            || operations.chunk_by(|a, b| a.kind == b.kind).any(norm_upcasts)
    }
}
