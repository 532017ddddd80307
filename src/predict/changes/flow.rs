//! Follows autocast's rules through one pass, since a trace has no types.
//!
//! Products run in 16 bits. Norms, softmax and the loss run in float32, and so does the residual stream
//! that the norms read. Each product that reads a float32 value makes a 16-bit copy of it, and of its weight.

use std::ops::Range;

use crate::model::Category;
use crate::predict::recording::calls::{self, Call};
use crate::predict::recording::{Operation, Pass, Recording};
use crate::predict::run::{INSTANT, Run, Shape, Tensor};

/// The type of a line without a telling name is a guess, and the casts differ between devices.
const DOUBT: f32 = 0.15;
/// How many calls or tensors away an operand is looked for.
const REACH: usize = 32;
/// `up` comes at most this many calls after `gate` in a gated MLP.
const GATE_CALLS: usize = 4;
/// A GELU written with `pow` and `tanh` takes eight operations. Autocast runs `pow` in float32.
const WRITTEN_OUT_GELU_TENSORS: usize = 6;

/// One pass, with the type of each tensor. Indices are those of the recording's run.
pub struct Flow<'a> {
    recording: &'a Recording,
    tensors: &'a [Tensor],
    pass: &'a Pass,
    /// Forward's, then those that checkpointing runs again.
    calls: Vec<Call>,
    /// The pass's tensors, and for each of them whether it keeps its size.
    born: Range<usize>,
    stays: Vec<bool>,
}

impl<'a> Flow<'a> {
    pub fn new(recording: &'a Recording, pass: &'a Pass) -> Self {
        let times = pass.times();
        let (born, calls) = (recording.run.born_in(&times), calls::between(recording, &times));
        let (tensors, stays) = (&recording.run.tensors, vec![false; born.len()]);
        let mut flow = Self { recording, tensors, pass, calls, born, stays };
        flow.find_types();
        flow
    }

    fn stays(&self, index: usize) -> bool {
        self.stays[index - self.born.start]
    }

    fn find_types(&mut self) {
        for position in 0..self.calls.len() {
            let call = self.calls[position].clone();
            let is_float = self.runs_in_float(position);
            for &index in &call.tensors {
                self.stays[index - self.born.start] = is_float || self.is_integer(&call, index);
            }
            if call.operation == Operation::Norm
                && let Some(input) = self.input_of(&call)
            {
                self.stays[input - self.born.start] = true;
            }
        }
    }

    fn runs_in_float(&self, position: usize) -> bool {
        let call = &self.calls[position];
        // The output of the call before may be an index, which keeps its size without being a float.
        let is_float = |before: &Call| self.stays(before.output) && !self.is_integer(before, before.output);
        let reads_float = self.calls[..position].last().is_some_and(is_float);
        match call.operation {
            Operation::Norm | Operation::Softmax | Operation::Loss | Operation::Embedding => true,
            Operation::Pointwise if self.is_written_out_gelu(call) => true,
            Operation::Pointwise | Operation::Dropout | Operation::Pooling => reads_float,
            Operation::Projection | Operation::Product | Operation::Compiled | Operation::Unknown => false,
        }
    }

    fn is_written_out_gelu(&self, call: &Call) -> bool {
        let is_as_large = |&&index: &&usize| self.tensors[index].bytes == self.tensors[call.output].bytes;
        call.tensors.iter().filter(is_as_large).count() >= WRITTEN_OUT_GELU_TENSORS
    }

    /// Dropout's mask has a byte for each value, and a pool's indices have eight.
    fn is_integer(&self, call: &Call, index: usize) -> bool {
        let bytes = self.tensors[index].bytes;
        let mut others = call.tensors.iter().take(REACH).map(|&other| self.tensors[other].bytes);
        match call.operation {
            Operation::Dropout => others.any(|other| other == 4 * bytes),
            Operation::Pooling => others.any(|other| 2 * other == bytes),
            _ => false,
        }
    }

    /// The latest tensor before a call that is still alive and has the size of the call's largest.
    fn input_of(&self, call: &Call) -> Option<usize> {
        let bytes = call.tensors.iter().map(|&index| self.tensors[index].bytes).max()?;
        let mut earlier = (self.born.start..call.tensors[0]).rev().take(REACH);
        earlier
            .find(|&index| self.tensors[index].bytes == bytes && self.tensors[index].died > call.times.start)
    }

