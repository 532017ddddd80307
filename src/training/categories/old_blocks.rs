//! Classifies blocks older than the trace by their stack, if they kept one, or by how they die.
//! Those that this leaves unknown are the residents, which only their sizes can tell apart.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::Draft;
use super::reason::Reason;
use crate::model::{AllocationId, Category, Phase};
use crate::stacks::Purpose;

pub(super) fn classify(draft: &mut Draft) {
    let mut freed = Vec::new();
    for id in draft.old() {
        if let Some(reason) = by_birth(draft, id) {
            draft.set(id, reason);
        } else if draft.release_phase(id).is_some() {
            draft.set(id, by_death(draft, id));
            freed.push(id);
        }
    }
    adopt_twins(draft, &freed);
    adopt_living_twins(draft, &freed);
}

fn by_birth(draft: &Draft, id: AllocationId) -> Option<Reason> {
    let birth = draft.evidence.birth(&draft.timeline[id]);
    let dies_in = draft.release_phase(id);
    let by_phase = birth.phase.map(|phase| match phase {
        Phase::Setup => Reason::BuiltInSetup,
        Phase::Forward => Reason::InForward,
        Phase::Backward if dies_in == Some(Phase::Backward) => Reason::WithinBackward,
        Phase::Backward => Reason::OutlivesBackward,
        Phase::Optimizer => Reason::OutlivesOptimizer,
        Phase::User | Phase::ZeroGrad if draft.phases.has(Phase::Forward) => Reason::BeforeForward,
        Phase::User | Phase::ZeroGrad => Reason::UserScratch,
    });
    birth.holds.map(Reason::Named).or(by_phase)
}

/// A free's stack says where a block died, which only hints at what it was.
fn by_death(draft: &Draft, id: AllocationId) -> Reason {
    let death = draft.evidence.death(&draft.timeline[id]);
    match (death.holds, draft.release_phase(id)) {
        (Some(Purpose::CacheCode), _) => Reason::ReplacedInCache,
        (_, Some(Phase::ZeroGrad)) => Reason::FreedByZeroGrad,
        (_, Some(Phase::Forward | Phase::Backward)) => Reason::FreedByModel,
        _ => Reason::Unknown,
    }
}

/// Steps repeat, so a later one frees a block of the same size from the same line. Counting such
/// frees from the end of their span pairs them, also where the trace begins inside a span. For example, if
/// backward's last free but one of 8 MiB is an activation in step 2, it was one in the cut-off step 1 too.
fn adopt_twins(draft: &mut Draft, freed: &[AllocationId]) {
    if freed.is_empty() {
        return;
    }
    let (timeline, phases) = (draft.timeline, draft.phases);
    let sizes: HashSet<u64> = freed.iter().map(|&id| draft.size(id)).collect();
    let has_twin_size = |&id: &AllocationId| !draft.lasts(id) && sizes.contains(&timeline[id].size_bytes);
    let mut ids: Vec<_> = timeline.ids().filter(has_twin_size).collect();
    ids.sort_by_key(|&id| Reverse(timeline[id].released));

    let mut twins = HashMap::default();
    let span_of = |id: AllocationId| phases.at(timeline[id].released);
    for same_span in ids.chunk_by(|&a, &b| span_of(a) == span_of(b)) {
        let phase = span_of(same_span[0]).map(|span| span.phase);
        let mut seen: HashMap<_, usize> = HashMap::default();
        for &id in same_span {
            let kind = (phase, timeline[id].size_bytes, draft.evidence.trace.free_stack(&timeline[id]));
            let place = (kind, *seen.entry(kind).and_modify(|count| *count += 1).or_default());
            if !timeline[id].is_older_than_trace() {
                twins.insert(place, draft.category(id));
            } else if let Some(&category) = twins.get(&place).filter(|_| is_guess(draft.reason(id))) {
                // An optimizer that replaces its state may replace parameters too: sizes settle that.
                let reason = if category == Category::OptimizerState && phase == Some(Phase::Optimizer) {
                    Reason::Unknown
                } else {
                    Reason::Twin(category)
                };
                draft.set(id, reason);
            }
        }
    }
}

/// The twins of a batch, and of what the loop keeps of a forward, may still be alive at the dump.
fn adopt_living_twins(draft: &mut Draft, freed: &[AllocationId]) {
    let mut categories = HashMap::default();
    for category in [Category::Activations, Category::Inputs] {
        categories.extend(draft.survivors(category).into_iter().map(|id| (draft.size(id), category)));
    }
    for &id in freed {
        if draft.reason(id) == Reason::Unknown
            && draft.release_phase(id) == Some(Phase::User)
            && let Some(&category) = categories.get(&draft.size(id))
        {
            draft.set(id, Reason::Twin(category));
        }
    }
}

fn is_guess(reason: Reason) -> bool {
    matches!(reason, Reason::Unknown | Reason::FreedByModel)
}
