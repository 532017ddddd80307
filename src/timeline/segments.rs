//! When each range of addresses was reserved, found by undoing the trace from the final segments.
//!
//! Maps and unmaps of an expandable segment match neither each other nor the final segments, so
//! this cuts ranges and never looks one up by its address.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Allocation, Level};
use crate::model::{
    Action, Details, DetailsId, Device, Event, Interner, Moment, PoolId, Segment, SizeClass, Sizing, StackId,
};

/// An ordinary segment, or pages of an expandable one that were mapped and unmapped together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SegmentLife {
    pub address: u64,
    pub size_bytes: u64,
    pub born: Moment,
    pub died: Moment,
    pub stream: u64,
    pub pool: PoolId,
    pub class: SizeClass,
    pub is_expandable: bool,
    /// What caused the reservation.
    pub stack: StackId,
}

impl SegmentLife {
    pub fn end_address(&self) -> u64 {
        self.address.saturating_add(self.size_bytes)
    }

    pub fn is_alive_at(&self, moment: Moment) -> bool {
        self.born <= moment && moment < self.died
    }

    /// The reserved bytes that segments add up to.
    pub fn level<'a>(segments: impl IntoIterator<Item = &'a Self>) -> Level {
        let mut changes: BTreeMap<Moment, i128> = BTreeMap::new();
        for life in segments {
            *changes.entry(life.born).or_default() += i128::from(life.size_bytes);
            *changes.entry(life.died).or_default() -= i128::from(life.size_bytes);
        }
        changes.remove(&Moment::NEVER);
        Level::from_steps(changes.into_iter().scan(0, |level, (moment, change)| {
            *level += change;
            Some((moment, *level as u64))
        }))
    }

    fn within(self, range: Range<u64>) -> Option<Self> {
        let (start, end) = (self.address.max(range.start), self.end_address().min(range.end));
        (start < end).then(|| Self { address: start, size_bytes: end - start, ..self })
    }

    fn at_dump(segment: &Segment) -> Self {
        let &Segment { address, size_bytes, stream, pool, class, is_expandable, stack, .. } = segment;
        let (born, died) = (Moment::START, Moment::NEVER);
        Self { address, size_bytes, born, died, stream, pool, class, is_expandable, stack }
    }

    fn returned_by(event: Event, details: Details, died: Moment) -> Self {
        let is_expandable = event.action == Action::SegmentUnmap;
        Self {
            address: event.address,
            size_bytes: event.size_bytes,
            born: Moment::START,
            died,
            stream: details.stream,
            pool: details.pool,
            class: Sizing::class_of_segment(event.size_bytes, is_expandable),
            is_expandable,
            stack: StackId::EMPTY,
        }
    }
}

/// The lives in order of birth, and whether each entry matched the state after it.
pub(super) fn rebuild(device: &Device, details: &Interner<DetailsId, Details>) -> (Vec<SegmentLife>, bool) {
    let mut open: BTreeMap<u64, SegmentLife> =
        device.segments.iter().map(|segment| (segment.address, SegmentLife::at_dump(segment))).collect();
    let (mut lives, mut entries_match) = (Vec::new(), true);
    let kinds = [Action::SegmentAlloc, Action::SegmentMap, Action::SegmentFree, Action::SegmentUnmap];
    for id in device.events.of_kind(&kinds).rev() {
        let (event, moment) = (device.events.get(id), Moment::after(id));
        let range = event.address..event.address.saturating_add(event.size_bytes);
        // A range that is returned here and still open was reserved again by an event that is missing.
        let reserved = cut(&mut open, range);
        let is_return = matches!(event.action, Action::SegmentFree | Action::SegmentUnmap);
        let reserved_bytes: u64 = reserved.iter().map(|life| life.size_bytes).sum();
        entries_match &= reserved_bytes == if is_return { 0 } else { event.size_bytes };
        lives.extend(reserved.into_iter().map(|life| SegmentLife {
            born: moment,
            stack: event.stack,
            ..life
        }));
        if is_return {
            open.insert(event.address, SegmentLife::returned_by(event, details[event.details], moment));
        }
    }
    lives.extend(open.into_values());
    lives.sort_by_key(|life| (life.born, life.address));
    (lives, entries_match)
}

/// Whether a trace that reserves nothing shows that it must have.
pub(super) fn lacks_reservations(lives: &[SegmentLife], allocations: &[Allocation]) -> bool {
    let (Some(first), Some(last)) = (allocations.first(), lives.last()) else { return false };
    if last.born != Moment::START {
        return false;
    }
    // All were there at the start, so they are in order of address.
    let is_homeless = |allocation: &Allocation| {
        let before = &lives[..lives.partition_point(|life| life.address <= allocation.address)];
        before
            .last()
            .is_none_or(|life| life.end_address() <= allocation.address || life.died <= allocation.born)
    };
    // A segment has a stack only if it was reserved while recording, and this trace begins with no block.
    let began_empty = !first.is_older_than_trace() && lives.iter().any(|life| life.stack != StackId::EMPTY);
    began_empty || allocations.iter().any(is_homeless)
}

/// Takes out whatever lies within the range.
fn cut(open: &mut BTreeMap<u64, SegmentLife>, range: Range<u64>) -> Vec<SegmentLife> {
    let below_end = open.range(..range.end).rev().map(|(_, &life)| life);
    let touched: Vec<_> = below_end.take_while(|life| life.end_address() > range.start).collect();
    for life in &touched {
        open.remove(&life.address);
        let rest = [life.within(0..range.start), life.within(range.end..u64::MAX)];
        open.extend(rest.into_iter().flatten().map(|rest| (rest.address, rest)));
    }
    touched.into_iter().filter_map(|life| life.within(range.clone())).collect()
}
