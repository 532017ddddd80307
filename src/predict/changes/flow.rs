//! Follows autocast's rules through one pass, since a trace has no types.
//!
//! Products run in 16 bits. Norms, softmax and the loss run in float32, and so does the residual stream
//! that the norms read. Each product that reads a float32 value makes a 16-bit copy of it, and of its weight.

use std::ops::Range;

use crate::model::{AllocationId, Category, Id};
use crate::predict::recording::{Recording, recorded};
use crate::predict::schedule::{INSTANT, Life, Schedule, Time, time};
use crate::stacks::OperationKind::*;
use crate::training::{Operation, Pass, Scaling, Tensor, Training};

/// 16 bits in place of 32.
const HALF: f64 = 0.5;
/// The type of a line without a telling name is a guess, and the casts differ between devices.
const DOUBT: f32 = 0.15;
/// How many tensors away an operand is looked for. No layer allocates more between two that belong together.
const REACH: usize = 32;
/// `up` comes at most this many operations after `gate` in a gated MLP.
const GATE_OPERATIONS: usize = 4;
/// Attention's keys and values read the same input as its queries, right after them.
const KEY_AND_VALUE: usize = 2;
/// A GELU written with `pow` and `tanh` takes eight operations. Autocast runs `pow` in float32.
const WRITTEN_OUT_GELU_TENSORS: usize = 6;
/// Dropout's mask has one byte for each float32.
const VALUE_PER_MASK: u64 = 4;
/// A pool's indices have eight bytes for each float32.
const INDEX_PER_VALUE: u64 = 2;

/// One pass, with the type of each tensor.
pub struct Flow<'a> {
    training: Training<'a>,
    recording: &'a Recording,
    pass: &'a Pass<Time>,
    /// Forward's, then those that checkpointing runs again.
    operations: Vec<Operation<'a>>,
    /// The indices of all that the pass allocates.
    born: Range<usize>,
    /// For each of those, whether it keeps its size: floats that stay in 32 bits, masks and indices.
    is_unchanged: Vec<bool>,
}

impl<'a> Flow<'a> {
    pub fn new(training: Training<'a>, recording: &'a Recording, pass: &'a Pass<Time>) -> Self {
        let moments = training.pass(pass.id).extent();
        let first = training.tensors_born(&moments).next().map_or(0, |tensor| tensor.id.index());
        let is_unchanged: Vec<_> = training.tensors_born(&moments).map(|_| false).collect();
        let (operations, born) = (training.operations(&moments), first..first + is_unchanged.len());
        let mut flow = Self { training, recording, pass, operations, born, is_unchanged };
        for position in 0..flow.operations.len() {
            let (operation, is_float) = (&flow.operations[position], flow.runs_in_float(position));
            let outputs = operation.tensors.iter().zip(operation.sizes());
            let outputs =
                outputs.filter(|&(_, bytes)| is_float || is_integer(operation, bytes)).map(|(&id, _)| id);
            let input = (operation.kind == Norm).then(|| flow.input_of(operation)).flatten();
            outputs.chain(input).for_each(|id| flow.is_unchanged[id.index() - first] = true);
        }
        flow
    }

    fn is_unchanged(&self, id: AllocationId) -> bool {
        self.born.contains(&id.index()) && self.is_unchanged[id.index() - self.born.start]
    }

