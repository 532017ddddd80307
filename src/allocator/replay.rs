//! Replays a recording through the model of the allocator: as it was, to learn how far the model can
//! be trusted, and under other settings.

use serde::Serialize;
use utoipa::ToSchema;

use super::caching::Request;
use super::placement::Placement;
use super::policy::Policy;
use super::script::{Command, OldSegment, Outcome, Script};
use super::spans::PoolKey;
use crate::model::{Action, EventId, Id, Moment, PoolId, Settings};
use crate::timeline::Trace;

const CLOSE_ERROR: f64 = 0.02;
const CLOSE_MATCHES: f64 = 0.9;
/// Only versions that prefer the oldest segment list it.
const RECENT_SETTING: &str = "max_round_threshold";

/// How well the model reproduces the recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct Fidelity {
    /// The allocations in the trace.
    pub allocations: usize,
    /// Those that the model puts at their recorded address.
    pub matching_addresses: usize,
    pub recorded_reserved_bytes: u64,
    pub replayed_reserved_bytes: u64,
    #[serde(skip)]
    prefers_oldest_segment: bool,
}

impl Fidelity {
    /// By how much the reserved bytes are off, as a share of the recorded ones.
    pub fn error(self) -> f64 {
        let error_bytes = self.replayed_reserved_bytes.abs_diff(self.recorded_reserved_bytes);
        error_bytes as f64 / self.recorded_reserved_bytes.max(1) as f64
    }

    /// Where it is not, the allocator followed rules that the file does not show, such as those of
    /// `garbage_collection_threshold` or of a pool with `no_split`.
    pub fn is_close(self) -> bool {
        self.error() <= CLOSE_ERROR
            && self.matching_addresses as f64 >= CLOSE_MATCHES * self.allocations as f64
    }
}

/// A device's requests, ready to be replayed. Those of its allocations come first, in their order,
/// then those that ran out of memory.
pub struct Replay<'a> {
    trace: Trace<'a>,
    /// Begins with the blocks that are older than the trace, as if they were allocated then.
    pub script: Script,
    /// When the program emptied the cache, or deleted a private pool.
    pub flushes: Vec<(Moment, Command)>,
    was_refused: bool,
    prefers_oldest_segment: bool,
}

impl<'a> Replay<'a> {
    /// None for a file without segments or without history.
    pub fn of(trace: Trace<'a>) -> Option<Self> {
        if !trace.snapshot.source.has_segments() || !trace.timeline.has_history() {
            return None;
        }
        let (flushes, was_refused) = releases(trace);
        let (drops, dropped_pools): (Vec<_>, _) = dropped_pools(trace).into_iter().unzip();
        let drops = drops.into_iter().zip((0..).map(Command::DropPool));
        let mut flushes: Vec<_> =
            drops.chain(flushes.into_iter().map(|moment| (moment, Command::EmptyCache))).collect();
        flushes.sort_by_key(|&(moment, _)| moment);
        let script = Script {
            requests: requests(trace),
            commands: commands(trace, &flushes),
            old_segments: Vec::new(),
            dropped_pools,
        };
        let prefers_oldest_segment =
            trace.snapshot.settings.listed.iter().any(|(name, _)| name == RECENT_SETTING);
        Some(Self { trace, script, flushes, was_refused, prefers_oldest_segment })
    }

    /// Breaks ties from now on by the rule that reproduced the recording best.
    pub fn following(self, fidelity: Fidelity) -> Self {
        Self { prefers_oldest_segment: fidelity.prefers_oldest_segment, ..self }
    }

    /// The recording's own settings. Older files do not list them, but their segments tell.
    pub fn settings(&self) -> Settings {
        let listed = &self.trace.snapshot.settings;
        let has_expandable = self.trace.timeline.segments.iter().any(|segment| segment.is_expandable);
        Settings { expandable_segments: listed.expandable_segments || has_expandable, ..listed.clone() }
    }

    pub fn policy(&self, settings: &Settings) -> Policy {
        let mut policy = Policy::new(settings, self.trace.device);
        policy.prefers_oldest_segment = self.prefers_oldest_segment;
        policy
    }

