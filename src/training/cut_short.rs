//! The pass that an OOM cut short, held against the last one that ran to its end.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::{Pass, Scaling, Training};
use crate::model::{AllocationId, Category, FrameId, Id, is_most};
use crate::stacks::Mark;

/// The two passes are of one kind if the failed one holds between these multiples of what the other would.
const LIKE_HOLDINGS: std::ops::RangeInclusive<f64> = 0.6..=1.6;
/// Within its first layers, a forward without a graph holds as much as one with. Only its stack tells them apart.
const FEWEST_PAIRS: usize = 24;

/// How much larger the failed pass's tensors are than those of the last whole pass.
pub struct Growth<'a> {
    pub whole: &'a Pass,
    /// For each size in the whole pass that the failed one got to. Attention scores grow faster than the rest.
    pub by_size: HashMap<u64, f64>,
    /// That of most sizes.
    pub usual: f64,
    /// That of all that was alive at the failure.
    pub overall: f64,
}

impl<'a> Training<'a> {
    /// The one whose forward or backward ended the program.
    pub fn failed_pass(self) -> Option<&'a Pass> {
        let oom = self.fatal_oom()?;
        self.passes().iter().rfind(|pass| pass.forward.start < oom).filter(|pass| oom <= pass.end().next())
    }

    /// Whether the program ended in a forward that builds no graph, as in evaluation or inference.
    pub fn failed_without_graph(self) -> bool {
        let failed = self.failed_pass().zip(self.fatal_oom());
        // A program that has trained has shown what its training looks like.
        let is_unlike = |(pass, oom): (&Pass, _)| {
            pass.backward.is_none() && (self.has_backward() || !self.is_for_training(pass, oom))
        };
        failed.is_some_and(is_unlike) && self.growth_of_failed_pass().is_none()
    }

    /// Whether it ended in a forward of training, before any backward had run.
    pub fn failed_in_first_forward(self) -> bool {
        self.failed_pass().is_some() && !self.has_backward() && !self.failed_without_graph()
    }

    /// Whether what has to fit is a forward without a backward: the one that failed, or all of the run.
    pub fn is_inference(self) -> bool {
        self.failed_without_graph() || !(self.has_backward() || self.failed_in_first_forward())
    }

    pub fn failed_under_checkpointing(self) -> bool {
        let mut tensors = self.failed_pass().into_iter().flat_map(|pass| self.tensors_born(&pass.forward));
        tensors.any(|tensor| self.code.has(tensor.life.stack, Mark::Checkpoints))
    }

    /// None unless the failed pass began as an earlier whole one did.
    pub fn growth_of_failed_pass(self) -> Option<Growth<'a>> {
        let (failed, oom, timeline) = (self.failed_pass()?, self.fatal_oom()?, self.trace.timeline);
        let whole = self.passes()[..failed.id.index()].iter().rfind(|pass| pass.is_whole())?;
        let activations = |pass: &Pass| {
            let tensors = self.tensors_born(&(pass.forward.start..pass.forward.end.min(oom)));
            let growing = tensors.filter(|tensor| tensor.scaling().value() == Some(Scaling::WithBatch));
            growing.filter(|tensor| tensor.is(Category::Activations)).map(|tensor| tensor.id)
        };
        // The nth tensor of a statement in the one pass is its nth in the other.
        let statement = |id: AllocationId| self.code.site(timeline[id].stack);
        let mut waiting: HashMap<Option<FrameId>, VecDeque<AllocationId>> = HashMap::default();
        activations(whole).for_each(|id| waiting.entry(statement(id)).or_default().push_back(id));
        let pair = |id| Some((&timeline[waiting.get_mut(&statement(id))?.pop_front()?], &timeline[id]));
        let pairs: Vec<_> = activations(failed).filter_map(pair).collect();
        let &(last_before, last) =
            pairs.last().filter(|_| is_most(pairs.len(), activations(failed).count()))?;
        if pairs.len() < FEWEST_PAIRS && last_before.stack != last.stack {
            return None;
        }

        let mut ratios: HashMap<u64, Vec<f64>> = HashMap::default();
        for (before, now) in &pairs {
            let ratio = now.size_bytes as f64 / before.size_bytes.max(1) as f64;
            ratios.entry(before.size_bytes).or_default().push(ratio);
        }
        let usual = median(ratios.values().flatten().copied().collect());
        let sum = |sizes: &mut dyn Iterator<Item = u64>| sizes.sum::<u64>().max(1) as f64;
        let kept = || pairs.iter().filter(|(before, _)| before.died > last_before.born);
        let expected = sum(&mut kept().map(|(_, now)| now.size_bytes));
        let held =
            sum(&mut pairs.iter().filter(|(_, now)| now.died > last.born).map(|(_, now)| now.size_bytes));
        let overall = expected / sum(&mut kept().map(|(before, _)| before.size_bytes));
        let by_size = ratios.into_iter().map(|(size, ratios)| (size, median(ratios))).collect();
        LIKE_HOLDINGS.contains(&(held / expected)).then_some(Growth { whole, by_size, usual, overall })
    }
}

/// Of one value or more.
fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
