//! ZeRO's stages, as FSDP runs them with each repeated block as a unit.

use std::ops::Range;

use super::Effect;
use crate::analysis::DeviceView;
use crate::model::{Category, Moment};
use crate::predict::recording::{Recording, recorded};
use crate::predict::schedule::{Life, Schedule, Time, time};
use crate::stacks::Mark;
use crate::training::{Pass, Tensor, Training};

/// How much is gathered at once depends on the wrapping, the prefetching and the library.
const BUFFER_DOUBT: f32 = 0.5;
/// The unit at work, and the one that is being fetched or reduced.
const UNITS_IN_FLIGHT: usize = 2;
/// The first of ZeRO's stages that shards each. Every stage shards the optimizer's state.
const SHARDS_GRADIENTS: u32 = 2;
const SHARDS_PARAMETERS: u32 = 3;
/// For each stage.
const NOTES: [&str; 3] = [
    "Each rank keeps its batch and an equal part of the optimizer state. No buckets are added to those \
     recorded.",
    "Each rank keeps its batch and an equal part of the optimizer state and the gradients, which are reduced \
     block by block.",
    "Each rank keeps its batch and an equal part of the optimizer state, the gradients and the parameters. Two \
     blocks, and all weights outside the blocks, are gathered at a time.",
];

/// `stage` is 1, 2 or 3.
pub fn apply(
    view: DeviceView,
    recording: &Recording,
    schedule: &mut Schedule,
    ranks: u32,
    stage: u32,
) -> Effect {
    let training = view.training;
    if view.analysis.code.uses(Mark::Sharding) {
        return Effect::already("The run is already sharded, and a trace does not say over how many ranks.");
    }
    let trains = schedule.of(Category::Gradients).next().is_some();
    let (Some(&weight), Some(typical)) = (training.weights().all.first(), training.typical_pass()) else {
        return Effect::unsupported("The trace shows no model at work.");
    };
    if !trains && stage < SHARDS_PARAMETERS {
        return Effect::unsupported("Without backward there are no gradients or optimizer state to shard.");
    }
    let units = Units::new(training, typical);
    let shard_bytes = training.weights().sizes.bytes() / u64::from(ranks);
    let mut buffers = Vec::new();
    for pass in &recording.passes {
        let mut buffer = |category, bytes, life: &Range<Time>| {
            buffers.push(Life::beside(weight, category, bytes, life.clone()))
        };
        if stage == SHARDS_PARAMETERS {
            let life = if trains { pass.extent() } else { pass.forward.clone() };
            buffer(Category::Communication, units.root_bytes, &life);
            (0..UNITS_IN_FLIGHT).for_each(|_| buffer(Category::Communication, units.weight_bytes, &life));
        }
        if stage == SHARDS_GRADIENTS {
            // FSDP holds a rank's shard of the weights beside the whole ones.
            buffer(Category::Communication, shard_bytes, &pass.extent());
        }
        if stage >= SHARDS_GRADIENTS && trains && pass.backward.is_some() {
            let (in_blocks, unreduced) = backward_of_blocks(training, training.pass(pass.id));
            let in_blocks = time(in_blocks.start)..time(in_blocks.end);
            buffer(Category::Gradients, units.gradient_bytes, &in_blocks);
            buffer(Category::Communication, units.gradient_bytes, &in_blocks);
            buffers.extend(
                unreduced
                    .into_iter()
                    .map(|gradient| Life { died: pass.end(), ..recorded(training, gradient) }),
            );
        }
    }
    schedule.tensors.retain(|tensor| stage < SHARDS_GRADIENTS || tensor.category != Category::Communication);
    for tensor in &mut schedule.tensors {
        if sharded_from(tensor.category).is_some_and(|first| first <= stage) {
            *tensor = tensor.scaled(1.0 / f64::from(ranks));
        }
    }
    schedule.add(buffers.into_iter().map(|buffer| buffer.doubted(BUFFER_DOUBT)));
    Effect::applied(NOTES[stage as usize - 1])
}

/// The first stage that shards a category.
fn sharded_from(category: Category) -> Option<u32> {
    match category {
        Category::OptimizerState | Category::OptimizerTemporaries => Some(1),
        Category::Gradients => Some(SHARDS_GRADIENTS),
        Category::Parameters => Some(SHARDS_PARAMETERS),
        _ => None,
    }
}

struct Units {
    /// The weights outside any block, such as embeddings.
    root_bytes: u64,
    /// Those of an average block, and their gradients.
    weight_bytes: u64,
    gradient_bytes: u64,
}

impl Units {
    fn new(training: Training, pass: &Pass) -> Self {
        let block_count = training.repeated_blocks(pass).len() as u64;
        let (_, root_gradients) = backward_of_blocks(training, pass);
        let root_bytes = root_gradients.iter().map(|gradient| gradient.life.size_bytes).sum();
        // Without blocks, each weight is a unit.
        let per_block = |sizes: Vec<u64>| {
            let in_blocks = sizes.iter().sum::<u64>().saturating_sub(root_bytes);
            in_blocks.checked_div(block_count).or(sizes.into_iter().max()).unwrap_or(0)
        };
        let weights = training.weights().all.iter().map(|&id| training.tensor(id).life.size_bytes);
        let trained = training.trained_weights().map(|weight| weight.life.size_bytes);
        Self {
            root_bytes,
            weight_bytes: per_block(weights.collect()),
            gradient_bytes: per_block(trained.collect()),
        }
    }
}

/// From when backward frees the first tensor that a block saved to when it frees the last, and the
/// gradients that are born outside that stretch, and so belong to no block.
fn backward_of_blocks<'a>(training: Training<'a>, pass: &Pass) -> (Range<Moment>, Vec<Tensor<'a>>) {
    let in_blocks =
        training.repeated_blocks(pass).into_iter().flat_map(|block| training.tensors_born(&block));
    let saved = in_blocks.filter(|tensor| pass.saves(training.category(tensor.id), tensor.life.died));
    let deaths = saved.map(|tensor| tensor.life.died..tensor.life.died);
    let stretch =
        deaths.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(pass.after_forward());
    let is_root_gradient =
        |tensor: &Tensor| tensor.is(Category::Gradients) && !stretch.contains(&tensor.life.born);
    let root_gradients = training.tensors_born(&pass.after_forward()).filter(is_root_gradient).collect();
    (stretch, root_gradients)
}
