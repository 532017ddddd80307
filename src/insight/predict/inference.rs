//! Forward alone, under `no_grad`: nothing is saved, and there is no backward and no optimizer.

use super::Effect;
use super::passes::Pass;
use super::recording::Recording;
use super::run::{INSTANT, Run, Shape, Tensor, Time};
use crate::analysis::DeviceView;
use crate::insight::findings::Kind;
use crate::model::Category;

/// The trace shows when autograd let go of a tensor, and hides when the model's own code did.
const DOUBT: f32 = 0.5;
/// A tensor this much smaller than another is no result of reading it.
const READER_RATIO: u64 = 8;
/// How many later tensors are searched for its readers.
const REACH: usize = 64;

pub fn only_forward(view: DeviceView, recording: &Recording, run: &mut Run) -> Effect {
    if recording.passes.is_empty() {
        return Effect::unsupported("The trace shows no forward.");
    }
    let lacks_no_grad = || view.findings().iter().any(|finding| finding.kind == Kind::GraphWithoutBackward);
    if !recording.has_backward()
        && !recording.passes.iter().any(|pass| builds_graph(run, pass))
        && !lacks_no_grad()
    {
        return Effect::already("The run already has no backward, and saves nothing for one.");
    }
    let keeps_graphs = !recording.has_backward();
    for pass in &recording.passes {
        let (forward, backward) = (run.born_in(&pass.forward), run.born_in(&(pass.forward.end..pass.end())));
        let tensors = &mut run.tensors[forward];
        for index in 0..tensors.len() {
            let tensor = tensors[index];
            if pass.saves(&tensor) || (keeps_graphs && tensor.category == Category::Activations) {
                let is_cached = tensor.shape == Shape::WeightCopy;
                let end =
                    if is_cached { pass.forward.end } else { last_use(tensors, index, pass.forward.end) };
                tensors[index] = Tensor {
                    died: end.min(tensor.died),
                    ..tensor.doubted(if is_cached { 0.0 } else { DOUBT })
                };
            }
        }
        let is_dropped = |tensor: &&mut Tensor| tensor.category != Category::Parameters;
        run.tensors[backward].iter_mut().filter(is_dropped).for_each(|tensor| tensor.died = tensor.born);
    }
    run.tensors.retain(|tensor| !is_only_for_training(tensor));
    run.add(Vec::new());
    Effect::applied(
        "Forward and the loss run under no_grad, so each activation is freed soon after it is read. No gradients or \
         optimizer state are loaded, and no KV cache is added.",
    )
}

/// When a tensor is freed if autograd does not keep it. The next operation reads it, and a Python
/// variable often holds it for one more.
pub fn last_use(tensors: &[Tensor], index: usize, at_latest: Time) -> Time {
    let later = tensors[index + 1..].iter().take(REACH);
    let mut readers = later.filter(|later| {
        later.shape == Shape::Batch
            && later.category == Category::Activations
            && later.bytes > tensors[index].bytes / READER_RATIO
    });
    readers.nth(1).map_or(at_latest, |reader| reader.born + INSTANT)
}

/// A forward without `no_grad` ends with a large part of its tensors still alive.
fn builds_graph(run: &Run, pass: &Pass) -> bool {
    let activations: Vec<_> = run.tensors[run.born_in(&pass.forward)]
        .iter()
        .filter(|tensor| tensor.category == Category::Activations)
        .collect();
    let Some(last) = activations.last() else { return false };
    let alive_count = activations.iter().filter(|tensor| tensor.is_alive_at(last.born)).count();
    alive_count > READER_RATIO as usize && alive_count > activations.len() / 4
}

fn is_only_for_training(tensor: &Tensor) -> bool {
    use Category::*;
    // DDP's buckets last for good, while the weights that FSDP gathers for forward come and go.
    let is_bucket = tensor.category == Communication && tensor.died.is_infinite();
    is_bucket
        || matches!(tensor.category, Gradients | BackwardTemporaries | OptimizerState | OptimizerTemporaries)
}
