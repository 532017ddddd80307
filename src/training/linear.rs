//! The calls of linear layers, each with the tensor that it reads. A trace has no such links, so they are inferred.

use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};

use super::{Matrix, Operation, Part, Pass, STATISTIC_RATIO, Scaling, Tensor, Training};
use crate::column::Held;
use crate::model::{AllocationId, Category, Id, Moment, StringId, is_most};
use crate::stacks::{Layer, Mark, OperationKind, operators};

/// Without shapes, a weight this much smaller than the typical one is a bias or a norm's.
const MATRIX_PER_VECTOR: u64 = 64;
/// The embedding's and the output layer's.
const MOST_TABLES: usize = 2;

/// A module of one model, as the recorder names it.
pub type ModuleKey = (StringId, StringId);

#[derive(Clone, Copy)]
pub struct LinearCall<'a> {
    pub output: Tensor<'a>,
    /// Under autocast, this is the call's own 16-bit copy.
    pub input: Option<Tensor<'a>>,
    pub end: Moment,
}

impl LinearCall<'_> {
    pub fn is_head(&self) -> bool {
        self.output.part() == Some(Part::Logits)
    }
}

/// A [`LinearCall`] as it is kept.
type Ids = (AllocationId, Option<AllocationId>, Moment);

/// Those of each pass, once they are asked for. A search for what fits asks again for many of its changes.
#[derive(Debug)]
pub(super) struct LinearCalls(Vec<OnceLock<Vec<Ids>>>);

impl Held for LinearCalls {
    fn held_bytes(&self) -> u64 {
        self.0.held_bytes() + self.0.iter().map(Held::held_bytes).sum::<u64>()
    }
}

