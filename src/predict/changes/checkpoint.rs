//! Activation checkpointing: a region keeps only its input, and runs again when backward reaches it.

use std::ops::Range;

use super::{Effect, inference};
use crate::model::{Category, Moment};
use crate::predict::recording::Recording;
use crate::predict::schedule::{INSTANT, Life, Schedule, Time, time};
use crate::text::counted;
use crate::training::{Pass, Scaling, Training};

/// A recomputation may stop early, and the trace does not show exactly when a region's backward begins.
const DOUBT: f32 = 0.15;
/// A tensor this much smaller than a region's largest is a statistic or a mask, and not its output.
const NEGLIGIBLE_RATIO: u64 = 256;

/// Each repeated block is a region, or else each but the last of the segments.
pub fn apply(
    training: Training,
    recording: &Recording,
    schedule: &mut Schedule,
    segments: Option<u32>,
) -> Effect {
    let Some(typical) =
        training.typical_pass().filter(|pass| pass.is_whole() || recording.assumed_blocks().is_some())
    else {
        return Effect::NO_BACKWARD;
    };
    if training.is_checkpointed(typical) || training.failed_under_checkpointing() {
        return Effect::already("The run already checkpoints: backward runs parts of forward again.");
    }
    let last = recording.passes.last().map(|pass| pass.id);
    let units = |pass: &Pass| match (recording.assumed_blocks().filter(|_| Some(pass.id) == last), segments) {
        (Some(blocks), _) => blocks.to_vec(),
        (None, Some(_)) => training.layer_sequence(pass),
        (None, None) => training.repeated_blocks(pass),
    };
    let unit_count = units(typical).len();
    if unit_count == 0 {
        return Effect::unsupported(
            "Forward shows no repeated block. Record it with stacks and without torch.compile.",
        );
    }
    if segments.is_some_and(|segments| segments as usize > unit_count) {
        return Effect::unsupported(format!("Forward has only {} to divide.", counted(unit_count, "layer")));
    }
    let mut recomputed = Vec::new();
    for pass in recording.passes.iter().filter(|pass| pass.is_whole()) {
        let forward = schedule.made_in(&pass.forward);
        let mut deaths: Vec<_> =
            forward.iter().filter(|tensor| tensor.is_saved_by(pass)).map(|tensor| tensor.died).collect();
        deaths.sort_by(f64::total_cmp);
        for region in regions(&units(training.pass(pass.id)), segments, pass) {
            let born = schedule.born_in(&region);
            recomputed.extend(recompute(&mut schedule.tensors[born], &region, pass, &deaths));
        }
    }
    schedule.add(recomputed);
    Effect::applied(match segments {
        None => format!(
            "Each of the {unit_count} repeated blocks keeps only its input, and runs again during backward."
        ),
        Some(segments) => format!(
            "The {unit_count} layers form {segments} segments, as in checkpoint_sequential. Each but the \
             last keeps only its input, and runs again during backward."
        ),
    })
}

/// The stretches that are checkpointed: each unit, or all but the last of some equal segments of them.
fn regions(units: &[Range<Moment>], segments: Option<u32>, pass: &Pass<Time>) -> Vec<Range<Time>> {
    let (length, count) = match segments {
        Some(segments) => ((units.len() / segments as usize).max(1), segments as usize - 1),
        None => (1, units.len()),
    };
    // Early enough that what autocast puts just before the next allocation falls after the edge.
    let edge = |moment: Moment| (time(moment.next()) - 4.0 * INSTANT).min(pass.forward.end);
    units
        .chunks(length)
        .take(count)
        .map(|chunk| edge(chunk[0].start)..edge(chunk[chunk.len() - 1].end))
        .collect()
}

/// Frees what a region saved, and returns the tensors of its recomputation. `deaths` are those of all
/// that the pass saved, in order.
fn recompute(tensors: &mut [Life], region: &Range<Time>, pass: &Pass<Time>, deaths: &[Time]) -> Vec<Life> {
    let output = output(tensors, region);
    let is_dropped = |index: usize, tensor: &Life| Some(index) != output && tensor.is_saved_by(pass);
    let needed = tensors
        .iter()
        .enumerate()
        .filter(|&(index, tensor)| is_dropped(index, tensor) && tensor.scaling == Scaling::WithBatch);
    let Some(first_needed) = needed.map(|(_, tensor)| tensor.died).min_by(f64::total_cmp) else {
        return Vec::new();
    };
    // The region's backward begins when that of all later layers has freed its last tensor.
    let earlier = &deaths[..deaths.partition_point(|&died| died < first_needed)];
    let start = earlier.last().copied().unwrap_or(pass.forward.end + 1.0);
    // The whole recomputation takes place within an instant, in the order of forward.
    let again = |time: Time| {
        start + INSTANT * (1.0 + (time.min(region.end) - region.start) / (region.end - region.start))
    };

    let mut recomputed = Vec::new();
    for index in 0..tensors.len() {
        let tensor = tensors[index];
        if tensor.category != Category::Activations && tensor.died > region.end {
            continue;
        }
        let died = if is_dropped(index, &tensor) { tensor.died } else { again(tensor.died) };
        recomputed.push(Life { born: again(tensor.born), died, ..tensor.doubted(DOUBT) });
        if is_dropped(index, &tensor) {
            tensors[index] =
                Life { died: inference::last_use(tensors, index, pass, region.end), ..tensor.doubted(DOUBT) };
        }
    }
    if let Some(output) = output {
        tensors[output] = Life { died: tensors[output].died.max(start), ..tensors[output].doubted(DOUBT) };
    }
    recomputed
}

/// A region's output is the next layer's input. Backward reaches that layer before the region itself, so of
/// the activations that outlive the region, the output is the first to be freed.
fn output(tensors: &[Life], region: &Range<Time>) -> Option<usize> {
    let outlives = |tensor: &Life| {
        (tensor.category, tensor.scaling) == (Category::Activations, Scaling::WithBatch)
            && tensor.died > region.end
    };
    let largest = tensors.iter().filter(|tensor| outlives(tensor)).map(|tensor| tensor.bytes).max()?;
    let candidates = (0..tensors.len())
        .filter(|&index| outlives(&tensors[index]) && tensors[index].bytes > largest / NEGLIGIBLE_RATIO);
    candidates.min_by(|&a, &b| tensors[a].died.total_cmp(&tensors[b].died))
}