    pub fn convert(&self, run: &mut Run, added: &mut Vec<Tensor>) {
        let by_death = self.saved_by_death();
        for index in self.born.clone() {
            let tensor = self.tensors[index];
            let stays = match (tensor.category, tensor.shape) {
                (Category::Activations | Category::KvCache, _) => self.stays(index),
                (Category::BackwardTemporaries, Shape::Batch) => {
                    self.value_of(&tensor, &by_death).is_some_and(|value| self.stays(value))
                }
                (Category::Gradients, _) => {
                    let life = tensor.born - INSTANT..tensor.born + INSTANT;
                    added.push(tensor.beside(Category::BackwardTemporaries, tensor.bytes, life).scaled(0.5));
                    continue;
                }
                _ => continue,
            };
            run.tensors[index] = tensor.scaled(if stays { 1.0 } else { 0.5 }).doubted(DOUBT);
        }
        for position in 1..self.calls.len() {
            self.cast_input(position, run, added);
        }
    }

    /// Where the type changes from one call to the next, autocast puts a copy between them.
    fn cast_input(&self, position: usize, run: &mut Run, added: &mut Vec<Tensor>) {
        let (before, call) = (&self.calls[position - 1], &self.calls[position]);
        let input = self.tensors[before.output].doubted(DOUBT);
        if call.operation == Operation::Loss && !self.stays(before.output) {
            let loss = self.calls[position..].iter().take_while(|call| call.operation == Operation::Loss);
            let died = loss.last().map_or(call.times.end, |last| last.times.end).min(self.pass.forward.end);
            added.push(Tensor { born: call.times.start - INSTANT, died, ..input });
        }
        if !self.runs_in_float(position - 1)
            || self.runs_in_float(position)
            || input.died <= self.pass.forward.end
        {
            return;
        }
        let readers = self.readers(position, input.bytes);
        added.extend(
            readers.iter().map(|reader| Tensor { born: reader.times.start - INSTANT, ..input.scaled(0.5) }),
        );
        // The products now keep their copies instead. Only a softmax kernel keeps its own output.
        if before.operation != Operation::Softmax || before.tensors.len() > 1 {
            let last_read = readers.last().map_or(call.times.end, |reader| reader.times.end - 2.0 * INSTANT);
            run.tensors[before.output].died = input.died.min(last_read);
        }
    }

    /// The calls that read one input: q, k and v follow each other, and `up` is as wide as `gate`.
    fn readers(&self, position: usize, input_bytes: u64) -> Vec<&Call> {
        let (first, rest) = (&self.calls[position], &self.calls[position + 1..]);
        let bytes = |call: &Call| self.tensors[call.output].bytes;
        let is_projection = |call: &&Call| call.operation == Operation::Projection;
        let mut readers = vec![first];
        if bytes(first) > input_bytes {
            readers.extend(
                rest.iter().take(GATE_CALLS).find(is_projection).filter(|up| bytes(up) == bytes(first)),
            );
        } else if is_projection(&first) {
            readers.extend(rest.iter().take(2).take_while(is_projection));
        }
        readers
    }

    fn saved_by_death(&self) -> Vec<usize> {
        let activations = self.calls.iter().flat_map(|call| &call.tensors).copied();
        let mut saved: Vec<_> = activations.filter(|&index| self.pass.saves(&self.tensors[index])).collect();
        saved.sort_by(|&a, &b| self.tensors[a].died.total_cmp(&self.tensors[b].died));
        saved
    }

    /// The activation that a backward temporary is the gradient of. Backward undoes forward, so it is
    /// one of that size near the saved tensor that is freed next.
    fn value_of(&self, temporary: &Tensor, by_death: &[usize]) -> Option<usize> {
        let next = by_death.partition_point(|&index| self.tensors[index].died < temporary.born);
        let near = *by_death.get(next).or(by_death.last())?;
        let around = (0..REACH).flat_map(|distance| [near.saturating_sub(distance), near + distance]);
        around.filter(|index| self.born.contains(index)).find(|&index| {
            self.tensors[index].category == Category::Activations
                && self.tensors[index].bytes == temporary.bytes
        })
    }

    /// The trace does not say which call uses which weight, so they are dealt out in order.
    pub fn weight_copies(&self, weights: &[Tensor]) -> Vec<Tensor> {
        let forward = self.recording.run.made_in(&self.pass.forward);
        let mut anchors: Vec<_> = forward.iter().filter(|tensor| self.pass.saves(tensor)).collect();
        if anchors.is_empty() {
            anchors = forward.iter().collect();
        }
        let copy = |(position, weight): (usize, &Tensor)| {
            let anchor = anchors.get(position * anchors.len() / weights.len())?;
            let life = anchor.born + INSTANT..anchor.died.clamp(self.pass.forward.end, self.pass.end());
            let copy = anchor.beside(Category::Activations, weight.bytes, life).scaled(0.5).doubted(DOUBT);
            Some(Tensor { shape: Shape::WeightCopy, ..copy })
        };
        weights.iter().enumerate().filter_map(copy).collect()
    }
}