impl<'a> Training<'a> {
    /// Those of forward, and those that checkpointing runs again.
    pub fn linear_calls(self, pass: &Pass) -> Vec<LinearCall<'a>> {
        let none_known = || LinearCalls(vec![OnceLock::new(); self.passes().len()]);
        let known =
            self.description.linear_calls.get_or_init(none_known).0[pass.id.index()].get_or_init(|| {
                let ids = |call: &LinearCall| (call.output.id, call.input.map(|input| input.id), call.end);
                self.find_linear_calls(pass).iter().map(ids).collect()
            });
        let call = |&(output, input, end): &Ids| LinearCall {
            output: self.tensor(output),
            input: input.map(|id| self.tensor(id)),
            end,
        };
        known.iter().map(call).collect()
    }

    fn find_linear_calls(self, pass: &Pass) -> Vec<LinearCall<'a>> {
        let weights = self.weights().all.iter().map(|&id| self.tensor(id));
        let matrices = weights.filter(|weight| weight.shape().is_some_and(|shape| shape.len() == 2));
        let elements: HashMap<_, _> =
            matrices.filter_map(|weight| Some((weight.module_key()?, weight.elements()?))).collect();
        let mut calls: Vec<LinearCall> = Vec::new();
        for operation in self.operations(&pass.extent()) {
            let output = self.tensor(operation.output);
            let is_other = |layer: Layer| layer.is_convolution() || layer == Layer::Recurrent;
            if output.operation() == OperationKind::Projection
                && !output.layer().value().is_some_and(is_other)
            {
                let weight_elements = output.module_key().and_then(|module| elements.get(&module));
                let input = self.input_of(&operation, weight_elements.copied(), calls.last());
                calls.push(LinearCall { output, input, end: operation.moments.end });
            }
        }
        calls
    }

    /// The weights of linear layers, but for the output layer's.
    pub fn linear_weights(self) -> HashMap<AllocationId, Matrix> {
        let Some(pass) = self.typical_pass() else { return HashMap::default() };
        let mut calls = self.linear_calls(pass);
        calls.retain(|call| !call.is_head());
        let weights = || self.weights().all.iter().map(|&id| self.tensor(id));
        let shaped = |weight: Tensor| match weight.shape()?[..] {
            [outputs, inputs] => Some((weight.id, Matrix { outputs: outputs as f64, inputs: inputs as f64 })),
            _ => None,
        };
        // A failed first forward has not called every layer.
        let is_whole = self.fatal_oom().is_none_or(|oom| pass.forward.end < oom.previous());
        if is_whole && weights().any(|weight| shaped(weight).is_some()) {
            let modules: HashSet<_> = calls.iter().map(|call| call.output.module_key()).collect();
            return weights()
                .filter(|weight| modules.contains(&weight.module_key()))
                .filter_map(shaped)
                .collect();
        }
        let operations = self.operations(&pass.forward);
        let count = |kind| operations.iter().filter(|operation| operation.kind == kind).count();
        if calls.is_empty() || !is_most(calls.len(), count(OperationKind::Projection)) {
            return HashMap::default();
        }
        // By size alone: vectors are far smaller than the blocks' typical weight, and tables are the largest.
        let sizes = &self.weights().sizes;
        let typical = sizes
            .iter()
            .max_by_key(|&(size, count)| (count > MOST_TABLES, size * count as u64))
            .map_or(0, |(size, _)| size);
        let table = sizes
            .iter()
            .map(|(size, _)| size)
            .max()
            .filter(|&size| count(OperationKind::Embedding) > 0 && size > typical);
        let square = |weight: Tensor| {
            let bytes = weight.life.size_bytes;
            let side = ((bytes / weight.element_bytes().value()?) as f64).sqrt();
            (MATRIX_PER_VECTOR * bytes > typical && Some(bytes) != table)
                .then_some((weight.id, Matrix { outputs: side, inputs: side }))
        };
        weights().filter_map(square).collect()
    }

    fn input_of(
        self,
        operation: &Operation,
        weight_elements: Option<u64>,
        previous: Option<&LinearCall<'a>>,
    ) -> Option<Tensor<'a>> {
        let output = self.tensor(operation.output);
        let is_readable = |tensor: &Tensor| {
            let is_own_copy = operation.tensors.contains(&tensor.id);
            (tensor.is(Category::Activations) || tensor.is(Category::Inputs))
                && tensor.scaling().value() == Some(Scaling::WithBatch)
                && (is_own_copy || tensor.operation() != OperationKind::Projection)
                && tensor.life.died > output.life.born
        };
        let mut candidates = output.earlier().filter(is_readable);
        let wanted = weight_elements.and_then(|weight| {
            let width = u128::from(*output.shape()?.last().filter(|&&width| width > 0)?);
            u64::try_from(u128::from(output.elements()?) * u128::from(weight) / width / width).ok()
        });
        let is_wanted = |tensor: &Tensor| {
            wanted.is_some() && tensor.elements() == wanted && tensor.element_bytes().value() != Some(1)
        };
        let output_bytes = output.life.size_bytes;
        candidates.clone().find(is_wanted).or_else(|| {
            let latest = candidates.find(|tensor| {
                output.part().is_some() || STATISTIC_RATIO * tensor.life.size_bytes > output_bytes
            })?;
            // In a gated MLP, `up` reads what `gate` did, and not the activation between them.
            let gate = previous.filter(|gate| {
                gate.output.life.size_bytes == output_bytes && latest.life.size_bytes == output_bytes
            });
            gate.and_then(|gate| gate.input)
                .filter(|input| input.life.size_bytes < output_bytes)
                .or(Some(latest))
        })
    }
}

impl Tensor<'_> {
    pub fn module_key(self) -> Option<ModuleKey> {
        self.noted(|note| note.module).map(|_| (self.note().model, self.note().module))
    }

    /// For a linear layer's input: whether the operator that made it has not saved it too, as ReLU and attention do.
    /// Backward's last node to hold a tensor frees it, right after that node's own allocations.
    pub fn is_saved_only_by_readers(self) -> bool {
        let training = self.training;
        let last = training.trace.timeline.born_between(self.life.born, self.life.released).next_back();
        match last.and_then(|id| training.tensor(id).noted(|note| note.op)) {
            Some(node) => operators::is_backward_of_linear(node),
            // An activation function saves its output if it has not saved its input.
            None if self.operation() == OperationKind::Pointwise => self
                .earlier()
                .find(|input| input.life.size_bytes == self.life.size_bytes)
                .is_none_or(Tensor::is_saved_for_backward),
            None => !self.has(Mark::FusedAttention),
        }
    }
}
