use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::sketch::Sketch;
use super::*;
use crate::model::Action::{
    Alloc, FreeCompleted, FreeRequested, SegmentAlloc, SegmentFree, SegmentMap, SegmentUnmap,
};
use crate::model::{Block, BlockState, Event, MIB, Segment};

fn timeline(snapshot: &Snapshot) -> Timeline {
    Timeline::new(snapshot, &snapshot.devices[0])
}

/// Addresses and sizes are in MiB.
fn trace(events: &[(Action, u64, u64)], segments: Vec<Segment>) -> Timeline {
    let event =
        |&(action, at, size)| Event { action, address: at * MIB, size_bytes: size * MIB, ..Event::default() };
    let device = Device { events: events.iter().map(event).collect(), segments, ..Device::default() };
    timeline(&Snapshot { devices: vec![device], ..Snapshot::default() })
}

fn segment(at: u64, size: u64, is_expandable: bool, blocks: &[(u64, u64, BlockState)]) -> Segment {
    let block = |&(at, size, state): &(u64, u64, BlockState)| Block {
        address: at * MIB,
        size_bytes: size * MIB,
        requested_bytes: size * MIB,
        state,
        ..Block::default()
    };
    let blocks = blocks.iter().map(block).collect();
    Segment { address: at * MIB, size_bytes: size * MIB, is_expandable, blocks, ..Segment::default() }
}

fn mib(timeline: &Timeline, level: &Level) -> Vec<u64> {
    (0..=timeline.end.0).map(|moment| level.at(Moment(moment)) / MIB).collect()
}

#[test]
fn a_reused_address_is_a_new_allocation_and_a_first_free_an_old_one() {
    let events = [(FreeRequested, 0, 4), (FreeCompleted, 0, 4), (Alloc, 0, 6)];
    let t = trace(
        &events,
        vec![segment(0, 20, false, &[(0, 6, BlockState::Allocated), (10, 3, BlockState::Allocated)])],
    );
    assert_eq!(t.allocations.len(), 3);
    assert_eq!(mib(&t, &t.requested), [7, 7, 3, 9]);
    assert_eq!(t.peak(), Peak { moment: Moment(3), bytes: 9 * MIB });
    assert_eq!(t.warnings, [""; 0]);
}

#[test]
fn a_delayed_free_leaves_allocated_before_it_leaves_requested() {
    let events =
        [(Alloc, 0, 4), (FreeRequested, 0, 4), (Alloc, 4, 2), (FreeCompleted, 0, 4), (FreeRequested, 4, 2)];
    let t = trace(&events, vec![segment(0, 20, false, &[(4, 2, BlockState::PendingFree)])]);
    assert_eq!(mib(&t, &t.requested), [0, 4, 4, 6, 2, 2]);
    assert_eq!(mib(&t, t.allocated()), [0, 4, 0, 2, 2, 0]);
}

#[test]
fn a_ring_cut_between_the_two_frees_starts_with_a_pending_block() {
    let events = [(FreeCompleted, 0, 4), (FreeRequested, 4, 2), (FreeCompleted, 4, 2)];
    let t = trace(&events, vec![segment(0, 20, false, &[])]);
    assert_eq!(mib(&t, &t.requested), [6, 2, 2, 0]);
    assert_eq!(mib(&t, t.allocated()), [2, 2, 0, 0]);
}

#[test]
fn without_free_completed_a_block_dies_at_its_release() {
    let events = [(Alloc, 0, 4), (FreeRequested, 0, 4), (Alloc, 0, 2), (FreeRequested, 0, 2)];
    let t = trace(&events, vec![segment(0, 20, false, &[])]);
    assert_eq!(mib(&t, &t.requested), [0, 4, 0, 2, 0]);
    assert_eq!(t.warnings, [""; 0]);
}

#[test]
fn a_block_takes_a_remainder_that_is_too_small_to_split_off() {
    let events = [(SegmentAlloc, 0, 20), (Alloc, 0, 9), (Alloc, 9, 10), (FreeCompleted, 0, 9), (Alloc, 0, 8)];
    let frees = [(FreeCompleted, 0, 8), (FreeCompleted, 9, 10), (SegmentFree, 0, 20)];
    let t = trace(&[&events[..], &frees].concat(), vec![]);
    assert_eq!(t.allocations.iter().map(|a| a.block_bytes / MIB).collect::<Vec<_>>(), [9, 11, 9]);
    assert_eq!(mib(&t, &t.reserved), [0, 20, 20, 20, 20, 20, 20, 20, 0]);
}

#[test]
fn maps_and_unmaps_need_not_match() {
    let events = [(SegmentMap, 20, 60), (SegmentMap, 80, 40), (SegmentUnmap, 60, 40)];
    let t = trace(&events, vec![segment(0, 60, true, &[]), segment(100, 20, true, &[])]);
    assert_eq!(mib(&t, &t.reserved), [20, 80, 120, 80]);
}

#[test]
fn an_allocation_missing_from_the_final_state_is_named() {
    let t = trace(&[(Alloc, 0, 4)], vec![segment(0, 20, false, &[])]);
    assert!(t.warnings[0].contains("never freed in the trace"), "{:?}", t.warnings);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn queries_agree_with_a_plain_scan(
        moves in prop::collection::vec((0..5u8, 1..50u64), 1..700),
        ends in any::<[prop::sample::Index; 2]>(),
    ) {
        let (mut sketch, mut live) = (Sketch::default(), Vec::new());
        for (kind, number) in moves {
            match kind {
                0 => live.push(sketch.old(number)),
                1 | 2 if !live.is_empty() => sketch.free(live.swap_remove(number as usize % live.len()), ""),
                _ => live.push(sketch.alloc(number, "")),
            }
        }
        let t = timeline(&sketch.finish());
        let [a, b] = ends.map(|end| Moment::new(end.index(t.end.index() + 1)));
        let (from, to) = (a.min(b), a.max(b));
        let alive = |moment| t.ids().filter(|&id| t[id].is_alive_at(moment)).collect::<Vec<_>>();
        let bytes = |moment, keep: &dyn Fn(AllocationId) -> bool| {
            alive(moment).into_iter().filter(|&id| keep(id)).map(|id| t[id].size_bytes).sum::<u64>()
        };
        let levels = (from.0..=to.0).map(Moment).map(|moment| Peak { moment, bytes: bytes(moment, &|_| true) });

        prop_assert_eq!(t.alive_at(from), alive(from));
        prop_assert_eq!(Some(t.requested.peak_in(from..=to)), levels.rev().max_by_key(|peak| peak.bytes));
        prop_assert_eq!(
            Bands::new(&t, 2, |id| id.index() % 2).at(&t, to),
            [0, 1].map(|band| bytes(to, &|id| id.index() % 2 == band))
        );
    }
}
