//! Linear layers with adapters or with quantised weights, and what those allocate in each call.

use foldhash::{HashMap, HashSet};

use super::{Effect, graph};
use crate::analysis::DeviceView;
use crate::model::{AllocationId, Category};
use crate::predict::model::Weight;
use crate::predict::recording::Recording;
use crate::predict::schedule::{INSTANT, Life, Schedule};
use crate::stacks::Mark;
use crate::training::{ADAPTER_ELEMENT_BYTES, LinearCall, Matrix, Precision, Scaling, Training, WeightType};

/// An adapter's output, its scaled copy and their sum with the layer's own. Backward makes as many.
const OUTPUTS_IN_FLIGHT: f64 = 2.0;
/// A 16-bit input or its gradient, and a float32 copy of that.
const AUTOCAST_INPUTS_IN_FLIGHT: u64 = 3;
const SCRATCH_DOUBT: f32 = 0.5;
/// Adapters in 16 bits share one input among queries, keys and values, in half the bytes.
const SHARED_INPUT_SHARE: f32 = 0.3;
/// Without shapes an input may be mistaken, and the adapter's own small activations are left out.
const UNSHAPED_INPUT: f32 = 1.25;
/// Quantising the scales too saves this much, and a matrix without a shape may be a table of positions.
const QUANTISED_RANGE: [f32; 2] = [0.9, 1.05];
/// An 8-bit layer may hold its last input through the next forward. That seldom counts, as the peak is mostly later.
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
    let matrices = training.linear_weights();
    weights.iter().filter_map(|&weight| Some(Layer { weight, matrix: *matrices.get(&weight.id)? })).collect()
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
    let mut latest = HashMap::<AllocationId, Life>::default();
    let mut added = Vec::new();
    for tensor in schedule.tensors.iter().filter(|tensor| tensor.scaling == Scaling::WithBatch) {
        if let Some(call) = calls
            .get(&tensor.origin)
            .filter(|_| tensor.category == Category::Activations && tensor.is_born_at_event())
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
        let input_copies = if is_autocast { AUTOCAST_INPUTS_IN_FLIGHT } else { 1 };
        let scratch_bytes = output.scaled(widening * OUTPUTS_IN_FLIGHT).bytes
            + input_copies * input.map_or(0, |input| input.bytes);
        let mut added = in_both_directions(Life { bytes: scratch_bytes, ..*output }, output, call, input);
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
    for weight in
        schedule.model.frozen.iter_mut().chain(schedule.model.trained.iter_mut().filter(|_| is_all_frozen))
    {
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
