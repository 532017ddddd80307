//! Looks into the program's own code between phases for a forward, an update or a `zero_grad` that
//! no frame names: hand-written models and optimizers, and traces without stacks.

use foldhash::HashSet;

use crate::model::{AllocationId, Category, Moment, Phase, PhaseSpan, Phases, is_most};
use crate::timeline::{Allocation, Timeline};
use crate::training::evidence::{Evidence, LARGEST_SCALAR_BYTES, PASSES_EXAMINED};

/// Samples and their labels.
const BATCH_BLOCKS: usize = 2;
/// Loading a batch and logging a loss take fewer allocations than this.
const MOST_USER_ALLOCATIONS: usize = 16;

pub fn fill(evidence: &Evidence, phases: &Phases) -> Phases {
    let timeline = evidence.trace.timeline;
    let phases = with_unnamed_forwards(timeline, phases);
    let names_optimizer = phases.has(Phase::Optimizer);
    let gaps = Gaps {
        evidence,
        timeline,
        parameter_sizes: parameter_sizes(timeline, &phases),
        phases: &phases,
        names_optimizer,
    };
    let mut starts = Vec::new();
    let (mut is_after_backward, mut awaits_named_update) = (false, false);
    for &span in &phases.spans {
        starts.push((span.start, span.phase));
        match span.phase {
            Phase::Forward | Phase::Setup => is_after_backward = false,
            Phase::Backward => {
                (is_after_backward, awaits_named_update) = (true, names_optimizer);
                if evidence.telling_free.is_none() {
                    starts.extend(gaps.trailing_zero_grad(span));
                }
            }
            Phase::Optimizer => awaits_named_update = false,
            Phase::User if awaits_named_update => {}
            Phase::User if is_after_backward || span.start == Moment::START => starts
                .extend(gaps.updates(PhaseSpan { end: span.end.min(evidence.end).max(span.start), ..span })),
            _ => {}
        }
    }
    let phases = Phases::from_starts(starts, timeline.end);
    if evidence.has_named_phases() { phases } else { with_lone_forwards(timeline, &phases) }
}

/// Without stacks, a long row of allocations that no backward follows is still a forward: validation,
/// or the step that ran out of memory.
fn with_lone_forwards(timeline: &Timeline, phases: &Phases) -> Phases {
    let starts = phases.spans.iter().flat_map(|span| {
        let mut born = timeline.born_between(span.start, span.end);
        let is_forward = span.phase == Phase::User && born.clone().nth(MOST_USER_ALLOCATIONS).is_some();
        let forward = born
            .nth(BATCH_BLOCKS)
            .filter(|_| is_forward)
            .map(|id| (timeline[id].born.previous(), Phase::Forward));
        std::iter::once((span.start, span.phase)).chain(forward)
    });
    Phases::from_starts(starts, timeline.end)
}

/// Code whose results backward frees is forward, whatever it is called.
fn with_unnamed_forwards(timeline: &Timeline, phases: &Phases) -> Phases {
    let mut starts: Vec<_> = phases.spans.iter().map(|span| (span.start, span.phase)).collect();
    for (index, backward) in phases.spans.iter().enumerate().filter(|(_, span)| span.phase == Phase::Backward)
    {
        let is_saved = |&id: &AllocationId| {
            timeline[id].released > backward.start && timeline[id].released <= backward.end
        };
        let saved = |span: &PhaseSpan| timeline.born_between(span.start, span.end).filter(is_saved);
        let mut earlier =
            phases.spans[..index].iter().rev().skip_while(|span| span.phase == Phase::ZeroGrad).peekable();
        let named = earlier.next_if(|span| span.phase == Phase::Forward);
        // A batch that is moved inside the call to the model is freed by backward too, but is a few blocks.
        if let Some(user) = earlier.next_if(|span| span.phase == Phase::User)
            && saved(user).count() > named.map_or(0, |span| saved(span).count())
            && let Some(first) = saved(user).next()
        {
            starts.push((timeline[first].born.previous(), Phase::Forward));
        }
    }
    starts.sort_by_key(|&(start, _)| start);
    Phases::from_starts(starts, timeline.end)
}

/// The sizes of what backward leaves behind, and of what it allocates while a long-lived block has that size.
fn parameter_sizes(timeline: &Timeline, phases: &Phases) -> HashSet<u64> {
    let first_forward = phases.of(Phase::Forward).next().map_or(Moment::START, |span| span.start);
    let last_backward = phases.of(Phase::Backward).next_back().map_or(timeline.end, |span| span.end);
    let lasting =
        timeline.alive_at(last_backward).into_iter().filter(|&id| timeline[id].born <= first_forward);
    let lasting: HashSet<_> = lasting.map(|id| timeline[id].size_bytes).collect();
    let mut sizes = HashSet::default();
    for backward in phases.of(Phase::Backward).take(PASSES_EXAMINED) {
        let computed = timeline.born_between(backward.start, backward.end).map(|id| &timeline[id]);
        let alike =
            computed.filter(|block| block.released > backward.end || lasting.contains(&block.size_bytes));
        sizes.extend(alike.map(|block| block.size_bytes));
    }
    sizes
}

