//! Another batch size, and gradient accumulation.

use foldhash::HashMap;

use super::Effect;
use super::passes::Pass;
use super::recording::{Recording, count_sizes};
use super::run::{INSTANT, Run, Shape, Tensor};
use crate::model::Category;

/// cuDNN may pick another algorithm for another shape, with any workspace.
const WORKSPACE_DOUBT: f32 = 1.0;

/// The tensor under a multiple of the batch.
pub fn scaled(tensor: &Tensor, factor: f64) -> Tensor {
    match (tensor.shape, tensor.category) {
        (Shape::Batch, Category::Workspace) => Tensor { doubt: WORKSPACE_DOUBT, ..tensor.scaled(factor) },
        (Shape::Batch, _) => tensor.scaled(factor),
        _ => *tensor,
    }
}

fn scale(run: &mut Run, factor: f64) {
    run.tensors.iter_mut().for_each(|tensor| *tensor = scaled(tensor, factor));
}

pub fn resize(run: &mut Run, factor: f64) -> Effect {
    if !run.tensors.iter().any(|tensor| tensor.shape == Shape::Batch) {
        return Effect::unsupported("The trace shows no inputs or activations.");
    }
    scale(run, factor);
    Effect::applied(
        "Inputs, activations, their gradients and the KV cache grow in proportion. Whatever has the shape of a \
         weight stays, and so do the sequence length and the image size.",
    )
}

pub fn accumulate(recording: &Recording, run: &mut Run, micro_batches: u32) -> Effect {
    let Some(typical) = recording.typical_pass().filter(|_| !recording.gradients.is_empty()) else {
        return Effect::NO_BACKWARD;
    };
    let recorded =
        recording.passes.iter().filter(|pass| pass.backward.is_some() && pass.is_in_step_of(typical)).count();
    match (recorded, micro_batches) {
        (1, 1) => return Effect::already("The run already takes one batch in each step."),
        _ if recorded == micro_batches as usize => {
            return Effect::already(format!("The run already accumulates over {recorded} micro-batches."));
        }
        (_, 1) => {
            return Effect::unsupported(
                "A trace that accumulates does not show a step without accumulation.",
            );
        }
        _ if typical.steps_in_backward => {
            return Effect::unsupported(
                "The optimizer steps during backward, so no gradients are left to add to.",
            );
        }
        (1, _) => keep_gradients(recording, run),
        _ => {}
    }
    scale(run, recorded as f64 / f64::from(micro_batches));
    Effect::applied(format!(
        "Each step's batch is split into {micro_batches} equal micro-batches. The chart shows the last of them, \
         which runs beside the gradients of the others."
    ))
}

/// Each gradient is there from the start of forward, and backward computes another to add to it.
fn keep_gradients(recording: &Recording, run: &mut Run) {
    let mut deaths: Vec<_> = run.of(Category::Gradients).map(|gradient| gradient.died).collect();
    deaths.sort_by(f64::total_cmp);
    let mut addends = Vec::new();
    let ranges: Vec<_> = recording
        .passes
        .iter()
        .filter_map(|pass| Some((pass, run.born_in(pass.backward.as_ref()?))))
        .collect();
    for (pass, born) in ranges {
        // Where zero_grad comes after forward, the last step's gradients fill the time until then.
        let zeroed = deaths[..deaths.partition_point(|&died| died <= pass.forward.end)].last();
        let start = zeroed.map_or(pass.forward.start, |died| died.max(pass.forward.start));
        for gradient in run.tensors[born].iter_mut().filter(|tensor| tensor.category == Category::Gradients) {
            let life = gradient.born..gradient.born + 1.0 + INSTANT;
            addends.push(gradient.beside(Category::BackwardTemporaries, gradient.bytes, life));
            gradient.born = start;
        }
    }
    run.add(addends);
}

/// The activations and backward temporaries that take their size from a weight, and not from the batch:
/// autocast's copies, the gradients of those, and gradients that are added to others.
pub fn weight_shaped(recording: &Recording) -> Vec<(usize, Shape)> {
    let weights = recording.weight_counts();
    let halves =
        weights.iter().filter(|_| recording.uses_autocast).map(|(&bytes, &count)| (bytes / 2, count));
    let halves: HashMap<_, _> = halves.collect();
    recording.passes.iter().flat_map(|pass| in_pass(&recording.run, pass, &weights, &halves)).collect()
}

fn in_pass(
    run: &Run,
    pass: &Pass,
    weights: &HashMap<u64, usize>,
    halves: &HashMap<u64, usize>,
) -> Vec<(usize, Shape)> {
    let backward = pass.backward.clone().unwrap_or_default();
    let by_size = |times, category| {
        let mut groups = HashMap::<u64, Vec<usize>>::default();
        for index in run.born_in(times).filter(|&index| run.tensors[index].category == category) {
            groups.entry(run.tensors[index].bytes).or_default().push(index);
        }
        groups
    };
    let count = |counts: &HashMap<u64, usize>, bytes| counts.get(&bytes).copied().unwrap_or(0);
    let activations = by_size(&pass.forward, Category::Activations);
    let mut found = Vec::new();
    for (&bytes, indices) in activations.iter().chain(&by_size(&backward, Category::Activations)) {
        found.extend(spread(indices, count(halves, bytes)).map(|index| (index, Shape::WeightCopy)));
    }
    let is_gradient = |tensor: &&Tensor| tensor.category == Category::Gradients;
    let new_gradients = count_sizes(run.tensors[run.born_in(&backward)].iter().filter(is_gradient));
    for (bytes, indices) in by_size(&backward, Category::BackwardTemporaries) {
        let is_activation_size =
            activations.get(&bytes).is_some_and(|found| found.len() > count(halves, bytes));
        let fixed_count = match count(weights, bytes) + count(halves, bytes) {
            0 => 0,
            possible if is_activation_size => possible.saturating_sub(count(&new_gradients, bytes)),
            _ => indices.len(),
        };
        found.extend(spread(&indices, fixed_count).map(|index| (index, Shape::Fixed)));
    }
    found
}

/// Where a weight and an activation have one size, only their numbers are known: this picks evenly.
fn spread(indices: &[usize], count: usize) -> impl Iterator<Item = usize> {
    let count = count.min(indices.len());
    (0..count).map(move |pick| indices[pick * indices.len() / count])
}
