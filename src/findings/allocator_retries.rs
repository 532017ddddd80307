//! The driver refuses again and again, and each time the allocator empties its cache to go on.

use super::finding::{Finding, Kind, Words};
use super::fragmentation::expandable_advice;
use super::scene::Scene;
use crate::allocator::{MemoryMap, retries};
use crate::model::{Bytes, EventId, Id, Moment, StackId};
use crate::text::counted;

/// A run settles after a retry or two.
const FEWEST_STEPS: usize = 3;

pub fn find(scene: &Scene) -> Option<Finding> {
    let (view, training) = (scene.view, scene.training);
    let stack_of = |event: EventId| view.device.events.stack[event.index()];
    // Without a stack, a retry looks like `empty_cache()`.
    let events: Vec<_> = retries(view.trace()).filter(|&event| stack_of(event) != StackId::EMPTY).collect();
    let moments: Vec<_> = events.iter().map(|&event| Moment::after(event)).collect();
    let mut steps: Vec<_> = moments.iter().filter_map(|&moment| training.step_number(moment)).collect();
    steps.dedup();
    let (&event, &moment) = events.last().zip(moments.last()).filter(|_| steps.len() >= FEWEST_STEPS)?;
    let reserved = view.timeline.reserved.peak().bytes;
    let has_expandable = MemoryMap::at(view.timeline, moment).has_expandable_segments();
    let words = Words {
        title: format!(
            "The allocator emptied its cache {} in {} to find room.",
            counted(events.len(), "time"),
            counted(training.steps().len(), "step")
        ),
        evidence: format!(
            "It had reserved up to {}, and could get no more. Each retry waits for the GPU and returns segments to \
             the driver, which slows the step. The run is close to an OOM.",
            Bytes(reserved)
        ),
        fix: if has_expandable {
            "Lower the peak, so that the cache has room.".into()
        } else {
            expandable_advice(view)
        },
    };
    Some(Finding {
        bytes: reserved.saturating_sub(view.timeline.peak().bytes),
        moment,
        line: view.analysis.code.site(stack_of(event)),
        figures: vec![("retries", events.len() as u64)],
        ..scene.finding(Kind::AllocatorRetries, &[], words)
    })
}