struct Gaps<'a> {
    evidence: &'a Evidence<'a>,
    timeline: &'a Timeline,
    phases: &'a Phases,
    parameter_sizes: HashSet<u64>,
    names_optimizer: bool,
}

impl Gaps<'_> {
    /// An update allocates blocks of the parameters' sizes, and `zero_grad` frees those that backward made.
    fn updates(&self, gap: PhaseSpan) -> Vec<(Moment, Phase)> {
        // A program whose optimizer has a name does something else here, such as a step of meta-learning.
        let step_end = if self.names_optimizer { None } else { self.end_of_optimizer_step(gap) };
        let step = step_end.map(|end| [(gap.start, Phase::Optimizer), (end, Phase::User)]);
        let changes = self.parameter_sized_changes(step_end.unwrap_or(gap.start), gap.end);
        let freed: Vec<_> = changes.filter(|&change| self.frees_gradient(change)).collect();
        step.into_iter().flatten().chain(self.zero_grad(&freed)).collect()
    }

    /// None if the gap holds no step, or no backward came before it.
    fn end_of_optimizer_step(&self, gap: PhaseSpan) -> Option<Moment> {
        let is_scratch = |&(moment, id): &(Moment, AllocationId)| {
            let block = &self.timeline[id];
            block.born > gap.start || (block.died == moment && !self.is_gradient(id))
        };
        let limit = self.before_batch(gap).min(self.after_zero_grad(gap).unwrap_or(gap.end));
        let scratch: Vec<_> = self.parameter_sized_changes(gap.start, limit).filter(is_scratch).collect();
        let &(last, _) = scratch.last()?;
        (gap.start != Moment::START && self.covers_model(scratch.iter().map(|&(_, id)| id))).then_some(last)
    }

    /// Where the gradients have been freed in one go. No step comes after that, whatever the batch's size.
    fn after_zero_grad(&self, gap: PhaseSpan) -> Option<Moment> {
        let changes: Vec<_> = self.parameter_sized_changes(gap.start, gap.end).collect();
        let mut frees = changes.split(|&change| !self.frees_gradient(change));
        let whole =
            frees.find(|frees| frees.len() > 1 && self.covers_model(frees.iter().map(|&(_, id)| id)))?;
        whole.last().map(|&(moment, _)| moment)
    }

    /// The moment before the next batch is made: the first tensor that stays and is unlike any parameter.
    fn before_batch(&self, gap: PhaseSpan) -> Moment {
        let mut born = self.timeline.born_between(gap.start, gap.end).map(|id| &self.timeline[id]);
        let is_batch = |block: &&Allocation| {
            block.released > gap.end
                && block.size_bytes > LARGEST_SCALAR_BYTES
                && !self.parameter_sizes.contains(&block.size_bytes)
                && self.evidence.stated(block) != Some(Category::OptimizerState)
        };
        born.find(is_batch).map_or(gap.end, |block| block.born.previous())
    }

    /// Where frees have no stack of their own, those of `zero_grad` seem to be the last of backward.
    fn trailing_zero_grad(&self, backward: PhaseSpan) -> Vec<(Moment, Phase)> {
        let last_birth = self.timeline.born_between(backward.start, backward.end).next_back();
        let tail = last_birth.map_or(backward.end, |id| self.timeline[id].born);
        let freed = self.parameter_sized_changes(tail, backward.end).filter(|&(_, id)| self.is_gradient(id));
        self.zero_grad(&freed.collect::<Vec<_>>())
    }

    /// The span of these frees of gradients, if they are the whole model's.
    fn zero_grad(&self, frees: &[(Moment, AllocationId)]) -> Vec<(Moment, Phase)> {
        match frees {
            [(_, first), .., (last, _)] if self.covers_model(frees.iter().map(|&(_, id)| id)) => {
                vec![(self.timeline[*first].released.previous(), Phase::ZeroGrad), (*last, Phase::User)]
            }
            _ => Vec::new(),
        }
    }

    fn parameter_sized_changes(
        &self,
        start: Moment,
        end: Moment,
    ) -> impl Iterator<Item = (Moment, AllocationId)> {
        let changes = self.timeline.changes_between(start, end);
        changes.filter(|&(_, id)| self.parameter_sizes.contains(&self.timeline[id].size_bytes))
    }

    fn frees_gradient(&self, (moment, id): (Moment, AllocationId)) -> bool {
        self.timeline[id].died == moment && self.is_gradient(id)
    }

    /// A block that is older than the trace may be one.
    fn is_gradient(&self, id: AllocationId) -> bool {
        self.phases.at(self.timeline[id].born).is_none_or(|span| span.phase == Phase::Backward)
    }

    /// A batch can have the size of one parameter by chance, but not of most.
    fn covers_model(&self, ids: impl Iterator<Item = AllocationId>) -> bool {
        let sizes: HashSet<_> = ids.map(|id| self.timeline[id].size_bytes).collect();
        is_most(sizes.len(), self.parameter_sizes.len())
    }
}
