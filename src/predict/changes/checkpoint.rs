//! Activation checkpointing: a region keeps only its input, and runs again when backward reaches it.

use std::ops::Range;

use super::effect::Effect;
use super::inference;
use crate::analysis::DeviceView;
use crate::model::Category;
use crate::predict::recording::{Pass, Recording, blocks};
use crate::predict::run::{INSTANT, Run, Shape, Tensor, Time, total_bytes};
use crate::text::counted;

/// A recomputation may stop early, and the trace does not show exactly when a region's backward begins.
const DOUBT: f32 = 0.15;
/// A tensor this much smaller than a region's largest is a statistic or a mask, and not its output.
const NEGLIGIBLE_RATIO: u64 = 256;
/// A run is checkpointed if backward computes this part of forward's bytes again.
const RECOMPUTED_SHARE: f64 = 0.1;

/// Each repeated block is a region, or else each but the last of the segments.
pub fn apply(view: DeviceView, recording: &Recording, run: &mut Run, segments: Option<u32>) -> Effect {
    let Some(typical) = recording.typical_pass().filter(|pass| pass.is_whole()) else {
        return Effect::NO_BACKWARD;
    };
    if is_checkpointed(recording, typical) {
        return Effect::already("The run already checkpoints: backward runs parts of forward again.");
    }
    let units = |pass| match segments {
        Some(_) => blocks::sequence(view, recording, pass),
        None => blocks::repeated(view, recording, pass),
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
        let forward = run.made_in(&pass.forward);
        let mut deaths: Vec<_> =
            forward.iter().filter(|tensor| pass.saves(tensor)).map(|tensor| tensor.died).collect();
        deaths.sort_by(f64::total_cmp);
        for region in regions(&units(pass), segments) {
            let born = run.born_in(&region);
            recomputed.extend(recompute(&mut run.tensors[born], &region, pass, &deaths));
        }
    }
    run.add(recomputed);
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

fn is_checkpointed(recording: &Recording, pass: &Pass) -> bool {
    let activation_bytes = |times: &Range<Time>| {
        let born = recording.run.made_in(times);
        total_bytes(born.iter().filter(|tensor| tensor.category == Category::Activations)) as f64
    };
    activation_bytes(&pass.after_forward()) > activation_bytes(&pass.forward) * RECOMPUTED_SHARE
}

fn regions(units: &[blocks::Unit], segments: Option<u32>) -> Vec<Range<Time>> {
    let (length, count) = match segments {
        Some(segments) => ((units.len() / segments as usize).max(1), segments as usize - 1),
        None => (1, units.len()),
    };
    units
        .chunks(length)
        .take(count)
        .map(|chunk| chunk[0].times.start..chunk[chunk.len() - 1].times.end)
        .collect()
}

/// Frees what a region saved, and returns the tensors of its second run. `deaths` are those of all
/// that the pass saved, in order.
fn recompute(tensors: &mut [Tensor], region: &Range<Time>, pass: &Pass, deaths: &[Time]) -> Vec<Tensor> {
    let output = output(tensors, region);
    let is_dropped = |index: usize, tensor: &Tensor| Some(index) != output && pass.saves(tensor);
    let needed = tensors
        .iter()
        .enumerate()
        .filter(|&(index, tensor)| is_dropped(index, tensor) && tensor.shape == Shape::Batch);
    let Some(first_needed) = needed.map(|(_, tensor)| tensor.died).min_by(f64::total_cmp) else {
        return Vec::new();
    };
    // The region's backward begins when that of all later layers has freed its last tensor.
    let earlier = &deaths[..deaths.partition_point(|&died| died < first_needed)];
    let start = earlier.last().copied().unwrap_or(pass.forward.end + 1.0);
    // The whole second run takes place within an instant, in the order of the first.
    let again = |time: Time| {
        start + INSTANT * (1.0 + (time.min(region.end) - region.start) / (region.end - region.start))
    };

    let mut second_run = Vec::new();
    for index in 0..tensors.len() {
        let tensor = tensors[index];
        if tensor.category != Category::Activations && tensor.died > region.end {
            continue;
        }
        let died = if is_dropped(index, &tensor) { tensor.died } else { again(tensor.died) };
        second_run.push(Tensor { born: again(tensor.born), died, ..tensor.doubted(DOUBT) });
        if is_dropped(index, &tensor) {
            tensors[index] = Tensor {
                died: inference::last_use(tensors, index, pass, region.end),
                ..tensor.doubted(DOUBT)
            };
        }
    }
    if let Some(output) = output {
        tensors[output] = Tensor { died: tensors[output].died.max(start), ..tensors[output].doubted(DOUBT) };
    }
    second_run
}

/// Of the activations that outlive a region, its output is the first to be freed: later layers have it last.
fn output(tensors: &[Tensor], region: &Range<Time>) -> Option<usize> {
    let outlives = |tensor: &Tensor| {
        (tensor.category, tensor.shape) == (Category::Activations, Shape::Batch) && tensor.died > region.end
    };
    let largest = tensors.iter().filter(|tensor| outlives(tensor)).map(|tensor| tensor.bytes).max()?;
    let candidates = (0..tensors.len())
        .filter(|&index| outlives(&tensors[index]) && tensors[index].bytes > largest / NEGLIGIBLE_RATIO);
    candidates.min_by(|&a, &b| tensors[a].died.total_cmp(&tensors[b].died))
}
