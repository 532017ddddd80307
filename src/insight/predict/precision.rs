//! Mixed precision. A trace has no types, so this follows autocast's rules through each forward.
//!
//! Products run in 16 bits. Norms, softmax and the loss run in float32, and so does the residual stream
//! that the norms read. Each product that reads a float32 value makes a 16-bit copy of it, and of its weight.

use super::Effect;
use super::passes::Pass;
use super::recording::{Call, Recording, count_sizes, total_bytes};
use super::run::{INSTANT, Run, Shape, Tensor};
use super::sources::Operation;
use crate::model::Category;

/// The type of a line without a telling name is a guess, and the casts differ between devices.
const DOUBT: f32 = 0.15;
const WORKSPACE_DOUBT: f32 = 1.0;
/// Autocast is on if a forward copies this part of the weights. Embeddings and an EMA model are never copied.
const COPIED_SHARE: f64 = 0.25;
/// A norm's statistics are at least this much smaller than its output.
const STATISTIC_RATIO: u64 = 32;
/// How many calls or tensors away an operand is looked for.
const REACH: usize = 32;
/// `up` comes at most this many calls after `gate` in a gated MLP.
const GATE_CALLS: usize = 4;
/// A GELU written with `pow` and `tanh` takes eight operations. Autocast runs `pow` in float32.
const WRITTEN_OUT_GELU_TENSORS: usize = 6;

/// Whether products begin by allocating half the size of a weight. An autocast around the whole loop
/// does so only in the first forward.
pub fn uses_autocast(recording: &Recording) -> bool {
    recording
        .passes
        .first()
        .into_iter()
        .chain(recording.typical_pass())
        .any(|pass| copies_weights(recording, pass))
}

fn copies_weights(recording: &Recording, pass: &Pass) -> bool {
    let calls = recording.calls(&recording.run, &pass.forward);
    let operands = calls.iter().flat_map(|call| {
        call.tensors.iter().filter(|&&index| match call.operation {
            Operation::Projection | Operation::Product | Operation::Unknown => index < call.output,
            operation => operation == Operation::Compiled,
        })
    });
    let (operands, weights) =
        (count_sizes(operands.map(|&index| &recording.run.tensors[index])), recording.weight_counts());
    let copied_bytes = |divisor: u64| -> u64 {
        let copies = |bytes: u64| operands.get(&(bytes / divisor)).copied().unwrap_or(0);
        weights.iter().map(|(&bytes, &count)| bytes * count.min(copies(bytes)) as u64).sum()
    };
    // Some convolutions copy their weight as it is, and one layer's is often half of the next one's.
    copied_bytes(2) > copied_bytes(1)
        && copied_bytes(2) as f64 > total_bytes(&recording.weights) as f64 * COPIED_SHARE
}

/// Whether the model is in 16 bits: its loss has two bytes, or begins by doubling the logits.
pub fn is_half_already(recording: &Recording) -> bool {
    let Some(pass) = recording.typical_pass() else { return false };
    let tensors = &recording.run.tensors;
    let seed = pass.backward.as_ref().and_then(|backward| tensors[recording.run.born_in(backward)].first());
    let calls = recording.calls(&recording.run, &pass.forward);
    let upcasts = |pair: &[Call]| {
        (pair[0].operation, pair[1].operation) == (Operation::Projection, Operation::Loss)
            && tensors[pair[1].tensors[0]].bytes == 2 * tensors[pair[0].output].bytes
    };
    seed.is_some_and(|seed| seed.bytes == 2) || calls.windows(2).any(upcasts)
}

pub fn autocast(recording: &Recording, run: &mut Run) -> Effect {
    if recording.uses_autocast {
        return Effect::already(
            "The run already uses autocast: its forward makes 16-bit copies of the weights.",
        );
    }
    if recording.element_bytes == 2 {
        return Effect::already("The model is already in 16 bits.");
    }
    let calls = recording.typical_pass().map(|pass| recording.calls(run, &pass.forward)).unwrap_or_default();
    if calls
        .iter()
        .all(|call| matches!(call.operation, Operation::Unknown | Operation::Compiled | Operation::Loss))
    {
        return Effect::unsupported(
            "No stack names the model's layers, so their types are unknown. Record a forward with stacks and without torch.compile.",
        );
    }
    let weights = cast_weights(recording, &calls);
    let mut added = Vec::new();
    for pass in &recording.passes {
        let mut flow = Flow::new(recording, pass);
        flow.find_types();
        flow.convert(run, &mut added);
        added.extend(flow.weight_copies(&weights));
    }
    for workspace in run
        .tensors
        .iter_mut()
        .filter(|tensor| (tensor.category, tensor.shape) == (Category::Workspace, Shape::Batch))
    {
        *workspace = workspace.doubted(WORKSPACE_DOUBT);
    }
    run.add(added);
    Effect::applied(
        "The model is taken to be in float32. Products and what follows them are halved; norms, softmax, the loss \
         and the residual stream are not. Autocast adds 16-bit copies of the weights and of float32 inputs.",
    )
}

