//! What every prediction for a device starts from: its tensors, its passes and its weights.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::passes::{self, Pass};
use super::run::{INSTANT, Run, Shape, Tensor, Time, time};
use super::sources::{Source, Sources};
use super::{abridge, precision, weight_shapes};
use crate::analysis::DeviceView;
use crate::model::{AllocationId, Category, Id, Moment, Phase, StackId};

#[derive(Debug)]
pub struct Recording {
    pub run: Run,
    pub passes: Vec<Pass>,
    /// The parameters and buffers.
    pub weights: Vec<Tensor>,
    /// One gradient for each trained parameter.
    pub gradients: Vec<Tensor>,
    pub uses_autocast: bool,
    /// 2 where the model itself is in 16 bits, else 4.
    pub element_bytes: u64,
    /// Whether the trace ends in an OOM, so that the rest of the step is unknown.
    pub is_cut_short: bool,
    sources: Sources,
    stacks: Vec<StackId>,
}

impl Recording {
    pub fn of(view: DeviceView) -> Arc<Self> {
        view.memo.get("whole", || Self::new(view, &[]))
    }

    /// Without the middle steps of a long trace.
    pub fn abridged(view: DeviceView) -> Arc<Self> {
        match &abridge::skipped(view)[..] {
            [] => Self::of(view),
            skipped => view.memo.get("abridged", || Self::new(view, skipped)),
        }
    }

    fn new(view: DeviceView, skipped: &[Range<Time>]) -> Self {
        let timeline = view.timeline;
        let failed = failed_request(view);
        let mut run = Run { tensors: timeline.ids().map(|id| recorded(view, id)).collect() };
        run.add(failed.into_iter().collect());
        let mut recording = Self {
            run,
            passes: passes::find(view),
            weights: Vec::new(),
            gradients: Vec::new(),
            uses_autocast: false,
            element_bytes: 4,
            is_cut_short: failed.is_some(),
            sources: Sources::new(view.analysis),
            stacks: timeline.allocations.iter().map(|allocation| allocation.stack).collect(),
        };
        abridge::leave_out(&mut recording, skipped);
        let start = recording.typical_pass().map_or(time(timeline.end), |pass| pass.forward.start);
        recording.weights = recording.alive_at(Category::Parameters, start).collect();
        recording.gradients = recording.find_gradients();
        recording.uses_autocast = precision::uses_autocast(&recording);
        if !recording.uses_autocast && precision::is_half_already(&recording) {
            recording.element_bytes = 2;
        }
        for (index, shape) in weight_shapes::find(&recording) {
            recording.run.tensors[index].shape = shape;
        }
        recording
    }

    /// The last pass that has a backward and was not cut short, else the last of all.
    pub fn typical_pass(&self) -> Option<&Pass> {
        let finished = self.passes.iter().rev().skip(self.is_cut_short.into());
        finished.chain(self.passes.last()).find(|pass| pass.is_whole()).or(self.passes.last())
    }

    /// The end of a first pass whose forward began before the trace, if a whole one follows.
    pub fn partial_pass_end(&self) -> Option<Time> {
        let (first, later) = self.passes.split_first()?;
        let mut old = self.run.tensors.iter().take_while(|tensor| tensor.born == 0.0);
        let is_partial = first.forward.is_empty() || old.any(|tensor| first.saves(tensor));
        (is_partial && later.iter().any(Pass::is_whole)).then(|| first.end())
    }

    pub fn has_backward(&self) -> bool {
        self.passes.iter().any(|pass| pass.backward.is_some())
    }

    pub fn source(&self, tensor: &Tensor) -> &Source {
        self.sources.of(self.stacks.get(tensor.origin.index()).copied().unwrap_or_default())
    }

    pub fn alive_at(&self, category: Category, time: Time) -> impl Iterator<Item = Tensor> {
        self.run.of(category).filter(move |tensor| tensor.is_alive_at(time)).copied()
    }

    /// How many weights have each size.
    pub fn weight_counts(&self) -> HashMap<u64, usize> {
        count_sizes(&self.weights)
    }

    fn find_gradients(&self) -> Vec<Tensor> {
        let last_backward = || self.passes.iter().rfind(|pass| pass.backward.is_some());
        let Some(pass) = self.typical_pass().filter(|pass| pass.is_whole()).or_else(last_backward) else {
            return Vec::new();
        };
        if !pass.steps_in_backward {
            return self.alive_at(Category::Gradients, pass.end()).collect();
        }
        let born = &self.run.tensors[self.run.born_in(&(pass.forward.start..pass.end()))];
        born.iter().filter(|tensor| tensor.category == Category::Gradients).copied().collect()
    }
}

pub fn total_bytes<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> u64 {
    tensors.into_iter().fold(0, |total, tensor| total.saturating_add(tensor.bytes))
}

pub fn count_sizes<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> HashMap<u64, usize> {
    let mut counts = HashMap::default();
    tensors.into_iter().for_each(|tensor| *counts.entry(tensor.bytes).or_default() += 1);
    counts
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
    Some(Tensor {
        born,
        died: born + INSTANT,
        bytes,
        doubt: 0.0,
        shape,
        category,
        label: category.into(),
        origin,
    })
}
