//! Linear layers with adapters or with quantised weights, and what those allocate in each call.

use foldhash::{HashMap, HashSet};

use super::{Effect, graph};
use crate::analysis::DeviceView;
use crate::model::{AllocationId, Category, is_most};
use crate::predict::model::Weight;
use crate::predict::recording::Recording;
use crate::predict::schedule::{INSTANT, Life, Schedule};
use crate::stacks::{Mark, OperationKind};
use crate::training::{ADAPTER_ELEMENT_BYTES, LinearCall, Matrix, Precision, Scaling, Training, WeightType};

/// Without shapes, a weight this much smaller than the typical one is a bias or a norm's.
const MATRIX_PER_VECTOR: u64 = 64;
/// The embedding's and the output layer's.
const MOST_TABLES: usize = 2;
/// An adapter's output, its scaled copy and their sum with the layer's own. Backward makes as many.
const OUTPUTS_IN_FLIGHT: f64 = 2.0;
const SCRATCH_DOUBT: f32 = 0.5;
/// Adapters in 16 bits share one input among queries, keys and values, in half the bytes.
const SHARED_INPUT_SHARE: f32 = 0.3;
/// Without shapes an input may be mistaken, and the adapter's own small activations are left out.
const UNSHAPED_INPUT: f32 = 1.25;
/// Quantising the scales too saves this much, and a matrix without a shape may be a table of positions.
const QUANTISED_RANGE: [f32; 2] = [0.9, 1.05];
/// Those inputs seldom count, as backward's peak comes after they are freed.
const HELD_SHARE: f64 = 0.125;

pub const NO_LAYERS: Effect = Effect::impossible(
    "No stack shows linear layers as the bulk of the model. Record a forward with stacks.",
);

#[derive(Clone, Copy)]
pub struct Layer {
    pub weight: Weight,
    pub matrix: Matrix,
}

/// Those of the weights that belong to linear layers, but for the output layer.
pub fn matrices(training: Training, weights: &[Weight]) -> Vec<Layer> {
    let Some(pass) = training.typical_pass() else { return Vec::new() };
    let mut calls = training.linear_calls(pass);
    calls.retain(|call| !call.is_head());
    let modules: HashSet<_> = calls.iter().filter_map(|call| call.output.module_key()).collect();
    let shaped = |weight: &Weight| {
        let tensor = training.tensor(weight.id);
        match tensor
            .shape()
            .filter(|_| tensor.module_key().is_some_and(|module| modules.contains(&module)))?[..]
        {
            [outputs, inputs] => Some(Layer {
                weight: *weight,
                matrix: Matrix { outputs: outputs as f64, inputs: inputs as f64 },
            }),
            _ => None,
        }
    };
    // A failed first forward has not called every layer.
    let is_named = training
        .weights()
        .all
        .iter()
        .any(|&id| training.tensor(id).shape().is_some_and(|shape| shape.len() == 2));
    if is_named
        && pass.backward.is_some() == training.has_backward()
        && training.fatal_oom().is_none_or(|oom| pass.forward.end < oom.previous())
    {
        return weights.iter().filter_map(shaped).collect();
    }
    let operations = training.operations(&pass.forward);
    let projections =
        operations.iter().filter(|operation| operation.kind == OperationKind::Projection).count();
    if calls.is_empty() || !is_most(calls.len(), projections) {
        return Vec::new();
    }
    let sizes = &training.weights().sizes;
    let typical_bytes = sizes
        .iter()
        .max_by_key(|&(size, count)| (count > MOST_TABLES, size * count as u64))
        .map_or(0, |(size, _)| size);
    let has_tables = operations.iter().any(|operation| operation.kind == OperationKind::Embedding);
    let table_bytes =
        sizes.iter().max().filter(|&(size, _)| has_tables && size > typical_bytes).map(|(size, _)| size);
    let square = |weight: &Weight| {
        let (recorded_bytes, side) = (
            training.tensor(weight.id).life.size_bytes,
            ((weight.bytes / weight.element_bytes) as f64).sqrt(),
        );
        (MATRIX_PER_VECTOR * recorded_bytes > typical_bytes && Some(recorded_bytes) != table_bytes)
            .then_some(Layer { weight: *weight, matrix: Matrix { outputs: side, inputs: side } })
    };
    weights.iter().filter_map(square).collect()
}

/// Adds what `more` gives for each call, from the tensor of its output and that of its input.
fn add_for_calls(
    training: Training,
    recording: &Recording,
    schedule: &mut Schedule,
    more: impl Fn(&LinearCall, &Life, Option<Life>) -> Vec<Life>,
) {
    let calls = recording.passes.iter().flat_map(|pass| training.linear_calls(training.pass(pass.id)));
    let calls: HashMap<_, _> =
        calls.filter(|call| !call.is_head()).map(|call| (call.output.id, call)).collect();
    // What a change has added has the origin of a recorded tensor, and is born between two events.
    let mut latest = HashMap::<AllocationId, Life>::default();
    let mut added = Vec::new();
    for tensor in schedule.tensors.iter().filter(|tensor| tensor.scaling == Scaling::WithBatch) {
        if let Some(call) = calls
            .get(&tensor.origin)
            .filter(|_| tensor.category == Category::Activations && tensor.born.fract() == 0.0)
        {
            added.extend(more(call, tensor, call.input.and_then(|input| latest.get(&input.id)).copied()));
        }
        latest.insert(tensor.origin, *tensor);
    }
    schedule.add(added);
}

