//! ZeRO's stages, as FSDP runs them with each repeated block as a unit.

use std::ops::Range;

use super::effect::Effect;
use crate::analysis::{DeviceView, runs_through};
use crate::model::Category;
use crate::predict::recording::{Pass, Recording, blocks};
use crate::predict::run::{Run, Tensor, Time, total_bytes};

/// How much is gathered at once depends on the wrapping, the prefetching and the library.
const BUFFER_DOUBT: f32 = 0.5;
/// The unit at work, and the one that is being fetched or reduced.
const UNITS_IN_FLIGHT: usize = 2;
const SHARDING_FILES: [&str; 4] =
    ["/fsdp/", "/deepspeed/runtime/zero/", "zero_redundancy_optimizer", "distrib_optimizer"];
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
pub fn apply(view: DeviceView, recording: &Recording, run: &mut Run, ranks: u32, stage: u32) -> Effect {
    if runs_through(view.analysis, &SHARDING_FILES) {
        return Effect::already("The run is already sharded, and a trace does not say over how many ranks.");
    }
    let trains = run.of(Category::Gradients).next().is_some();
    let (Some(weight), Some(typical)) = (recording.weights.first(), recording.typical_pass()) else {
        return Effect::unsupported("The trace shows no model at work.");
    };
    if !trains && stage < 3 {
        return Effect::unsupported("Without backward there are no gradients or optimizer state to shard.");
    }
    let units = Units::new(view, recording, typical);
    let shard_bytes = total_bytes(&recording.weights) / u64::from(ranks);
    let mut buffers = Vec::new();
    for pass in &recording.passes {
        let mut buffer =
            |category, bytes, life: &Range<Time>| buffers.push(weight.beside(category, bytes, life.clone()));
        if stage == 3 {
            let life = if trains { pass.times() } else { pass.forward.clone() };
            buffer(Category::Communication, units.root_bytes, &life);
            (0..UNITS_IN_FLIGHT).for_each(|_| buffer(Category::Communication, units.weight_bytes, &life));
        }
        if stage == 2 {
            // FSDP holds a rank's shard of the weights beside the whole ones.
            buffer(Category::Communication, shard_bytes, &pass.times());
        }
        if stage >= 2 && trains && pass.backward.is_some() {
            let in_blocks = backward_of_blocks(view, recording, pass);
            buffer(Category::Gradients, units.gradient_bytes, &in_blocks);
            buffer(Category::Communication, units.gradient_bytes, &in_blocks);
            let unreduced = root_gradients(recording, pass, &in_blocks);
            buffers.extend(unreduced.map(|&gradient| Tensor { died: pass.end(), ..gradient }));
        }
    }
    run.tensors.retain(|tensor| stage == 1 || tensor.category != Category::Communication);
    for tensor in &mut run.tensors {
        if sharded_from(tensor.category).is_some_and(|first| first <= stage) {
            *tensor = tensor.scaled(1.0 / f64::from(ranks));
        }
    }
    run.add(buffers.into_iter().map(|buffer| buffer.doubted(BUFFER_DOUBT)));
    Effect::applied(NOTES[stage as usize - 1])
}

/// The first stage that shards a category.
fn sharded_from(category: Category) -> Option<u32> {
    match category {
        Category::OptimizerState | Category::OptimizerTemporaries => Some(1),
        Category::Gradients => Some(2),
        Category::Parameters => Some(3),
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
    fn new(view: DeviceView, recording: &Recording, pass: &Pass) -> Self {
        let block_count = blocks::repeated(view, recording, pass).len() as u64;
        let in_blocks = backward_of_blocks(view, recording, pass);
        let root_bytes = total_bytes(root_gradients(recording, pass, &in_blocks));
        // Without blocks, each weight is a unit.
        let per_block = |tensors: &[Tensor]| {
            let largest = tensors.iter().map(|tensor| tensor.bytes).max().unwrap_or(0);
            total_bytes(tensors).saturating_sub(root_bytes).checked_div(block_count).unwrap_or(largest)
        };
        Self {
            root_bytes,
            weight_bytes: per_block(&recording.weights),
            gradient_bytes: per_block(&recording.gradients),
        }
    }
}

/// From when backward frees the first tensor that a block saved to when it frees the last.
fn backward_of_blocks(view: DeviceView, recording: &Recording, pass: &Pass) -> Range<Time> {
    let blocks = blocks::repeated(view, recording, pass).into_iter();
    let saved =
        blocks.flat_map(|block| recording.run.made_in(&block.times)).filter(|tensor| pass.saves(tensor));
    let span =
        saved.map(|tensor| tensor.died..tensor.died).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
    span.unwrap_or(pass.after_forward())
}

fn root_gradients<'a>(
    recording: &'a Recording,
    pass: &Pass,
    in_blocks: &'a Range<Time>,
) -> impl Iterator<Item = &'a Tensor> + use<'a> {
    let born = recording.run.made_in(&pass.after_forward());
    born.iter().filter(|tensor| tensor.category == Category::Gradients && !in_blocks.contains(&tensor.born))
}
