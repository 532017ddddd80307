//! A device's tensors, its passes and its weights.

use super::passes::Pass;
use super::sources::{Source, Sources};
use crate::model::{Category, Id, StackId};
use crate::predict::run::{Run, Tensor, Time};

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
    /// Whether the middle steps are left out.
    pub is_abridged: bool,
    pub(super) sources: Sources,
    /// For each recorded allocation.
    pub(super) stacks: Vec<StackId>,
}

impl Recording {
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

    pub fn last_with_backward(&self) -> Option<&Pass> {
        self.passes.iter().rfind(|pass| pass.backward.is_some())
    }

    pub fn trains(&self) -> bool {
        !self.gradients.is_empty()
    }

    pub fn source(&self, tensor: &Tensor) -> &Source {
        self.sources.of(self.stacks.get(tensor.origin.index()).copied().unwrap_or_default())
    }

    pub fn alive_at(&self, category: Category, time: Time) -> impl Iterator<Item = Tensor> {
        self.run.of(category).filter(move |tensor| tensor.is_alive_at(time)).copied()
    }

    /// A tensor of the size of each weight that an optimizer updates. A trace without backward may still
    /// hold the gradients or the optimizer state of earlier steps.
    pub fn trained(&self) -> Vec<Tensor> {
        if self.last_with_backward().is_some() {
            return self.gradients.clone();
        }
        let old_gradients: Vec<_> = self.alive_at(Category::Gradients, 0.0).collect();
        let has_state = self.run.of(Category::OptimizerState).next().is_some();
        if old_gradients.is_empty() && has_state { self.weights.clone() } else { old_gradients }
    }
}
