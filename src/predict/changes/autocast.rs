//! Mixed precision.

use super::Effect;
use super::flow::Flow;
use crate::model::{AllocationId, Category, reaches};
use crate::predict::recording::Recording;
use crate::predict::schedule::Schedule;
use crate::stacks::{Layer, OperationKind};
use crate::training::{Operation, Precision, Scaling, Training};

/// A 16-bit convolution may rearrange its operands or compute in float32, in scratch that the float32 one
/// lacked.
const CONVOLUTION_SCRATCH_DOUBT: f32 = 1.0;
/// The gradients stand for the weights, whose order of use they tell, if they are this part of them.
const TRAINED_SHARE: f64 = 0.25;

pub const UNNAMED_LAYERS: Effect = Effect::impossible(
    "No stack names the model's layers, so their types are unknown. Record a forward with stacks and without \
     torch.compile.",
);

pub fn names_layers(training: Training) -> bool {
    let mut forward =
        training.typical_pass().into_iter().flat_map(|pass| training.tensors_born(&pass.forward));
    forward.any(|tensor| {
        tensor.is(Category::Activations)
            && tensor.operation() != OperationKind::Compiled
            && tensor.modules().value().is_some()
    })
}

pub fn apply(training: Training, recording: &Recording, schedule: &mut Schedule) -> Effect {
    match schedule.model.precision {
        Precision::Autocast => {
            return Effect::already(
                "The run already uses autocast: its forward makes 16-bit copies of the weights.",
            );
        }
        Precision::Half => return Effect::already("The model is already in 16 bits."),
        Precision::Float32 => {}
    }
    let operations =
        training.typical_pass().map(|pass| training.operations(&pass.forward)).unwrap_or_default();
    if !names_layers(training) {
        return UNNAMED_LAYERS;
    }
    schedule.model.precision = Precision::Autocast;
    let weights = cast_weight_sizes(training, &operations);
    let mut added = Vec::new();
    for pass in &recording.passes {
        let flow = Flow::new(training, recording, pass);
        flow.convert(schedule, &mut added);
        added.extend(flow.weight_copies(&weights));
    }
    doubt_convolutions(training, &operations, schedule);
    schedule.add(added);
    Effect::applied(
        "The model is taken to be in float32. Matrix products and what follows them are halved; norms, \
         softmax, the loss and the residual stream are not. Autocast adds 16-bit copies of the weights and \
         of float32 inputs.",
    )
}

/// On a GPU that scratch is cuDNN's workspace. Elsewhere it is among a convolutional model's temporaries.
fn doubt_convolutions(training: Training, operations: &[Operation], schedule: &mut Schedule) {
    let projections = operations.iter().filter(|operation| operation.kind == OperationKind::Projection);
    let (convolutions, others): (Vec<_>, Vec<_>) = projections.partition(|operation| {
        training.tensor(operation.output).layer().value().is_some_and(Layer::is_convolution)
    });
    // cuBLAS keeps its workspace for good, which tells a CUDA device.
    let is_cuda = schedule.of(Category::Workspace).any(|workspace| workspace.scaling == Scaling::Fixed);
    let is_among_temporaries = !is_cuda && convolutions.len() > others.len();
    for tensor in schedule.tensors.iter_mut().filter(|tensor| tensor.scaling == Scaling::WithBatch) {
        if tensor.category == Category::Workspace
            || (is_among_temporaries && tensor.category == Category::BackwardTemporaries)
        {
            *tensor = tensor.doubted(CONVOLUTION_SCRATCH_DOUBT);
        }
    }
}

/// The sizes of the weights that autocast copies, in their order of use. An embedding's table is never cast.
/// Where it is not tied to the output layer, the two are the largest weights.
fn cast_weight_sizes(training: Training, operations: &[Operation]) -> Vec<u64> {
    let size = |&id: &AllocationId| training.tensor(id).life.size_bytes;
    let by_use: Vec<_> = training.typical_gradients().iter().rev().map(size).collect();
    let by_birth: Vec<_> = training.weights().all.iter().map(size).collect();
    let is_mostly_trained = reaches(by_use.iter().sum(), TRAINED_SHARE, by_birth.iter().sum());
    let mut sizes = if is_mostly_trained { by_use } else { by_birth };
    let largest = sizes.iter().copied().max();
    let tables: Vec<_> = (0..sizes.len()).filter(|&index| Some(sizes[index]) == largest).collect();
    if let [table, _] = tables[..]
        && operations.iter().any(|operation| operation.kind == OperationKind::Embedding)
    {
        sizes.remove(table);
    }
    sizes
}
