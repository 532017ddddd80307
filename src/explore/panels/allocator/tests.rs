use super::*;
use crate::allocator::MemoryMap;
use crate::analysis::fixtures::{analyse, open};
use crate::explore::view::moment_of;
use crate::model::{Action, Moment};
use crate::timeline::sketch::Sketch;

fn at(device: DeviceView, event: i64) -> Allocator {
    Allocator::new(device, &View { cursor: Some(event), ..View::default() })
}

const RECORDINGS: [&str; 3] =
    ["gpt2-ragged-expandable.python-whole", "gpt-cuda-graph.all-whole", "vit-prefetch.all-whole"];

#[test]
fn the_map_accounts_for_every_reserved_and_requested_byte() {
    for name in RECORDINGS {
        let analysis = open(name);
        let device = analysis.default_device();
        for event in (-1..i64::from(device.timeline.end.0)).step_by(397) {
            let (usage, moment) = (at(device, event).usage, moment_of(device, event));
            let unused = usage.rounding_bytes + usage.free_bytes + usage.held_bytes;
            assert_eq!(usage.in_use_bytes + usage.pending_bytes, device.timeline.requested.at(moment));
            assert_eq!(
                usage.in_use_bytes + usage.pending_bytes + unused,
                device.timeline.reserved.at(moment)
            );
        }
    }
}

#[test]
fn the_last_map_is_the_one_that_pytorch_dumped() {
    for name in RECORDINGS {
        let analysis = open(name);
        let device = analysis.default_device();
        let map = MemoryMap::at(device.timeline, device.timeline.end);
        let rebuilt =
            map.segments.iter().map(|segment| (segment.address, segment.size_bytes, segment.blocks.len()));
        let dumped = device
            .device
            .segments
            .iter()
            .map(|segment| (segment.address, segment.size_bytes, segment.blocks.len()));
        assert!(rebuilt.eq(dumped), "{name}");
    }
}

#[test]
fn the_event_list_stays_full_at_both_ends_and_names_each_block() {
    let analysis = open("gpt-cuda-graph.all-whole");
    let device = analysis.default_device();
    let last = device.timeline.end.0 - 1;
    for (cursor, first) in [(-1, 0), (3000, 2993), (last.into(), last - 14)] {
        let entries = at(device, cursor).nearby.entries;
        assert!(entries.iter().map(|entry| entry.event.0).eq(first..first + 15));
        for entry in entries.iter().filter(|entry| !entry.action.starts_with("segment")) {
            let address = device.timeline[entry.block.unwrap()].address;
            assert_eq!(entry.address, Some(format!("{address:#x}")));
        }
    }
    let next = moment_of(device, at(device, 0).nearby.next_reservation.unwrap());
    assert_eq!(device.timeline.reserved.at(next.previous()), device.timeline.reserved.at(Moment(1)));
    assert!(device.timeline.reserved.at(next) > device.timeline.reserved.at(Moment(1)));
}

#[test]
fn the_history_stacks_up_to_the_reserved_level() {
    let analysis = open("oom-fragmented.all-whole");
    let device = analysis.default_device();
    let history = SegmentHistory::new(device, &View::default(), 300);
    for (column, &event) in history.events.iter().enumerate() {
        let total: u64 = history.bands.iter().map(|band| band.bytes[column]).sum();
        assert_eq!(total, device.timeline.reserved.at(moment_of(device, event)));
    }
    for band in &history.bands {
        assert!(band.stripes.iter().all(|stripe| stripe.offset + stripe.bytes <= band.bytes[stripe.last]));
    }
    assert!(history.bands.iter().any(|band| band.stripes.len() > 1));
}

#[test]
fn segments_that_are_not_drawn_count_in_full() {
    const SEGMENT_BYTES: u64 = 4096;
    let mut sketch = Sketch::default();
    // The drawn segments are the emptiest, and have only small gaps. The last one has the largest.
    let fillings =
        [vec![vec![0, 1024, 2048, 3072]; MOST_SEGMENTS], vec![vec![0, 512, 1024, 1536, 2048]]].concat();
    let mut record = |of_block, of_segment| {
        for (address, offsets) in (SEGMENT_BYTES..).step_by(SEGMENT_BYTES as usize).zip(&fillings) {
            let blocks = offsets.iter().map(|offset| (of_block, address + offset, 500));
            let mut events = Vec::from_iter(blocks);
            events.insert(
                if of_block == Action::Alloc { 0 } else { events.len() },
                (of_segment, address, SEGMENT_BYTES),
            );
            events.into_iter().for_each(|(action, address, bytes)| sketch.event(action, address, bytes, ""));
        }
    };
    record(Action::Alloc, Action::SegmentAlloc);
    record(Action::FreeCompleted, Action::SegmentFree);
    let analysis = analyse(sketch.finish());
    let device = analysis.default_device();
    let event = event_of(device.timeline.peak().moment);
    let answer = at(device, event);
    assert_eq!(answer.usage.largest_free_bytes, 1536);
    assert_eq!(answer.usage, MemoryMap::at(device.timeline, moment_of(device, event)).usage());
    assert_eq!(answer.arenas.iter().map(|arena| arena.segments.len()).sum::<usize>(), MOST_SEGMENTS);
}
