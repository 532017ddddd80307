//! Reserved memory is free, but only for a stream or a private pool that has no use for it.

use std::collections::{BTreeMap, BTreeSet};

use super::finding::{Case, Finding, Kind, Severity, Words};
use super::scene::Scene;
use crate::allocator::{MappedSegment, MemoryMap, Usage};
use crate::model::{AllocationId, Bytes, MIB, Moment, PoolId, reaches};
use crate::stacks::Mark;
use crate::stacks::advice::SLEEPER;

pub const POOLS: Case = Case {
    verdict: "private_pools",
    cause: "Each CUDA graph or MemPool keeps the most that it ever needed, and nothing else can use that.",
    fix: "Let them share one pool: pass `pool=torch.cuda.graph_pool_handle()`, the same for each, to \
          `torch.cuda.graph`, and capture the largest first. Or reuse one `MemPool`.",
};
pub const STREAM: Case = Case {
    verdict: "stream",
    cause: "Each stream has a cache of its own. PyTorch takes back its empty segments only after the driver has \
            refused a request.",
    fix: "Do that work on the default stream, or call `torch.cuda.empty_cache()` once after it.",
};
pub const MAY_SLEEP: &str = "may_sleep";
/// Of what is reserved.
const LEAST_SHARE: f64 = 0.1;
/// Below this, it is the few segments that any stream or graph has.
const LEAST_BYTES: u64 = 256 * MIB;
/// A stream that allocated nothing in this many last steps is idle.
const QUIET_STEPS: usize = 2;

pub fn find(scene: &Scene) -> Vec<Finding> {
    let timeline = scene.view.timeline;
    let last_step = scene.training.steps().last().map(|&step| timeline.peak_of(step).moment);
    let moment = last_step.filter(|_| !scene.ends_in_oom).unwrap_or(scene.moment);
    let map = MemoryMap::at(timeline, moment);
    let reserved_bytes = map.usage().reserved_bytes;
    let counts = |bytes: u64| bytes >= LEAST_BYTES && reaches(bytes, LEAST_SHARE, reserved_bytes);
    let finding = |case: Case, bytes, place: String| {
        let title = format!("{} of the {} reserved lies idle {place}.", Bytes(bytes), Bytes(reserved_bytes));
        let words = Words { title, evidence: case.cause.to_owned(), fix: case.fix.to_owned() };
        Finding { bytes, moment, verdict: Some(case.verdict), ..scene.finding(Kind::IdleCache, &[], words) }
    };
    let mut pools: BTreeMap<PoolId, u64> = BTreeMap::new();
    for segment in map.segments.iter().filter(|segment| segment.pool.is_private()) {
        *pools.entry(segment.pool).or_default() += Usage::of([segment]).held_bytes;
    }
    // One graph needs what it holds. Only what sharing would save is idle for no reason.
    let (held, largest) = (pools.values().sum::<u64>(), pools.values().copied().max().unwrap_or(0));
    let in_pools =
        counts(held - largest).then(|| finding(POOLS, held, format!("in {} private pools", pools.len())));
    let on_streams = quiet_stream_bytes(scene, &map).filter(|&bytes| counts(bytes));
    let on_streams =
        on_streams.map(|bytes| finding(STREAM, bytes, "on a stream that is no longer used".into()));
    [in_pools, on_streams, sleeping(scene)].into_iter().flatten().collect()
}

pub fn free_bytes_on(map: &MemoryMap, is_idle: impl Fn(u64) -> bool) -> u64 {
    Usage::of(map.segments.iter().filter(|segment| is_idle(segment.stream))).free_bytes
}

fn quiet_stream_bytes(scene: &Scene, map: &MemoryMap) -> Option<u64> {
    let (view, steps) = (scene.view, scene.training.steps());
    let is_ordinary = |segment: &&MappedSegment| !segment.pool.is_private();
    let streams: BTreeSet<_> =
        map.segments.iter().filter(is_ordinary).map(|segment| segment.stream).collect();
    let since = steps[steps.len().checked_sub(QUIET_STEPS).filter(|_| streams.len() > 1)?].start;
    let busy: BTreeSet<_> =
        view.timeline.born_between(since, Moment::NEVER).map(|id| view.stream(id)).collect();
    // After a capture, the default stream's work leaves no events.
    Some(free_bytes_on(map, |stream| stream != 0 && !busy.contains(&stream)))
}

/// Those of the blocks that vLLM can unmap while PyTorch still counts them. It puts them in pools for that alone.
pub fn may_sleep(scene: &Scene, blocks: &[AllocationId]) -> Vec<AllocationId> {
    let is_in_pool =
        |&id: &AllocationId| scene.has(id, Mark::SleepsInPool) && scene.view.pool(id).is_private();
    blocks.iter().copied().filter(is_in_pool).collect()
}

fn sleeping(scene: &Scene) -> Option<Finding> {
    let blocks = may_sleep(scene, &scene.alive);
    let (bytes, awake) = (scene.size(&blocks), scene.bytes - scene.size(&blocks));
    let words = Words {
        title: format!(
            "Without {SLEEPER}'s pools, which may be asleep, {} is in use at {}.",
            Bytes(awake),
            scene.name()
        ),
        evidence: format!(
            "In sleep mode {SLEEPER} unmaps its weights and its cache, {} here. PyTorch goes on counting them, and the \
             file does not show when they were mapped.",
            Bytes(bytes)
        ),
        fix: "Check the figure with `torch.cuda.mem_get_info()`, which asks the driver.".to_owned(),
    };
    (scene.matters(bytes, LEAST_SHARE) && scene.training.has_backward()).then(|| Finding {
        severity: Severity::Note,
        verdict: Some(MAY_SLEEP),
        figures: vec![("awake_bytes", awake)],
        ..scene.finding(Kind::IdleCache, &blocks, words)
    })
}
