//! Forward alone, under `no_grad`: nothing is saved, and there is no backward and no optimizer.

use super::effect::Effect;
use crate::analysis::DeviceView;
use crate::findings::keeps_unused_graph;
use crate::model::Category;
use crate::predict::recording::{Pass, Recording};
use crate::predict::run::{INSTANT, Run, Shape, Tensor, Time};

/// The trace shows when autograd let go of a tensor, and hides when the model's own code did.
const DOUBT: f32 = 0.5;
/// A tensor this much smaller than another is no result of reading it.
const READER_RATIO: u64 = 8;
/// How many later tensors are searched for its readers.
const REACH: usize = 64;

pub fn apply(view: DeviceView, recording: &Recording, run: &mut Run) -> Effect {
    if recording.passes.is_empty() {
        return Effect::unsupported("The trace shows no forward.");
    }
    let has_backward = recording.last_with_backward().is_some();
    if !has_backward && !keeps_unused_graph(view) {
        return Effect::already("The run already has no backward, and saves nothing for one.");
    }
    for pass in &recording.passes {
        let (forward, backward) = (run.born_in(&pass.forward), run.born_in(&pass.after_forward()));
        let tensors = &mut run.tensors[forward];
        for index in 0..tensors.len() {
            let tensor = tensors[index];
            if pass.saves(&tensor) || (!has_backward && tensor.category == Category::Activations) {
                let died = last_use(tensors, index, pass, pass.forward.end).min(tensor.died);
                let doubt = if tensor.shape == Shape::WeightCopy { 0.0 } else { DOUBT };
                tensors[index] = Tensor { died, ..tensor.doubted(doubt) };
            }
        }
        let is_dropped = |tensor: &&mut Tensor| tensor.category != Category::Parameters;
        run.tensors[backward].iter_mut().filter(is_dropped).for_each(|tensor| tensor.died = tensor.born);
    }
    run.tensors.retain(|tensor| !is_only_for_training(tensor));
    run.tidy();
    Effect::applied(
        "Forward and the loss run under no_grad, so each activation is freed soon after it is read. No \
         gradients or optimizer state are loaded, and no KV cache is added.",
    )
}

/// When a tensor is freed if autograd does not keep it. The next operation reads it, and a Python
/// variable often holds it for one more.
pub fn last_use(tensors: &[Tensor], index: usize, pass: &Pass, at_latest: Time) -> Time {
    if tensors[index].shape == Shape::WeightCopy {
        return pass.forward.end;
    }
    let later = tensors[index + 1..].iter().take(REACH);
    let mut readers = later.filter(|later| {
        later.shape == Shape::Batch
            && later.category == Category::Activations
            && later.bytes > tensors[index].bytes / READER_RATIO
    });
    readers.nth(1).map_or(at_latest, |reader| reader.born + INSTANT)
}

fn is_only_for_training(tensor: &Tensor) -> bool {
    use Category::*;
    // DDP's buckets last for good, while the weights that FSDP gathers for forward come and go.
    let is_bucket = tensor.category == Communication && tensor.died.is_infinite();
    is_bucket
        || matches!(tensor.category, Gradients | BackwardTemporaries | OptimizerState | OptimizerTemporaries)
}