/// Scratch that lives for an instant in forward, and again when backward is done with the input.
fn in_both_directions(scratch: Life, output: &Life, call: &LinearCall, input: Option<Life>) -> Vec<Life> {
    let at = |born, category: Category| Life {
        born,
        died: born + INSTANT,
        category,
        label: category.into(),
        part: None,
        ..scratch.doubted(SCRATCH_DOUBT)
    };
    let backward = input.filter(|input| {
        input.died.is_finite() && call.input.is_some_and(|input| input.is_saved_for_backward())
    });
    let backward = backward.map(|input| at(input.died - 2.0 * INSTANT, Category::BackwardTemporaries));
    std::iter::once(at(output.born + INSTANT, Category::Activations)).chain(backward).collect()
}

pub fn adapt(training: Training, recording: &Recording, schedule: &mut Schedule, rank: u32) {
    let is_half = schedule.model.precision == Precision::Half;
    let is_autocast = schedule.model.precision == Precision::Autocast;
    let widening = if is_half { 2.0 } else { 1.0 };
    let adapted = graph::owners(training, &schedule.model.trained);
    add_for_calls(training, recording, schedule, |call, output, input| {
        if !adapted.is_empty()
            && call.output.module_key().is_some_and(|module| !adapted.contains(&module))
            && recording.assumed_blocks().is_none()
        {
            return Vec::new();
        }
        let mut added = in_both_directions(output.scaled(widening * OUTPUTS_IN_FLIGHT), output, call, input);
        let Some(input) = input else { return added };
        // They have the output's origin, so that they stay when the input is released.
        let saved = Life { born: output.born + INSTANT, died: input.died, part: None, ..*output };
        if is_half {
            added.push(Life {
                bytes: 2 * input.bytes,
                ..saved.within(
                    SHARED_INPUT_SHARE,
                    if call.output.shape().is_some() { 1.0 } else { UNSHAPED_INPUT },
                )
            });
        } else if is_autocast && call.input.is_some_and(|input| !input.is_saved_only_by_readers()) {
            // The adapter casts it to float32, and autocast casts that back.
            added.push(Life { bytes: input.bytes, ..saved.or_times(0.0) });
        }
        let rows = call.output.elements().zip(call.output.shape().and_then(|shape| shape.last().copied()));
        let rows = rows.and_then(|(elements, width)| elements.checked_div(width));
        added.extend(rows.map(|rows| {
            Life { bytes: rows.saturating_mul(u64::from(rank) * ADAPTER_ELEMENT_BYTES), ..saved }.scaled(1.0)
        }));
        added
    });
}

pub fn quantise(
    view: DeviceView,
    recording: &Recording,
    schedule: &mut Schedule,
    weights: WeightType,
    is_inference: bool,
) -> Effect {
    let (training, model) = (view.training, &schedule.model);
    if view.analysis.code.uses(Mark::Quantised) {
        return Effect::already("The run's weights are already quantised.");
    }
    let is_all_frozen = is_inference || (!training.has_backward() && recording.assumed_blocks().is_none());
    if model.is_opaque && !is_all_frozen {
        return Effect::unsupported("The trace does not show which weights are frozen.");
    }
    let frozen: Vec<_> =
        model.frozen.iter().chain(model.trained.iter().filter(|_| is_all_frozen)).copied().collect();
    let layers = matrices(training, &frozen);
    if layers.is_empty() {
        return if matrices(training, &model.trained).is_empty() {
            NO_LAYERS
        } else {
            Effect::unsupported(
                "Only frozen weights can be quantised. Add LoRA, freeze a module, or run inference only.",
            )
        };
    }
    let sizes: HashMap<_, _> = layers
        .iter()
        .map(|layer| (layer.weight.id, (layer.weight.bytes, layer.matrix.bytes_as(weights) as u64)))
        .collect();
    let was_autocast = model.precision == Precision::Autocast;
    let copied: HashSet<_> = sizes.values().map(|(bytes, _)| bytes / 2).collect();
    for tensor in &mut schedule.tensors {
        match sizes.get(&tensor.origin) {
            Some(&(whole, bytes)) if tensor.category == Category::Parameters && tensor.bytes == whole => {
                *tensor = Life { bytes, ..*tensor }.within(QUANTISED_RANGE[0], QUANTISED_RANGE[1]);
            }
            _ if was_autocast && tensor.is_weight_copy && copied.contains(&tensor.bytes) => {
                tensor.died = tensor.born
            }
            _ => {}
        }
    }
    for weight in &mut schedule.model.frozen {
        weight.bytes = sizes.get(&weight.id).map_or(weight.bytes, |&(_, bytes)| bytes);
    }
    let by_module: HashMap<_, _> = layers
        .iter()
        .filter_map(|layer| Some((training.tensor(layer.weight.id).module_key()?, layer.weight.bytes)))
        .collect();
    let largest = layers.iter().map(|layer| layer.weight.bytes).max().filter(|_| by_module.is_empty());
    add_for_calls(training, recording, schedule, |call, output, input| {
        let bytes = call.output.module_key().and_then(|module| by_module.get(&module).copied()).or(largest);
        let unpacked = bytes.map(|bytes| Life::beside(output.origin, Category::Activations, bytes, 0.0..0.0));
        let mut added =
            unpacked.map(|unpacked| in_both_directions(unpacked, output, call, input)).unwrap_or_default();
        // An 8-bit layer holds its input for as long as the loss lives, which may be through the next forward.
        let held = input.filter(|_| weights == WeightType::Int8 && unpacked.is_some());
        added.extend(held.map(|input| Life {
            born: output.born,
            ..input.scaled(HELD_SHARE).within(0.0, 1.0 / HELD_SHARE as f32)
        }));
        added
    });
    Effect::applied(format!(
        "{} frozen linear layers are stored in {}, and each is unpacked while it runs. Embeddings, norms, the \
         output layer and the activations keep their type.",
        layers.len(),
        weights.title()
    ))
}
