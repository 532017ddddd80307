//! Classifies the blocks that the trace allocates, by the phase of their birth and what they outlive.

use foldhash::HashMap;

use super::Draft;
use super::reason::Reason;
use crate::model::{AllocationId, Id, Moment, Phase, PhaseSpan, StackId};
use crate::stacks::Purpose;
use crate::training::Pass;

/// A loop keeps its last batch and perhaps a prefetched one. More than that is piling up.
const MOST_BATCHES_KEPT: usize = 2;
/// A block that outlasts this many allocations in backward is being kept for later. No one operator makes as many.
const PILED_ALLOCATIONS: usize = 12;
/// Backward recomputes if more than this share of its blocks are kept so. Residual connections keep fewer.
const PILED_SHARE: f64 = 0.15;
/// State has at least this many sizes that recur: those of matrices, and those of vectors.
const FEWEST_STATE_SIZES: usize = 2;

pub(super) fn classify(draft: &mut Draft) {
    // Going backwards, each span knows the forward that follows it.
    let mut next_forward = None;
    for &span in draft.phases.spans.iter().rev() {
        if span.phase == Phase::Forward {
            next_forward = Some(span.start);
        }
        let pass = draft.passes.get(draft.passes.partition_point(|pass| pass.end() < span.end));
        let is_derivative = pass.is_some_and(|pass| span.end <= pass.forward.end);
        let place =
            Birthplace { span, next_forward, pass_end: pass.map_or(span.end, Pass::end), is_derivative };
        for id in draft.born_in(span) {
            draft.set(id, place.reason(draft, id));
        }
    }
    set_apart_what_piles_up(draft);
    find_recomputation(draft);
    find_reloaded_state(draft);
    find_copied_gradients(draft);
}

/// A span, and what follows it.
struct Birthplace {
    span: PhaseSpan,
    next_forward: Option<Moment>,
    /// For a span of backward, where all of that backward ends.
    pass_end: Moment,
    /// Whether it lies within a pass's forward, where a backward leaves no gradients.
    is_derivative: bool,
}

impl Birthplace {
    fn reason(&self, draft: &Draft, id: AllocationId) -> Reason {
        let allocation = &draft.timeline[id];
        let birth = draft.evidence.birth(allocation);
        let outlives = |moment| allocation.released > moment;
        let is_kept_by_backward =
            self.span.phase == Phase::Backward && !self.is_derivative && outlives(self.pass_end);
        match birth.holds {
            // FSDP's sharded gradients are the outputs of its reduce-scatter.
            Some(Purpose::Collective) if is_kept_by_backward => return Reason::OutlivesBackward,
            Some(Purpose::FusedLossGradient) if !outlives(self.span.end) => return Reason::InForward,
            Some(purpose) => return Reason::Named(purpose),
            None => {}
        }
        match self.span.phase {
            Phase::Forward if birth.phase == Some(Phase::User) => Reason::InLoss,
            Phase::Forward => Reason::InForward,
            Phase::Backward if is_kept_by_backward => Reason::OutlivesBackward,
            Phase::Backward if draft.evidence.death(allocation).phase == Some(Phase::ZeroGrad) => {
                Reason::FreedByZeroGrad
            }
            Phase::Backward if draft.evidence.death(allocation).holds == Some(Purpose::Collective) => {
                Reason::ReducedAcrossRanks
            }
            Phase::Backward => Reason::WithinBackward,
            Phase::Optimizer if outlives(self.span.end) => Reason::OutlivesOptimizer,
            Phase::Optimizer => Reason::WithinOptimizer,
            Phase::Setup if outlives(self.next_forward.unwrap_or(self.span.end)) => Reason::BuiltInSetup,
            Phase::Setup => Reason::SetupScratch,
            Phase::User | Phase::ZeroGrad if self.next_forward.is_some_and(outlives) => Reason::BeforeForward,
            Phase::User | Phase::ZeroGrad => Reason::UserScratch,
        }
    }
}

/// A leak in the program's own code is alive when forward begins, like a batch, and is none.
fn set_apart_what_piles_up(draft: &mut Draft) {
    let mut survivors: HashMap<(StackId, u64), Vec<AllocationId>> = HashMap::default();
    for id in draft.timeline.alive_at(draft.evidence.end) {
        if matches!(draft.reason(id), Reason::BeforeForward | Reason::UserScratch) {
            survivors.entry((draft.timeline[id].stack, draft.size(id))).or_default().push(id);
        }
    }
    for ids in survivors.into_values() {
        if ids.chunk_by(|&a, &b| draft.share_a_span(a, b)).count() > MOST_BATCHES_KEPT {
            draft.set_all(ids, Reason::KeptEveryStep);
        }
    }
}

/// Checkpointing makes backward pile up blocks as forward does. Ordinary gradients of activations
/// are handed on and freed within a few operators, but for the odd one of a residual connection.
fn find_recomputation(draft: &mut Draft) {
    if draft.evidence.has_named_phases() {
        return;
    }
    let timeline = draft.timeline;
    for span in draft.phases.of(Phase::Backward) {
        let temporaries = draft.born_in(span).filter(|&id| draft.reason(id) == Reason::WithinBackward);
        let is_piled = |&id: &AllocationId| {
            let later = timeline.allocations.get(id.index() + PILED_ALLOCATIONS);
            later.is_some_and(|later| later.born < timeline[id].died)
        };
        let piled: Vec<_> = temporaries.clone().filter(is_piled).collect();
        if piled.len() as f64 > PILED_SHARE * temporaries.count() as f64 {
            draft.set_all(piled, Reason::PiledUpInBackward);
        }
    }
}

/// State that waits on the host comes back between backward and the update, and is there when that ends.
fn find_reloaded_state(draft: &mut Draft) {
    for [before, update] in draft.phases.spans.array_windows() {
        if (before.phase, update.phase) != (Phase::User, Phase::Optimizer) {
            continue;
        }
        let mut reloaded = draft.timeline.survivors(before.start, before.end, update.end);
        let pass = draft.passes[..draft.passes.partition_point(|pass| pass.end() <= before.start)].last();
        let Some(pass) = pass.or(draft.passes.first()).filter(|_| reloaded.len() > MOST_BATCHES_KEPT) else {
            continue;
        };
        // In a later micro-batch, backward frees each gradient once it has added it.
        let computed = draft.sizes(draft.timeline.born_between(pass.forward.end, pass.end()));
        reloaded.retain(|&id| {
            computed.contains(draft.size(id)) && draft.release_phase(id) != Some(Phase::ZeroGrad)
        });
        if draft.sizes(reloaded.iter().copied()).iter().filter(|&(_, count)| count > 1).count()
            >= FEWEST_STATE_SIZES
        {
            draft.set_all(reloaded, Reason::ReloadedForUpdate);
        }
    }
}

/// Master weights get their gradients from the program's own code, between backward and the update.
fn find_copied_gradients(draft: &mut Draft) {
    for [backward, span] in draft.phases.spans.array_windows() {
        if (backward.phase, span.phase) == (Phase::Backward, Phase::User) {
            let is_zeroed =
                |&id: &AllocationId| draft.evidence.death(&draft.timeline[id]).phase == Some(Phase::ZeroGrad);
            let copies: Vec<_> = draft.born_in(*span).filter(is_zeroed).collect();
            draft.set_all(copies, Reason::FreedByZeroGrad);
        }
    }
}
