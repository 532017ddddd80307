//! The program lets go of what the findings call waste.

use foldhash::HashMap;

use super::Effect;
use crate::analysis::DeviceView;
use crate::findings::{self, Finding, Kind, Severity};
use crate::model::{AllocationId, Id};
use crate::predict::recording::Recording;
use crate::predict::schedule::{INSTANT, Schedule, time};
use crate::text::listed;
use crate::training::Maker;

/// Those whose fix this change stands for.
pub fn findings<'a>(view: DeviceView<'a>) -> impl Iterator<Item = &'a Finding> + Clone {
    findings::of(view)
        .iter()
        .filter(|finding| finding.severity != Severity::Note && fix_of(finding.kind).is_some())
}

pub fn has(view: DeviceView, kind: Kind) -> bool {
    findings(view).any(|finding| finding.kind == kind)
}

/// Such as `fixing the leak`.
pub fn summary(view: DeviceView) -> String {
    let mut fixes: Vec<_> = findings(view).filter_map(|finding| fix_of(finding.kind)).collect();
    fixes.sort_unstable();
    fixes.dedup();
    listed(&fixes)
}

fn fix_of(kind: Kind) -> Option<&'static str> {
    Some(match kind {
        Kind::Leak => "fixing the leak",
        Kind::Garbage => "freeing the garbage",
        Kind::HeldOver => "dropping what is held over",
        Kind::StaleGradients => "freeing gradients early",
        Kind::PendingFrees => "avoiding pending frees",
        Kind::IdleCache => "sharing the idle cache",
        _ => return None,
    })
}

/// A finding has the blocks of one moment. Their statements' other blocks are as wasted.
pub fn free(view: DeviceView, recording: &Recording, schedule: &mut Schedule) -> Effect {
    let (timeline, training) = (view.timeline, view.training);
    if findings(view).next().is_none() {
        return Effect::already("No finding shows memory that the program could simply let go of.");
    }
    // A size alone does not tell one statement's blocks from a weight.
    let maker = |id: AllocationId| match Maker::of(&timeline[id]) {
        maker @ Maker::Size(_) => (maker, Some(training.category(id))),
        maker => (maker, None),
    };
    let mut wasted = HashMap::default();
    for finding in findings(view).filter(|finding| finding.kind != Kind::PendingFrees) {
        // A tensor that swells is at most its own growth once the rest is kept elsewhere.
        let most_bytes = if finding.is_swelling() { finding.bytes } else { u64::MAX };
        wasted.extend(finding.blocks.iter().map(|&id| (maker(id), most_bytes)));
    }
    let swelling = findings(view).filter(|finding| finding.is_swelling()).map(|leak| leak.bytes).max();
    let has_pending = has(view, Kind::PendingFrees);
    for tensor in &mut schedule.tensors {
        let Some(block) = timeline.allocations.get(tensor.origin.index()) else {
            // The request that failed is the next of them.
            tensor.bytes = tensor.bytes.min(swelling.unwrap_or(u64::MAX));
            continue;
        };
        if has_pending && time(block.born) == tensor.born {
            tensor.died = tensor.died.min(time(block.released) + 1.0);
        }
        let is_as_recorded = training.category(tensor.origin) == tensor.category;
        if let Some(&most_bytes) = wasted.get(&maker(tensor.origin)).filter(|_| is_as_recorded) {
            let next = recording.passes.partition_point(|pass| pass.forward.start < time(block.born));
            let next_forward = recording.passes.get(next).map_or(tensor.died, |pass| pass.forward.start);
            // It lasts up to the next forward. One that was moved to before that is gone.
            let is_moved = tensor.born < time(block.born);
            tensor.died = if is_moved { tensor.born } else { tensor.died.min(next_forward + INSTANT) };
            tensor.bytes = tensor.bytes.min(most_bytes);
        }
    }
    schedule.tidy();
    Effect::applied(format!("This stands for {}.", summary(view)))
}
