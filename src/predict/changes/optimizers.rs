//! Another optimizer, or its fused kernel.

use super::Effect;
use crate::model::Category;
use crate::predict::model::Weight;
use crate::predict::recording::Recording;
use crate::predict::schedule::{INSTANT, Life, Schedule, Time};
use crate::stacks::advice;
use crate::training::{NO_SCRATCH_SHARE, Optimizer, Training};

/// A byte and a little for its scale, against a float32.
const EIGHT_BIT_WIDTH: f64 = 0.254;
const RESIZED_DOUBT: f32 = 0.05;

pub fn replace(
    training: Training,
    recording: &Recording,
    schedule: &mut Schedule,
    optimizer: Optimizer,
) -> Effect {
    if recording.assumed_blocks().is_some() {
        return match optimizer {
            Optimizer::Adamw => Effect::already("AdamW is assumed already."),
            _ => {
                schedule.tensors.retain(|tensor| {
                    tensor.category != Category::OptimizerTemporaries || optimizer.needs_scratch()
                });
                resize(schedule, optimizer, Optimizer::Adamw.state_count() as usize)
            }
        };
    }
    let sets = training.unusual_state_sets();
    if training.trained_weights().next().is_none() && sets.is_none() {
        return Effect::unsupported("The trace does not show which weights are trained.");
    }
    if training.may_hide_state() {
        return Effect::unsupported(
            "Without stacks, the trace does not show which memory is the optimizer's.",
        );
    }
    if training.optimizer() == Some(optimizer) {
        return Effect::already("The run's optimizer already keeps that much state.");
    }
    if let Some(sets) = sets {
        return resize(schedule, optimizer, sets);
    }
    let updates: Vec<_> = recording.passes.iter().filter(|pass| training.ends_step(pass.id)).collect();
    let is_recorded_from_start =
        training.weights().all.iter().any(|&id| !training.tensor(id).life.is_older_than_trace());
    let first_update =
        updates.first().filter(|_| is_recorded_from_start).map_or(0.0, |pass| pass.end() + INSTANT);
    let created = schedule
        .of(Category::OptimizerState)
        .next()
        .map_or(first_update, |state| state.born.min(first_update));
    schedule.tensors.retain(|tensor| {
        !matches!(tensor.category, Category::OptimizerState | Category::OptimizerTemporaries)
    });

    let mut added = Vec::new();
    let trained = &schedule.model.trained;
    for weight in trained {
        let state = Life::beside(
            weight.id,
            Category::OptimizerState,
            optimizer.state_bytes(weight.bytes, weight.element_bytes),
            created..Time::INFINITY,
        );
        added.extend(std::iter::repeat_n(state, optimizer.state_count() as usize));
    }
    for pass in updates.iter().filter(|pass| optimizer.needs_scratch() && !pass.steps_in_backward) {
        let times = pass.end() + 2.0 * INSTANT..pass.end() + 3.0 * INSTANT;
        let scratch = |weight: &Weight| {
            Life::beside(weight.id, Category::OptimizerTemporaries, weight.bytes, times.clone())
        };
        added.extend(trained.iter().map(scratch));
    }
    schedule.add(added);
    let caveat =
        if training.trains() { "" } else { " The trace shows no backward, so only the state changes." };
    Effect::applied(format!("{}{caveat}", needs(optimizer)))
}

/// The state stays where and when Adam's is. Master weights are no optimizer's own, and stay too.
fn resize(schedule: &mut Schedule, optimizer: Optimizer, sets: usize) -> Effect {
    let master_sets = sets as f64 - Optimizer::Adamw.state_count() as f64;
    let width = if optimizer == Optimizer::Adamw8bit { EIGHT_BIT_WIDTH } else { 1.0 };
    let factor = (master_sets + width * optimizer.state_count() as f64) / sets as f64;
    for tensor in &mut schedule.tensors {
        match tensor.category {
            Category::OptimizerState => *tensor = tensor.scaled(factor).doubted(RESIZED_DOUBT),
            // Some of them copy gradients or weights for the master weights, whatever the optimizer.
            Category::OptimizerTemporaries if !optimizer.needs_scratch() => {
                *tensor = tensor.scaled(0.5).doubted(1.0)
            }
            _ => {}
        }
    }
    let master = if master_sets > 0.0 { " The master weights stay." } else { "" };
    Effect::applied(format!("{} Its state is kept as the recorded state is.{master}", needs(optimizer)))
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
        Optimizer::Adamw8bit => advice::EIGHT_BIT_STATE,
    }
}

pub fn fuse(training: Training, recording: &Recording, schedule: &mut Schedule) -> Effect {
    if !training.trains() && recording.assumed_blocks().is_none() {
        return Effect::NO_BACKWARD;
    }
    let scratch = Schedule {
        tensors: schedule.of(Category::OptimizerTemporaries).copied().collect(),
        ..Schedule::default()
    };
    let (scratch_bytes, _) = scratch.peak(&scratch.order(), |tensor| tensor.bytes);
    if scratch_bytes as f64 <= NO_SCRATCH_SHARE * schedule.model.trained_bytes() as f64 {
        return Effect::already("The optimizer's step already needs no scratch.");
    }
    schedule.tensors.retain(|tensor| tensor.category != Category::OptimizerTemporaries);
    Effect::applied("One kernel updates the weights and the state in place, with no scratch.")
}

pub fn offload(schedule: &mut Schedule) -> Effect {
    if schedule.of(Category::OptimizerState).next().is_none() {
        return Effect::already("The trace shows no optimizer state on the GPU.");
    }
    schedule.tensors.retain(|tensor| {
        !matches!(tensor.category, Category::OptimizerState | Category::OptimizerTemporaries)
    });
    Effect::applied(
        "The state lives in the host's memory, and the CPU computes the step. Weights and gradients stay.",
    )
}

/// A trace of the first step alone runs forward before there is any state, which no later step does.
/// This puts the state there from the start, and tells whether it had to.
pub fn reach_steady_state(recording: &Recording, schedule: &mut Schedule) -> bool {
    let last_trained = recording.passes.iter().rfind(|pass| pass.backward.is_some());
    let Some(start) = last_trained.map(|pass| pass.forward.start) else { return false };
    if schedule.of(Category::OptimizerState).next().is_none_or(|first| first.born <= start) {
        return false;
    }
    let is_kept_state =
        |tensor: &&mut Life| tensor.category == Category::OptimizerState && tensor.died.is_infinite();
    schedule.tensors.iter_mut().filter(is_kept_state).for_each(|state| state.born = start);
    schedule.tidy();
    true
}