    fn tensor(&self, index: usize) -> Tensor<'a> {
        self.training.tensor(AllocationId::new(index))
    }

    fn runs_in_float(&self, position: usize) -> bool {
        let operation = &self.operations[position];
        // The output of the operation before may be an index, which keeps its size without being a float.
        let is_float = |before: &Operation| {
            self.is_unchanged(before.output) && !is_integer(before, before.output_bytes())
        };
        match operation.kind {
            Norm | Softmax | Loss | Embedding => true,
            Pointwise if is_written_out_gelu(operation) => true,
            Pointwise | Dropout | Pooling => self.operations[..position].last().is_some_and(is_float),
            Projection | Product | Compiled | Unknown => false,
        }
    }

    /// The latest tensor before an operation that is still alive and has the size of the operation's largest.
    fn input_of(&self, operation: &Operation) -> Option<AllocationId> {
        let bytes = operation.sizes().max()?;
        let mut earlier =
            (self.born.start..operation.tensors[0].index()).rev().take(REACH).map(|index| self.tensor(index));
        Some(
            earlier
                .find(|tensor| tensor.life.size_bytes == bytes && tensor.life.died > operation.moments.start)?
                .id,
        )
    }

    /// The schedule must still be the recorded one, but for what this did to other passes.
    pub fn convert(&self, schedule: &mut Schedule, added: &mut Vec<Life>) {
        let by_death = self.saved_by_death();
        let born = schedule.born_in(&self.pass.extent());
        for tensor in &mut schedule.tensors[born] {
            let value = match (tensor.category, tensor.scaling) {
                (Category::Activations | Category::KvCache, _) => Some(tensor.origin),
                (Category::BackwardTemporaries, Scaling::WithBatch) => self.value_of(tensor, &by_death),
                (Category::Gradients, _) => {
                    let times = tensor.born - INSTANT..tensor.born + INSTANT;
                    added.push(
                        Life::beside(tensor.origin, Category::BackwardTemporaries, tensor.bytes, times)
                            .scaled(HALF),
                    );
                    continue;
                }
                _ => continue,
            };
            let is_unchanged = value.is_some_and(|id| self.is_unchanged(id));
            *tensor = tensor.scaled(if is_unchanged { 1.0 } else { HALF }).doubted(DOUBT);
        }
        for position in 1..self.operations.len() {
            self.cast_input(position, schedule, added);
        }
    }

    /// Where the type changes from one operation to the next, autocast puts a copy between them.
    fn cast_input(&self, position: usize, schedule: &mut Schedule, added: &mut Vec<Life>) {
        let (before, operation) = (&self.operations[position - 1], &self.operations[position]);
        let just_before = |operation: &Operation| time(operation.moments.start) - INSTANT;
        let end = |operation: &Operation| time(operation.moments.end).min(self.pass.end() + INSTANT);
        let input = recorded(self.training, self.training.tensor(before.output)).doubted(DOUBT);
        if operation.kind == Loss && !self.is_unchanged(before.output) {
            let loss = self.operations[position..].iter().take_while(|operation| operation.kind == Loss);
            let died = end(loss.last().unwrap_or(operation)).min(self.pass.forward.end);
            added.push(Life { born: just_before(operation), died, ..input });
        }
        if !self.runs_in_float(position - 1)
            || self.runs_in_float(position)
            || input.died <= self.pass.forward.end
        {
            return;
        }
        let readers = self.readers(position, input.bytes);
        added.extend(readers.iter().map(|reader| Life { born: just_before(reader), ..input.scaled(HALF) }));
        // The products now keep their copies instead. Only a softmax kernel keeps its own output.
        if before.kind != Softmax || before.tensors.len() > 1 {
            let last_read = end(readers[readers.len() - 1]) - 2.0 * INSTANT;
            let born = schedule.born_in(&(input.born - INSTANT..input.born));
            schedule.tensors[born].iter_mut().for_each(|tensor| tensor.died = input.died.min(last_read));
        }
    }

    /// The operations that read one input: q, k and v follow each other, and `up` is as wide as `gate`.
    fn readers(&self, position: usize, input_bytes: u64) -> Vec<&Operation<'a>> {
        let (first, rest) = (&self.operations[position], self.operations[position + 1..].iter());
        let is_projection = |operation: &&Operation| operation.kind == Projection;
        let mut readers = vec![first];
        if first.output_bytes() > input_bytes {
            let up = rest.take(GATE_OPERATIONS).find(is_projection);
            readers.extend(up.filter(|up| up.output_bytes() == first.output_bytes()));
        } else if is_projection(&first) {
            readers.extend(rest.take(KEY_AND_VALUE).take_while(is_projection));
        }
        readers
    }

    fn saved_by_death(&self) -> Vec<AllocationId> {
        let is_saved =
            |tensor: &Tensor| self.pass.saves(self.training.category(tensor.id), time(tensor.life.died));
        let mut saved: Vec<_> = self
            .born
            .clone()
            .map(|index| self.tensor(index))
            .filter(is_saved)
            .map(|tensor| tensor.id)
            .collect();
        saved.sort_by_key(|&id| self.training.tensor(id).life.died);
        saved
    }

    /// The activation that a backward temporary is the gradient of. Backward undoes forward, so it is
    /// one of that size near the saved tensor that is freed next.
    fn value_of(&self, temporary: &Life, by_death: &[AllocationId]) -> Option<AllocationId> {
        let next = by_death.partition_point(|&id| time(self.training.tensor(id).life.died) < temporary.born);
        let near = by_death.get(next).or(by_death.last())?.index();
        let around = (0..REACH).flat_map(|distance| [near.saturating_sub(distance), near + distance]);
        let mut around = around.filter(|index| self.born.contains(index)).map(|index| self.tensor(index));
        let value = around
            .find(|tensor| tensor.is(Category::Activations) && tensor.life.size_bytes == temporary.bytes)?;
        Some(value.id)
    }

    /// The trace does not say which operation uses which weight, so they are dealt out in order.
    pub fn weight_copies(&self, weight_sizes: &[u64]) -> Vec<Life> {
        let forward = self.recording.schedule.made_in(&self.pass.forward);
        let mut anchors: Vec<_> = forward.iter().filter(|tensor| tensor.is_saved_by(self.pass)).collect();
        if anchors.is_empty() {
            anchors = forward.iter().collect();
        }
        let copy = |(position, &bytes): (usize, &u64)| {
            let anchor = anchors.get(position * anchors.len() / weight_sizes.len())?;
            let times = anchor.born + INSTANT..anchor.died.clamp(self.pass.forward.end, self.pass.end());
            let copy =
                Life::beside(anchor.origin, Category::Activations, bytes, times).scaled(HALF).doubted(DOUBT);
            Some(Life { is_weight_copy: true, ..copy })
        };
        weight_sizes.iter().enumerate().filter_map(copy).collect()
    }
}

pub fn is_written_out_gelu(operation: &Operation) -> bool {
    operation.sizes().filter(|&bytes| bytes == operation.output_bytes()).count() >= WRITTEN_OUT_GELU_TENSORS
}

pub fn is_integer(operation: &Operation, bytes: u64) -> bool {
    let mut others = operation.sizes().take(REACH);
    match operation.kind {
        Dropout => others.any(|value_bytes| value_bytes == VALUE_PER_MASK * bytes),
        Pooling => others.any(|value_bytes| INDEX_PER_VALUE * value_bytes == bytes),
        _ => false,
    }
}