/// An embedding's table is never cast. Where it is not tied to the output layer, the two are the largest weights.
fn cast_weights(recording: &Recording, calls: &[Call]) -> Vec<Tensor> {
    let is_mostly_trained =
        total_bytes(&recording.gradients) as f64 > total_bytes(&recording.weights) as f64 * COPIED_SHARE;
    let mut weights = if is_mostly_trained {
        recording.gradients.iter().rev().copied().collect()
    } else {
        recording.weights.clone()
    };
    let largest = weights.iter().map(|weight| weight.bytes).max();
    let tables: Vec<_> = (0..weights.len()).filter(|&index| Some(weights[index].bytes) == largest).collect();
    if let ([table, _], true) = (&tables[..], calls.iter().any(|call| call.operation == Operation::Embedding))
    {
        weights.remove(*table);
    }
    weights
}

/// One pass, with the type of each tensor. Indices are those of the recording's run.
struct Flow<'a> {
    recording: &'a Recording,
    tensors: &'a [Tensor],
    pass: &'a Pass,
    /// Forward's, then those that checkpointing runs again.
    calls: Vec<Call>,
    /// From the pass's first tensor on: whether it keeps its size.
    stays: Vec<bool>,
    first: usize,
}

impl<'a> Flow<'a> {
    fn new(recording: &'a Recording, pass: &'a Pass) -> Self {
        let times = pass.forward.start..pass.end();
        let (born, calls) = (recording.run.born_in(&times), recording.calls(&recording.run, &times));
        Self {
            recording,
            tensors: &recording.run.tensors,
            pass,
            calls,
            stays: vec![false; born.len()],
            first: born.start,
        }
    }

    fn stays(&self, index: usize) -> bool {
        self.stays[index - self.first]
    }

    fn find_types(&mut self) {
        self.name_written_out_norms();
        for position in 0..self.calls.len() {
            let call = self.calls[position].clone();
            let is_float = self.runs_in_float(position);
            for &index in &call.tensors {
                self.stays[index - self.first] = is_float || self.is_integer(&call, index);
            }
            if call.operation == Operation::Norm
                && let Some(input) = self.input_of(&call)
            {
                self.stays[input - self.first] = true;
            }
        }
    }

    /// A norm that is written out in a module of its own shows by its statistics, one for each row.
    fn name_written_out_norms(&mut self) {
        let (recording, tensors) = (self.recording, self.tensors);
        let module = |call: &Call| {
            let source = recording.source(&tensors[call.output]);
            source
                .modules
                .last()
                .filter(|_| source.is_in_leaf && call.operation == Operation::Unknown)
                .map(|module| module.callers)
        };
        for calls in self.calls.chunk_by_mut(|a, b| module(a).is_some() && module(a) == module(b)) {
            let output_bytes = tensors[calls[calls.len() - 1].output].bytes;
            let sizes = calls.iter().flat_map(|call| &call.tensors).map(|&index| tensors[index].bytes);
            let statistics = sizes.filter(|&bytes| {
                bytes <= output_bytes / STATISTIC_RATIO && output_bytes.is_multiple_of(bytes)
            });
            if module(&calls[0]).is_some() && statistics.count() >= 2 {
                calls.iter_mut().for_each(|call| call.operation = Operation::Norm);
            }
        }
    }

    fn runs_in_float(&self, position: usize) -> bool {
        let call = &self.calls[position];
        let reads_float =
            position > 0 && self.stays(self.calls[position - 1].output) && self.runs_after_float(position);
        match call.operation {
            Operation::Norm | Operation::Softmax | Operation::Loss | Operation::Embedding => true,
            Operation::Pointwise if self.is_written_out_gelu(call) => true,
            Operation::Pointwise | Operation::Dropout | Operation::Pooling => reads_float,
            Operation::Projection | Operation::Product | Operation::Compiled | Operation::Unknown => false,
        }
    }

    /// The output of the call before may be an index, which keeps its size without being a float.
    fn runs_after_float(&self, position: usize) -> bool {
        let before = &self.calls[position - 1];
        !self.is_integer(before, before.output)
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
        let mut earlier = (self.first..call.tensors[0]).rev().take(REACH);
        earlier
            .find(|&index| self.tensors[index].bytes == bytes && self.tensors[index].died > call.times.start)
    }

    fn convert(&self, run: &mut Run, added: &mut Vec<Tensor>) {
        let by_death = self.saved_by_death();
        for index in self.first..self.first + self.stays.len() {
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
        around.filter(|index| (self.first..self.first + self.stays.len()).contains(index)).find(|&index| {
            self.tensors[index].category == Category::Activations
                && self.tensors[index].bytes == temporary.bytes
        })
    }

    /// The trace does not say which call uses which weight, so they are dealt out in order.
    fn weight_copies(&self, weights: &[Tensor]) -> Vec<Tensor> {
        let forward = &self.tensors[self.recording.run.born_in(&self.pass.forward)];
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
