//! ZeRO's stages, as FSDP runs them with each repeated block as a unit.

use std::ops::Range;

use super::passes::Pass;
use super::recording::{Recording, total_bytes};
use super::run::{Run, Tensor, Time};
use super::{Effect, blocks};
use crate::analysis::DeviceView;
use crate::model::Category;

/// How much is gathered at once depends on the wrapping, the prefetching and the library.
const BUFFER_DOUBT: f32 = 0.5;
/// The unit at work, and the one that is being fetched or reduced.
const UNITS_IN_FLIGHT: usize = 2;
const SHARDING_FILES: [&str; 4] =
    ["/fsdp/", "/deepspeed/runtime/zero/", "zero_redundancy_optimizer", "distrib_optimizer"];

pub fn shard(view: DeviceView, recording: &Recording, run: &mut Run, ranks: u32, stage: u32) -> Effect {
    let table = &view.analysis.snapshot.stacks;
    let is_sharding = |file: &str| SHARDING_FILES.iter().any(|part| file.replace('\\', "/").contains(part));
    if table.frames.ids().any(|frame| is_sharding(table.text(frame).file)) {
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
    let mut buffers = Vec::new();
    for pass in &recording.passes {
        let mut buffer = |category, bytes, life: Range<Time>| {
            buffers.push(weight.beside(category, bytes, life).doubted(BUFFER_DOUBT))
        };
        if stage == 3 {
            let life = pass.forward.start..if trains { pass.end() } else { pass.forward.end };
            buffer(Category::Communication, units.root_bytes, life.clone());
            (0..UNITS_IN_FLIGHT)
                .for_each(|_| buffer(Category::Communication, units.weight_bytes, life.clone()));
        }
        if stage == 2 {
            // FSDP holds a rank's shard of the weights beside the whole ones.
            let shard_bytes = total_bytes(&recording.weights) / u64::from(ranks);
            buffer(Category::Communication, shard_bytes, pass.forward.start..pass.end());
        }
        if stage >= 2 && trains && pass.backward.is_some() {
            let in_blocks = backward_of_blocks(view, recording, pass);
            buffer(Category::Gradients, units.gradient_bytes, in_blocks.clone());
            buffer(Category::Communication, units.gradient_bytes, in_blocks.clone());
            buffers.extend(
                root_gradients(recording, pass, &in_blocks)
                    .map(|gradient| Tensor { died: pass.end(), ..gradient.doubted(BUFFER_DOUBT) }),
            );
        }
    }
    run.tensors.retain(|tensor| stage == 1 || tensor.category != Category::Communication);
    for tensor in run
        .tensors
        .iter_mut()
        .filter(|tensor| sharded_from(tensor.category).is_some_and(|first| first <= stage))
    {
        *tensor = tensor.scaled(1.0 / f64::from(ranks));
    }
    run.add(buffers);
    Effect::applied(match stage {
        1 => {
            "Each rank keeps its batch and an equal part of the optimizer state. No buckets are added to those recorded."
        }
        2 => {
            "Each rank keeps its batch and an equal part of the optimizer state and the gradients, which are reduced block by block."
        }
        _ => {
            "Each rank keeps its batch and an equal part of the optimizer state, the gradients and the parameters. Two blocks, and all weights outside the blocks, are gathered at a time."
        }
    })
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
        let block_count =
            blocks::units(view, recording, pass).iter().filter(|unit| unit.is_block).count() as u64;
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
    let blocks = blocks::units(view, recording, pass).into_iter().filter(|unit| unit.is_block);
    let saved = blocks
        .flat_map(|block| &recording.run.tensors[recording.run.born_in(&block.times)])
        .filter(|tensor| pass.saves(tensor));
    let span =
        saved.map(|tensor| tensor.died..tensor.died).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
    span.unwrap_or(pass.forward.end..pass.end())
}

fn root_gradients<'a>(
    recording: &'a Recording,
    pass: &Pass,
    in_blocks: &'a Range<Time>,
) -> impl Iterator<Item = &'a Tensor> + use<'a> {
    let born = &recording.run.tensors[recording.run.born_in(&(pass.forward.end..pass.end()))];
    born.iter().filter(|tensor| tensor.category == Category::Gradients && !in_blocks.contains(&tensor.born))
}
