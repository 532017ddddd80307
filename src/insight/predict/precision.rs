//! Mixed precision: whether a run has it, and what it would change.

use super::Effect;
use super::autocast::Flow;
use super::calls::{self, Call};
use super::passes::Pass;
use super::recording::{Recording, count_sizes, total_bytes};
use super::run::{Run, Shape, Tensor};
use super::sources::Operation;
use crate::model::Category;

/// A 16-bit convolution may rearrange its operands or compute in float32, in scratch that the float32 one lacked.
const CONVOLUTION_SCRATCH_DOUBT: f32 = 1.0;
/// Autocast is on if a forward copies this part of the weights. Embeddings and an EMA model are never copied.
const COPIED_SHARE: f64 = 0.25;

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
    let calls = calls::between(recording, &pass.forward);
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

/// Whether the model is in 16 bits: its loss has two bytes, or its loss or norms begin by doubling their input.
pub fn is_half_already(recording: &Recording) -> bool {
    let Some(pass) = recording.typical_pass() else { return false };
    let tensors = &recording.run.tensors;
    let seed = pass.backward.as_ref().and_then(|backward| tensors[recording.run.born_in(backward)].first());
    let calls = calls::between(recording, &pass.forward);
    let upcasts = |pair: &[Call]| {
        (pair[0].operation, pair[1].operation) == (Operation::Projection, Operation::Loss)
            && tensors[pair[1].tensors[0]].bytes == 2 * tensors[pair[0].output].bytes
    };
    let norm_upcasts = |norm: &[Call]| {
        let output = norm[norm.len() - 1].output;
        norm[0].operation == Operation::Norm && tensors[norm[0].tensors[0]].bytes == 2 * tensors[output].bytes
    };
    seed.is_some_and(|seed| seed.bytes == 2)
        || calls.windows(2).any(upcasts)
        || calls.chunk_by(|a, b| a.operation == b.operation).any(norm_upcasts)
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
    let calls =
        recording.typical_pass().map(|pass| calls::between(recording, &pass.forward)).unwrap_or_default();
    let is_in_module = |call: &Call| !recording.source(&run.tensors[call.output]).modules.is_empty();
    if !calls.iter().any(|call| call.operation != Operation::Compiled && is_in_module(call)) {
        return Effect::unsupported(
            "No stack names the model's layers, so their types are unknown. Record a forward with stacks and without torch.compile.",
        );
    }
    let weights = cast_weights(recording, &calls);
    let mut added = Vec::new();
    for pass in &recording.passes {
        let flow = Flow::new(recording, pass);
        flow.convert(run, &mut added);
        added.extend(flow.weight_copies(&weights));
    }
    doubt_convolutions(recording, &calls, run);
    run.add(added);
    Effect::applied(
        "The model is taken to be in float32. Products and what follows them are halved; norms, softmax, the loss \
         and the residual stream are not. Autocast adds 16-bit copies of the weights and of float32 inputs.",
    )
}

/// On a GPU that scratch is cuDNN's workspace. Elsewhere it is among a convolutional model's temporaries.
fn doubt_convolutions(recording: &Recording, calls: &[Call], run: &mut Run) {
    let projections = calls.iter().filter(|call| call.operation == Operation::Projection);
    let (convolutions, others): (Vec<_>, Vec<_>) =
        projections.partition(|call| recording.source(&run.tensors[call.output]).is_convolution);
    // cuBLAS keeps its workspace for good, which tells a CUDA device.
    let is_cuda = run.of(Category::Workspace).any(|workspace| workspace.shape == Shape::Fixed);
    let is_among_temporaries = !is_cuda && convolutions.len() > others.len();
    for tensor in run.tensors.iter_mut().filter(|tensor| tensor.shape == Shape::Batch) {
        if tensor.category == Category::Workspace
            || (is_among_temporaries && tensor.category == Category::BackwardTemporaries)
        {
            *tensor = tensor.doubted(CONVOLUTION_SCRATCH_DOUBT);
        }
    }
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
