//! Mixed precision.

use super::effect::Effect;
use super::flow::Flow;
use crate::model::Category;
use crate::predict::recording::calls::{self, Call};
use crate::predict::recording::precision::HALF_BYTES;
use crate::predict::recording::{Operation, Recording};
use crate::predict::run::{Run, Shape, Tensor, total_bytes};

/// A 16-bit convolution may rearrange its operands or compute in float32, in scratch that the float32 one
/// lacked.
const CONVOLUTION_SCRATCH_DOUBT: f32 = 1.0;
/// The gradients stand for the weights, whose order of use they tell, if they are this part of them.
const TRAINED_SHARE: f64 = 0.25;

pub fn apply(recording: &Recording, run: &mut Run) -> Effect {
    if recording.uses_autocast {
        return Effect::already(
            "The run already uses autocast: its forward makes 16-bit copies of the weights.",
        );
    }
    if recording.element_bytes == HALF_BYTES {
        return Effect::already("The model is already in 16 bits.");
    }
    let calls =
        recording.typical_pass().map(|pass| calls::between(recording, &pass.forward)).unwrap_or_default();
    let is_in_module = |call: &Call| !recording.source(&run.tensors[call.output]).modules.is_empty();
    if !calls.iter().any(|call| call.operation != Operation::Compiled && is_in_module(call)) {
        return Effect::unsupported(
            "No stack names the model's layers, so their types are unknown. Record a forward with stacks and \
             without torch.compile.",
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
        "The model is taken to be in float32. Matrix products and what follows them are halved; norms, \
         softmax, the loss and the residual stream are not. Autocast adds 16-bit copies of the weights and \
         of float32 inputs.",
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

/// An embedding's table is never cast. Where it is not tied to the output layer, the two are the largest
/// weights.
fn cast_weights(recording: &Recording, calls: &[Call]) -> Vec<Tensor> {
    let is_mostly_trained =
        total_bytes(&recording.gradients) as f64 > total_bytes(&recording.weights) as f64 * TRAINED_SHARE;
    let mut weights = if is_mostly_trained {
        recording.gradients.iter().rev().copied().collect()
    } else {
        recording.weights.clone()
    };
    let largest = weights.iter().map(|weight| weight.bytes).max();
    let tables: Vec<_> = (0..weights.len()).filter(|&index| Some(weights[index].bytes) == largest).collect();
    if let [table, _] = tables[..]
        && calls.iter().any(|call| call.operation == Operation::Embedding)
    {
        weights.remove(table);
    }
    weights
}
