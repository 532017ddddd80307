//! Forward alone, under `no_grad`: nothing is saved, and there is no backward and no optimizer.

use super::Effect;
use crate::model::Category;
use crate::predict::recording::Recording;
use crate::predict::schedule::{INSTANT, Life, Schedule, Time};
use crate::training::{Pass, Scaling, Training};

/// The trace shows when autograd let go of a tensor, and hides when the model's own code did.
const DOUBT: f32 = 0.5;
/// A tensor this much smaller than another is no result of reading it.
const READER_RATIO: u64 = 8;
/// How many later tensors are searched for its readers, which follow within a layer or two.
const REACH: usize = 64;

pub fn apply(training: Training, recording: &Recording, schedule: &mut Schedule) -> Effect {
    if recording.passes.is_empty() {
        return Effect::unsupported("The trace shows no forward.");
    }
    let has_backward = recording.passes.iter().any(|pass| pass.backward.is_some());
    if !has_backward && training.unused_graphs().all(|(_, blocks)| blocks.is_empty()) {
        return Effect::already("The run already has no backward, and saves nothing for one.");
    }
    for pass in &recording.passes {
        let (forward, backward) = (schedule.born_in(&pass.forward), schedule.born_in(&pass.after_forward()));
        let tensors = &mut schedule.tensors[forward];
        for index in 0..tensors.len() {
            let tensor = tensors[index];
            if tensor.is_saved_by(pass) || (!has_backward && tensor.category == Category::Activations) {
                let died = last_use(tensors, index, pass, pass.forward.end).min(tensor.died);
                let doubt = if tensor.is_weight_copy { 0.0 } else { DOUBT };
                tensors[index] = Life { died, ..tensor.doubted(doubt) };
            } else if tensor.category == Category::Activations && tensor.died.is_infinite() {
                // What leaks with its graph is gone without one. What the program keeps itself is not.
                tensors[index] = tensor.within(0.0, 1.0);
            }
        }
        let is_dropped = |tensor: &&mut Life| tensor.category != Category::Parameters;
        schedule.tensors[backward].iter_mut().filter(is_dropped).for_each(|tensor| tensor.died = tensor.born);
    }
    // Those from before the recording were a graph's, or else the outputs of a step that is over.
    schedule.tensors.retain(|tensor| tensor.born > 0.0 || tensor.category != Category::Activations);
    schedule.tensors.retain(|tensor| !is_only_for_training(tensor));
    schedule.tidy();
    Effect::applied(
        "Forward and the loss run under no_grad, so each activation is freed soon after it is read. No \
         gradients or optimizer state are loaded, and no KV cache is added.",
    )
}

/// When a tensor is freed if autograd does not keep it. The next operation reads it, and a Python
/// variable often holds it for one more.
pub fn last_use(tensors: &[Life], index: usize, pass: &Pass<Time>, at_latest: Time) -> Time {
    if tensors[index].is_weight_copy {
        return pass.forward.end;
    }
    let later = tensors[index + 1..].iter().take(REACH);
    let mut readers = later.filter(|later| {
        later.scaling == Scaling::WithBatch
            && later.category == Category::Activations
            && later.bytes > tensors[index].bytes / READER_RATIO
    });
    readers.nth(1).map_or(at_latest, |reader| reader.born + INSTANT)
}

fn is_only_for_training(tensor: &Life) -> bool {
    use Category::*;
    // DDP's buckets last for good, while the weights that FSDP gathers for forward come and go.
    let is_bucket = tensor.category == Communication && tensor.died.is_infinite();
    is_bucket
        || matches!(tensor.category, Gradients | BackwardTemporaries | OptimizerState | OptimizerTemporaries)
}