    /// One pass under `expandable_segments:True`, within a capacity if one is given. None if the program has it on.
    pub fn with_expandable_segments(&self, capacity_bytes: Option<u64>) -> Option<Outcome> {
        let settings = self.settings();
        let changed = Settings { expandable_segments: true, max_split_bytes: None, ..settings.clone() };
        let mut policy = self.policy(&changed);
        policy.capacity_bytes = capacity_bytes;
        (!settings.expandable_segments).then(|| self.script.run(&policy))
    }

    /// Replays from the recorded starting state, with new segments at their recorded addresses.
    pub fn fidelity(&self) -> Fidelity {
        let timeline = self.trace.timeline;
        let old_count = timeline.alive_at(Moment::START).len();
        let script = Script {
            requests: self.script.requests.clone(),
            commands: self.script.commands[old_count..].to_vec(),
            old_segments: old_segments(self.trace),
            dropped_pools: self.script.dropped_pools.clone(),
        };
        let recorded_reserved_bytes = timeline.reserved.peak().bytes;
        let mut policy = self.policy(&self.settings());
        // No file gives the capacity. But the most that was ever reserved grants all that the driver
        // granted, and refuses all that it refused.
        policy.capacity_bytes = self.was_refused.then_some(recorded_reserved_bytes);
        let allocations = timeline.allocations.len() - old_count;
        let mut under = |prefers_oldest_segment| {
            policy.prefers_oldest_segment = prefers_oldest_segment;
            let (matching_addresses, replayed_reserved_bytes) = self.count_matches(&script, &policy);
            Fidelity {
                allocations,
                matching_addresses,
                recorded_reserved_bytes,
                replayed_reserved_bytes,
                prefers_oldest_segment,
            }
        };
        match under(self.prefers_oldest_segment) {
            exact if exact.matching_addresses == allocations => exact,
            likelier => std::cmp::max_by_key(under(!self.prefers_oldest_segment), likelier, |each| {
                each.matching_addresses
            }),
        }
    }

    /// The addresses that match, and the most that was reserved.
    fn count_matches(&self, script: &Script, policy: &Policy) -> (usize, u64) {
        let Trace { timeline, device, .. } = self.trace;
        let mut matches = 0;
        let outcome = script.watch(policy, |index, grant| {
            if let (Some(recorded), Some(grant)) = (timeline.allocations.get(index as usize), grant) {
                // A new segment is given the recorded address, which proves nothing unless one was new
                // there too.
                let before =
                    recorded.born.previous().event().map(|event| device.events.action[event.index()]);
                let is_as_new = grant.is_in_new_segment == (before == Some(Action::SegmentAlloc));
                matches += usize::from(grant.address == recorded.address && is_as_new);
            }
            true
        });
        (matches, outcome.peak_reserved_bytes)
    }
}

fn commands(trace: Trace, flushes: &[(Moment, Command)]) -> Vec<Command> {
    let timeline = trace.timeline;
    let mut timed: Vec<_> =
        timeline.alive_at(Moment::START).iter().map(|id| (Moment::START, Command::Allocate(id.0))).collect();
    timed.extend(timeline.changes().map(|(moment, id)| {
        (moment, if timeline[id].born == moment { Command::Allocate(id.0) } else { Command::Free(id.0) })
    }));
    for (index, &oom) in (timeline.allocations.len() as u32..).zip(&timeline.ooms) {
        timed.extend([Command::Allocate(index), Command::Free(index)].map(|call| (Moment::after(oom), call)));
    }
    timed.extend(flushes);
    timed.sort_by_key(|&(moment, _)| moment);
    timed.into_iter().map(|(_, command)| command).collect()
}

fn requests(trace: Trace) -> Vec<Request> {
    let Trace { snapshot, device, timeline } = trace;
    let placement = Placement::new(timeline);
    let allocated = timeline.ids().map(|id| Request {
        bytes: timeline[id].size_bytes,
        address: timeline[id].address,
        stream: placement.stream(trace, id),
        pool: placement.pool(trace, id),
    });
    let refused = timeline.ooms.iter().map(|&oom| device.events.get(oom)).map(|event| {
        let stated = snapshot.details[event.details];
        Request { bytes: event.size_bytes, address: 0, stream: stated.stream, pool: stated.pool }
    });
    allocated.chain(refused).collect()
}

