//! What every prediction for a device starts from, and what can be read from its sizes and stacks.

mod abridge;
pub mod blocks;
pub mod calls;
mod data;
mod passes;
pub mod precision;
mod sources;
mod weight_shapes;

use std::ops::Range;
use std::sync::Arc;

pub use data::Recording;
pub use passes::Pass;
pub use sources::Operation;
use sources::Sources;

use super::run::{INSTANT, Run, Shape, Tensor, Time, time};
use crate::analysis::DeviceView;
use crate::model::{AllocationId, Category, Id, Moment, Phase};

impl Recording {
    pub fn of(view: DeviceView) -> Arc<Self> {
        view.caches.of::<crate::analysis::Recent<bool, Self, 2>>().get(false, || Self::new(view, &[]))
    }

    /// Without the middle steps of a long trace.
    pub fn abridged(view: DeviceView) -> Arc<Self> {
        match &abridge::skipped(view)[..] {
            [] => Self::of(view),
            skipped => view
                .caches
                .of::<crate::analysis::Recent<bool, Self, 2>>()
                .get(true, || Self::new(view, skipped)),
        }
    }

    fn new(view: DeviceView, skipped: &[Range<Time>]) -> Self {
        let timeline = view.timeline;
        let failed = failed_request(view);
        let mut run = Run { tensors: timeline.ids().map(|id| recorded(view, id)).collect() };
        run.add(failed);
        let mut recording = Self {
            run,
            passes: passes::find(view),
            weights: Vec::new(),
            gradients: Vec::new(),
            uses_autocast: false,
            is_abridged: !skipped.is_empty(),
            element_bytes: precision::FLOAT_BYTES,
            is_cut_short: failed.is_some(),
            sources: Sources::new(view.analysis),
            stacks: timeline.allocations.iter().map(|allocation| allocation.stack).collect(),
        };
        abridge::leave_out(&mut recording, skipped);
        let start = recording.typical_pass().map_or(time(timeline.end), |pass| pass.forward.start);
        recording.weights = recording.alive_at(Category::Parameters, start).collect();
        recording.gradients = gradients(&recording);
        recording.uses_autocast = precision::uses_autocast(&recording);
        if !recording.uses_autocast && precision::is_half_already(&recording) {
            recording.element_bytes = precision::HALF_BYTES;
        }
        for (index, shape) in weight_shapes::find(&recording) {
            recording.run.tensors[index].shape = shape;
        }
        recording
    }
}

fn gradients(recording: &Recording) -> Vec<Tensor> {
    let whole = recording.typical_pass().filter(|pass| pass.is_whole());
    let Some(pass) = whole.or_else(|| recording.last_with_backward()) else { return Vec::new() };
    if pass.steps_in_backward {
        let born = recording.run.made_in(&pass.times());
        born.iter().filter(|tensor| tensor.category == Category::Gradients).copied().collect()
    } else {
        recording.alive_at(Category::Gradients, pass.end()).collect()
    }
}

fn recorded(view: DeviceView, origin: AllocationId) -> Tensor {
    let (allocation, verdict) = (&view.timeline[origin], view.classification[origin]);
    let category = verdict.category();
    let shape = match category {
        Category::Inputs | Category::Activations | Category::BackwardTemporaries | Category::KvCache => {
            Shape::Batch
        }
        // cuDNN's scratch, where cuBLAS keeps its own for good.
        Category::Workspace if !allocation.survives() => Shape::Batch,
        _ => Shape::Fixed,
    };
    let (born, died, bytes) = (time(allocation.born), time(allocation.died), allocation.size_bytes);
    Tensor { born, died, bytes, doubt: 0.0, shape, category, label: verdict.label, origin }
}

/// The request of the OOM that ended the run. One that the program caught and trained on after is left out.
fn failed_request(view: DeviceView) -> Option<Tensor> {
    let oom = *view.ooms.last()?;
    let (moment, phases) = (Moment::after(oom), &view.classification.phases);
    if phases.of(Phase::Backward).any(|span| span.start >= moment) {
        return None;
    }
    let (category, shape) = match phases.at(moment).map(|span| span.phase) {
        Some(Phase::Forward) => (Category::Activations, Shape::Batch),
        Some(Phase::Backward) => (Category::BackwardTemporaries, Shape::Batch),
        Some(Phase::Optimizer) => (Category::OptimizerTemporaries, Shape::Fixed),
        _ => (Category::Other, Shape::Fixed),
    };
    let (born, bytes) = (time(moment), view.device.events.get(oom).size_bytes);
    // The replay lists the failed requests after the allocations.
    let origin = AllocationId::new(view.timeline.allocations.len() + view.ooms.len() - 1);
    let (died, label) = (born + INSTANT, category.into());
    Some(Tensor { born, died, bytes, doubt: 0.0, shape, category, label, origin })
}
