//! Tells from sizes whether a run uses autocast or a 16-bit model, since a trace has no types.

use super::calls::{self, Call};
use super::data::Recording;
use super::passes::Pass;
use super::sources::Operation;
use crate::predict::run::{count_sizes, total_bytes};

pub const FLOAT_BYTES: u64 = 4;
pub const HALF_BYTES: u64 = 2;
/// Autocast is on if a forward copies this part of the weights. Embeddings and an EMA model are never copied.
const COPIED_SHARE: f64 = 0.25;

/// Whether products begin by allocating half the size of a weight. An autocast around the whole loop
/// does so only in the first forward.
pub fn uses_autocast(recording: &Recording) -> bool {
    let passes = [recording.passes.first(), recording.typical_pass()];
    passes.into_iter().flatten().any(|pass| copies_weights(recording, pass))
}

fn copies_weights(recording: &Recording, pass: &Pass) -> bool {
    let calls = calls::between(recording, &pass.forward);
    let operands = calls.iter().flat_map(|call| {
        call.tensors.iter().filter(|&&index| match call.operation {
            Operation::Projection | Operation::Product | Operation::Unknown => index < call.output,
            operation => operation == Operation::Compiled,
        })
    });
    let (operands, weights) =
        (count_sizes(operands.map(|&index| &recording.run.tensors[index])), count_sizes(&recording.weights));
    let copied_bytes = |divisor: u64| -> u64 {
        let copies = |bytes: u64| operands.get(&(bytes / divisor)).copied().unwrap_or(0);
        weights.iter().map(|(&bytes, &count)| bytes * count.min(copies(bytes)) as u64).sum()
    };
    // Some convolutions copy their weight as it is, and one layer's is often half of the next one's.
    copied_bytes(2) > copied_bytes(1)
        && copied_bytes(2) as f64 > total_bytes(&recording.weights) as f64 * COPIED_SHARE
}

/// Whether the model is in 16 bits: its loss has two bytes, or its loss or norms begin by doubling their input.
pub fn is_half_already(recording: &Recording) -> bool {
    let Some(pass) = recording.typical_pass() else { return false };
    let tensors = &recording.run.tensors;
    let seed = pass.backward.as_ref().and_then(|backward| recording.run.made_in(backward).first());
    let calls = calls::between(recording, &pass.forward);
    let upcasts = |pair: &[Call]| {
        (pair[0].operation, pair[1].operation) == (Operation::Projection, Operation::Loss)
            && tensors[pair[1].tensors[0]].bytes == 2 * tensors[pair[0].output].bytes
    };
    let norm_upcasts = |norm: &[Call]| {
        let output = norm[norm.len() - 1].output;
        norm[0].operation == Operation::Norm && tensors[norm[0].tensors[0]].bytes == 2 * tensors[output].bytes
    };
    seed.is_some_and(|seed| seed.bytes == HALF_BYTES)
        || calls.windows(2).any(upcasts)
        || calls.chunk_by(|a, b| a.operation == b.operation).any(norm_upcasts)
}
