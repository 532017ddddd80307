//! Another optimizer, or its fused kernel.

use super::effect::Effect;
use crate::analysis::DeviceView;
use crate::classify::Optimizer;
use crate::model::Category;
use crate::predict::recording::Recording;
use crate::predict::run::{INSTANT, Run, Tensor, Time, total_bytes};

/// Scratch below this part of the gradients is that of clipping, or of counters.
const NO_SCRATCH_SHARE: f64 = 0.01;
/// How far the recorded state may be from an optimizer's, as a part of the gradients.
const STATE_TOLERANCE: f64 = 0.1;

/// The optimizer whose state has the size of the recorded one. Where several have, the files on the
/// stacks decide, or else whether the step needs scratch.
pub fn recorded(view: DeviceView, recording: &Recording) -> Option<Optimizer> {
    let trained = recording.trained();
    let state_bytes: u64 =
        recording.alive_at(Category::OptimizerState, Time::MAX).map(|state| state.bytes).sum();
    let matches = |&optimizer: &Optimizer| {
        let each = trained.iter().map(|weight| optimizer.state_bytes(weight.bytes, recording.element_bytes));
        let expected = each.sum::<u64>() * optimizer.state_count();
        expected.abs_diff(state_bytes) as f64 <= total_bytes(&trained) as f64 * STATE_TOLERANCE
    };
    let table = &view.analysis.snapshot.stacks;
    let mentions = |file| table.frames.ids().any(|frame| table.text(frame).file_name().contains(file));
    let candidates = [
        Some(Optimizer::Sgd),
        Some(Optimizer::Adamw),
        mentions("rmsprop").then_some(Optimizer::Rmsprop),
        mentions("sgd").then_some(Optimizer::Momentum),
        Some(Optimizer::Adamw8bit),
        Some(if has_scratch(recording, &recording.run) { Optimizer::Rmsprop } else { Optimizer::Momentum }),
    ];
    candidates.into_iter().flatten().find(matches)
}

pub fn replace(view: DeviceView, recording: &Recording, run: &mut Run, optimizer: Optimizer) -> Effect {
    let trained = recording.trained();
    if trained.is_empty() {
        return Effect::unsupported("The trace does not show which weights are trained.");
    }
    if recorded(view, recording) == Some(optimizer) {
        return Effect::already("The run's optimizer already keeps that much state.");
    }
    let updates: Vec<_> = recording.passes.iter().filter(|pass| pass.ends_step).collect();
    let is_recorded_from_start = recording.weights.iter().any(|weight| weight.born > 0.0);
    let first_update =
        updates.first().filter(|_| is_recorded_from_start).map_or(0.0, |pass| pass.end() + INSTANT);
    let created =
        run.of(Category::OptimizerState).next().map_or(first_update, |state| state.born.min(first_update));
    run.tensors.retain(|tensor| {
        !matches!(tensor.category, Category::OptimizerState | Category::OptimizerTemporaries)
    });

    let mut added = Vec::new();
    for weight in &trained {
        let bytes = optimizer.state_bytes(weight.bytes, recording.element_bytes);
        let state = weight.beside(Category::OptimizerState, bytes, created..Time::INFINITY);
        added.extend(std::iter::repeat_n(state, optimizer.state_count() as usize));
    }
    for pass in updates.iter().filter(|pass| optimizer.needs_scratch() && !pass.steps_in_backward) {
        let life = pass.end() + 2.0 * INSTANT..pass.end() + 3.0 * INSTANT;
        let scratch =
            |gradient: &Tensor| gradient.beside(Category::OptimizerTemporaries, gradient.bytes, life.clone());
        added.extend(recording.gradients.iter().map(scratch));
    }
    run.add(added);
    let caveat =
        if recording.trains() { "" } else { " The trace shows no backward, so only the state changes." };
    Effect::applied(format!("{}{caveat}", needs(optimizer)))
}

fn needs(optimizer: Optimizer) -> &'static str {
    match optimizer {
        Optimizer::Sgd => "It keeps no state and updates in place, without weight decay.",
        Optimizer::Momentum => {
            "It keeps one value for each trained weight and updates in place, without weight decay."
        }
        Optimizer::Rmsprop => {
            "It keeps one value for each trained weight, and its default foreach step needs one more."
        }
        Optimizer::Adamw => {
            "It keeps two values for each trained weight, and its default foreach step needs one more."
        }
        Optimizer::Adamw8bit => {
            "It keeps two bytes for each trained weight and needs no scratch, as in bitsandbytes."
        }
    }
}

pub fn has_scratch(recording: &Recording, run: &Run) -> bool {
    let scratch = Run { tensors: run.of(Category::OptimizerTemporaries).copied().collect() };
    let (scratch_bytes, _) = scratch.peak(&scratch.order(), |tensor| tensor.bytes);
    scratch_bytes as f64 > total_bytes(&recording.gradients) as f64 * NO_SCRATCH_SHARE
}

pub fn fuse(recording: &Recording, run: &mut Run) -> Effect {
    if !recording.trains() {
        return Effect::NO_BACKWARD;
    }
    if !has_scratch(recording, run) {
        return Effect::already("The optimizer's step already needs no scratch.");
    }
    run.tensors.retain(|tensor| tensor.category != Category::OptimizerTemporaries);
    Effect::applied("One kernel updates the weights and the state in place, with no scratch.")
}

/// A trace of the first step alone runs forward before there is any state, which no later step does.
/// This puts the state there from the start, and tells whether it had to.
pub fn reach_steady_state(recording: &Recording, run: &mut Run) -> bool {
    let Some(start) = recording.last_with_backward().map(|pass| pass.forward.start) else { return false };
    if run.of(Category::OptimizerState).next().is_none_or(|first| first.born <= start) {
        return false;
    }
    let is_kept_state =
        |tensor: &&mut Tensor| tensor.category == Category::OptimizerState && tensor.died.is_infinite();
    run.tensors.iter_mut().filter(is_kept_state).for_each(|state| state.born = start);
    run.tidy();
    true
}
