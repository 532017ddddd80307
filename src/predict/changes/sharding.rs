//! ZeRO's stages, as FSDP runs them with each repeated block as a unit.

use std::ops::Range;

use foldhash::HashSet;

use super::Effect;
use crate::model::{Category, Moment};
use crate::predict::model::{Model, Weight};
use crate::predict::recording::Recording;
use crate::predict::schedule::{Life, Schedule, Time, time};
use crate::training::{Pass, Sharding, Sizes, Tensor, Training, ZeroStage};

/// How much is gathered at once depends on the wrapping, the prefetching and the library.
const BUFFER_DOUBT: f32 = 0.5;
/// For each stage.
const NOTES: [&str; 3] = [
    "Each rank keeps its batch and an equal part of the optimizer state. No buckets are added to those \
     recorded.",
    "Each rank keeps its batch and an equal part of the optimizer state and the gradients, which are reduced \
     block by block.",
    "Each rank keeps its batch and an equal part of the optimizer state, the gradients and the parameters. Two \
     blocks, and all weights outside the blocks, are gathered at a time.",
];

pub fn apply(
    training: Training,
    recording: &Recording,
    schedule: &mut Schedule,
    ranks: u32,
    stage: ZeroStage,
) -> Effect {
    let trains = schedule.of(Category::Gradients).next().is_some();
    let (Some(&weight), Some(typical)) = (training.weights().all.first(), training.typical_pass()) else {
        return Effect::unsupported("The trace shows no model at work.");
    };
    if !trains && !stage.shards(Category::Parameters) {
        return Effect::unsupported("Without backward there are no gradients or optimizer state to shard.");
    }
    let (shards_gradients, shards_parameters) =
        (stage.shards(Category::Gradients), stage.shards(Category::Parameters));
    let units = Units::new(training, typical, &schedule.model);
    let shard_bytes = schedule.model.bytes() / u64::from(ranks);
    let mut buffers = Vec::new();
    for pass in &recording.passes {
        let mut buffer = |category, bytes, life: &Range<Time>| {
            buffers.push(Life::beside(weight, category, bytes, life.clone()))
        };
        if shards_parameters {
            let life = if trains { pass.extent() } else { pass.forward.clone() };
            buffer(Category::Communication, units.root_bytes, &life);
            (0..ZeroStage::UNITS_IN_FLIGHT)
                .for_each(|_| buffer(Category::Communication, units.weight_bytes, &life));
        }
        if shards_gradients && !shards_parameters {
            // FSDP holds a rank's shard of the weights beside the whole ones.
            buffer(Category::Communication, shard_bytes, &pass.extent());
        }
        if shards_gradients && trains && pass.backward.is_some() {
            let (in_blocks, unreduced) = backward_of_blocks(training, training.pass(pass.id));
            let in_blocks = time(in_blocks.start)..time(in_blocks.end);
            buffer(Category::Gradients, units.gradient_bytes, &in_blocks);
            buffer(Category::Communication, units.gradient_bytes, &in_blocks);
            let unreduced: HashSet<_> = unreduced.iter().map(|gradient| gradient.id).collect();
            let gradients = schedule
                .made_in(&pass.extent())
                .iter()
                .filter(|tensor| tensor.category == Category::Gradients);
            buffers.extend(
                gradients
                    .filter(|gradient| unreduced.contains(&gradient.origin))
                    .map(|gradient| Life { died: pass.end(), ..*gradient }),
            );
        }
    }
    schedule.tensors.retain(|tensor| !shards_gradients || tensor.category != Category::Communication);
    for tensor in &mut schedule.tensors {
        if stage.shards(tensor.category) {
            *tensor = tensor.scaled(1.0 / f64::from(ranks));
        }
    }
    schedule.add(buffers.into_iter().map(|buffer| buffer.doubted(BUFFER_DOUBT)));
    Effect::applied(NOTES[stage.0 as usize - 1])
}

/// A run that is sharded already keeps its buffers, which have the size of whole units.
pub fn reshard(
    training: Training,
    recording: &Recording,
    schedule: &mut Schedule,
    sharding: Sharding,
    ranks: u32,
    stage: Option<u32>,
) -> Effect {
    let recorded_stage = 1 + u32::from(sharding.shards_gradients) + u32::from(sharding.shards_parameters);
    let Some(recorded) = sharding.ranks else {
        return Effect::unsupported(
            "The run is sharded, and the trace does not say over how many ranks. Give the recorded ranks.",
        );
    };
    if stage.is_some_and(|stage| stage != recorded_stage) {
        return Effect::unsupported(format!(
            "The run keeps its shards as in stage {recorded_stage}. Only the number of ranks can change."
        ));
    }
    if recorded == ranks {
        return Effect::already(format!("The run is already sharded over {ranks} ranks."));
    }
    let backwards: Vec<_> = recording.passes.iter().filter_map(|pass| pass.backward.clone()).collect();
    let weights: HashSet<_> = training.weights().all.iter().collect();
    for tensor in &mut schedule.tensors {
        let is_whole = match tensor.category {
            // The model may have been built whole, and a gradient is whole until it is reduced.
            Category::Parameters => !weights.contains(&tensor.origin),
            Category::Gradients => backwards
                .get(backwards.partition_point(|backward| backward.end < tensor.born))
                .is_some_and(|backward| backward.start < tensor.born && tensor.died <= backward.end),
            _ => false,
        };
        if ZeroStage(recorded_stage).shards(tensor.category) && !is_whole {
            *tensor = tensor.scaled(f64::from(recorded) / f64::from(ranks));
        }
    }
    Effect::applied(format!(
        "The run had {recorded} ranks. Each keeps its batch, and the buffers that it gathers into."
    ))
}

struct Units {
    /// The weights outside any block, such as embeddings.
    root_bytes: u64,
    /// Those of an average block, and their gradients.
    weight_bytes: u64,
    gradient_bytes: u64,
}

impl Units {
    fn new(training: Training, pass: &Pass, model: &Model) -> Self {
        let block_count = training.repeated_blocks(pass).len() as u64;
        let (_, root_gradients) = backward_of_blocks(training, pass);
        let root_sizes: Sizes = root_gradients.iter().map(|gradient| gradient.life.size_bytes).collect();
        // The bytes of the root and of a block. Without blocks, each weight is a unit.
        let divide = |weights: Vec<&Weight>| {
            let mut unmatched = root_sizes.clone();
            let (root, blocks): (Vec<&Weight>, Vec<_>) = weights
                .into_iter()
                .partition(|weight| unmatched.take(training.tensor(weight.id).life.size_bytes));
            let sizes = || blocks.iter().map(|weight| weight.bytes);
            (
                root.iter().map(|weight| weight.bytes).sum(),
                sizes().sum::<u64>().checked_div(block_count).or(sizes().max()).unwrap_or(0),
            )
        };
        // An adapter has the id of its layer, so the frozen weights come first.
        let (root_bytes, weight_bytes) =
            divide(model.frozen.iter().filter(|_| !model.is_opaque).chain(&model.trained).collect());
        let (_, gradient_bytes) = divide(model.trained.iter().collect());
        Self { root_bytes, weight_bytes, gradient_bytes }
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