/// When the program emptied the cache, and whether the driver ever refused. Both return segments;
/// after a refusal, the same call goes on to reserve one or to fail.
fn releases(trace: Trace) -> (Vec<Moment>, bool) {
    let events = &trace.device.events;
    let retries: Vec<_> = super::retries(trace).collect();
    let is_flush = |release: &EventId| {
        let next = EventId::new(release.index() + 1);
        let goes_on = matches!(
            events.action.get(next.index()),
            Some(Action::SegmentFree | Action::SegmentUnmap | Action::Oom)
        );
        !goes_on && retries.binary_search(&next).is_err()
    };
    let flushes = events.of_kind(&[Action::SegmentFree, Action::SegmentUnmap]).filter(is_flush);
    (flushes.map(Moment::after).collect(), !retries.is_empty() || !trace.timeline.ooms.is_empty())
}

/// A private pool gives up no segment while its owner lives.
fn dropped_pools(trace: Trace) -> Vec<(Moment, PoolId)> {
    let freed =
        trace.timeline.segments.iter().filter(|life| life.pool.is_private() && life.died != Moment::NEVER);
    let mut drops: Vec<_> = freed.map(|life| (life.died, life.pool)).collect();
    drops.sort_by_key(|&(moment, pool)| (pool, moment));
    drops.dedup_by_key(|&mut (_, pool)| pool);
    drops
}

fn old_segments(trace: Trace) -> Vec<OldSegment> {
    let timeline = trace.timeline;
    let mut segments: Vec<OldSegment> = Vec::new();
    for life in timeline.segments.iter().take_while(|life| life.born == Moment::START) {
        let key = PoolKey { stream: life.stream, id: life.pool, class: life.class };
        let (range, is_expandable) = (life.address..life.end_address(), life.is_expandable);
        match segments.last_mut() {
            // Pages that are unmapped at different times are separate lives of one stretch.
            Some(last) if is_expandable && last.is_expandable && last.range.end == range.start => {
                last.range.end = range.end;
            }
            _ => segments.push(OldSegment { key, range, is_expandable, blocks: Vec::new() }),
        }
    }
    let mut old = timeline.alive_at(Moment::START);
    old.sort_by_key(|&id| timeline[id].address);
    for id in old {
        let after = segments.partition_point(|segment| segment.range.start <= timeline[id].address);
        if let Some(segment) = segments[..after].last_mut() {
            segment.blocks.push((id.0, timeline[id].block_bytes));
        }
    }
    segments
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::fixtures::open;

    #[test]
    fn every_address_of_a_gpu_recording_is_reproduced() {
        for name in [
            "gpt2.all-late",
            "gpt2-ragged-expandable.python-whole",
            "gpt2-ragged-max-split.python-whole",
            "gpt-cuda-graph.all-whole",
            "gpt-ring.all-wrapped",
            "oom-fragmented.all-whole",
            "oom-full.all-whole",
            "resnet50-benchmark.all-whole",
            "vit-prefetch.all-whole",
        ] {
            let analysis = open(name);
            let fidelity = Replay::of(analysis.default_device().trace()).unwrap().fidelity();
            assert_eq!(fidelity.matching_addresses, fidelity.allocations, "{name}");
            assert_eq!(fidelity.replayed_reserved_bytes, fidelity.recorded_reserved_bytes, "{name}");
        }
    }

    #[test]
    fn the_wrong_settings_show_as_a_poor_match() {
        let mut analysis = open("gpt2-ragged-max-split.python-whole");
        analysis.snapshot.settings.max_split_bytes = None;
        let fidelity = Replay::of(analysis.default_device().trace()).unwrap().fidelity();
        assert!(fidelity.matching_addresses < fidelity.allocations, "{fidelity:?}");
        assert!(fidelity.replayed_reserved_bytes < fidelity.recorded_reserved_bytes, "{fidelity:?}");
    }

    #[test]
    fn expandable_segments_reserve_what_a_run_with_them_did() {
        let (plain, changed) =
            (open("gpt2-ragged.python-whole"), open("gpt2-ragged-expandable.python-whole"));
        let predicted =
            Replay::of(plain.default_device().trace()).unwrap().with_expandable_segments(None).unwrap();
        let measured = changed.default_device().timeline;
        assert_eq!(predicted.final_reserved_bytes, measured.reserved.at(measured.end));
    }
}
