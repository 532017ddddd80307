//! Much reserved memory is free, yet lies in segments that a few blocks keep from being returned or joined.

use super::finding::{Finding, Kind, Words};
use super::scene::Scene;
use crate::allocator::{MappedSegment, MemoryMap, Usage};
use crate::analysis::DeviceView;
use crate::model::{AllocationId, Bytes, MIB, Moment, Percent, SizeClass, reaches};
use crate::stacks::advice;
use crate::text::counted;

/// Sound programs leave up to about a tenth of what they reserve in gaps.
const LEAST_SHARE: f64 = 0.2;
/// A lone state is mostly taken between steps, when the gaps are those that the next step fills.
const LEAST_SHARE_OF_A_STATE: f64 = 0.4;
/// Below this, the gaps are those that a dozen shared segments of 20 MiB leave in any program.
const LEAST_BYTES: u64 = 256 * MIB;
/// Blocks pin a segment if they fill no more of it than this.
const PINNED_SHARE: f64 = 0.25;
/// A later moment with this share of the peak is as good as the peak.
const NEAR_PEAK_SHARE: f64 = 0.95;

pub fn find(scene: &Scene) -> Option<Finding> {
    let timeline = scene.view.timeline;
    let moment = worst_peak(scene);
    let map = MemoryMap::at(timeline, moment);
    let usage = map.usage();
    let trapped_bytes = usage.trapped_bytes();
    let least_share = if timeline.has_history() { LEAST_SHARE } else { LEAST_SHARE_OF_A_STATE };
    // An expandable segment gives its free pages back to the driver when memory runs short.
    if map.has_expandable_segments()
        || trapped_bytes < LEAST_BYTES
        || !reaches(trapped_bytes, least_share, usage.reserved_bytes)
    {
        return None;
    }
    let pinned: Vec<_> = map.segments.iter().filter(|segment| is_pinned(segment)).collect();
    let pins: Vec<AllocationId> =
        pinned.iter().flat_map(|segment| &segment.blocks).map(|block| block.id).collect();
    let pinned_bytes = Usage::of(pinned.iter().copied()).reserved_bytes;
    let evidence = evidence(scene, usage, pinned_bytes, &pins);
    let title =
        format!("Fragmentation leaves {} reserved but unusable at {}.", Bytes(trapped_bytes), scene.name());
    let words = Words { title, evidence, fix: fix(scene) };
    Some(Finding {
        bytes: trapped_bytes,
        moment,
        figures: vec![
            ("reserved_bytes", usage.reserved_bytes),
            ("largest_free_block_bytes", usage.largest_free_bytes),
            ("empty_cache_bytes", usage.empty_segment_bytes),
            ("pinned_segment_bytes", pinned_bytes),
        ],
        ..scene.finding(Kind::Fragmentation, &pins, words)
    })
}

fn evidence(scene: &Scene, usage: Usage, pinned_bytes: u64, pins: &[AllocationId]) -> String {
    let share = Percent { part: usage.trapped_bytes(), whole: usage.reserved_bytes };
    let mut evidence = format!(
        "Of {} reserved, {share} lies in gaps between live blocks, and no free block is larger than {}.",
        Bytes(usage.reserved_bytes),
        Bytes(usage.largest_free_bytes)
    );
    if !pins.is_empty() {
        let (blocks, size) = (counted(pins.len(), "block"), Bytes(scene.size(pins)));
        evidence += &format!(" {} of segments is pinned by {blocks} of {size} in all.", Bytes(pinned_bytes));
    }
    evidence += &match usage.empty_segment_bytes {
        0 => " empty_cache() would return nothing.".to_owned(),
        bytes => format!(" empty_cache() would return {} besides, and none of the gaps.", Bytes(bytes)),
    };
    evidence
}

/// Steps with equal peaks may go on reserving more, and the peak's own moment is the first of them.
fn worst_peak(scene: &Scene) -> Moment {
    let timeline = scene.view.timeline;
    let most_reserved = timeline.reserved.peak_in(scene.moment..=timeline.end);
    let later = timeline.requested.peak_in(most_reserved.moment..=timeline.end);
    let is_worse = reaches(later.bytes, NEAR_PEAK_SHARE, scene.bytes)
        && timeline.reserved.at(later.moment) > timeline.reserved.at(scene.moment);
    if is_worse && !scene.ends_in_oom { later.moment } else { scene.moment }
}

fn is_pinned(segment: &MappedSegment) -> bool {
    let free_bytes = Usage::of([segment]).free_bytes;
    segment.class == SizeClass::Large
        && !segment.blocks.is_empty()
        && reaches(free_bytes, 1.0 - PINNED_SHARE, segment.size_bytes)
}

pub fn expandable_advice(view: DeviceView) -> String {
    advice::expandable_segments(&view.analysis.snapshot, &view.analysis.code)
}

fn fix(scene: &Scene) -> String {
    // After an OOM, what was reserved is not what the program needed, and there is nothing to compare with.
    let replay = if scene.ends_in_oom { None } else { scene.view.close_replay() };
    let advice = expandable_advice(scene.view);
    match replay.and_then(|replay| replay.with_expandable_segments(None)) {
        Some(outcome) => format!(
            "{advice} A replay of this trace with that setting reserves {} in place of {}.",
            Bytes(outcome.peak_reserved_bytes),
            Bytes(scene.view.timeline.reserved.peak().bytes)
        ),
        None => advice,
    }
}
