//! A request that the allocator refused, and what that tells about the memory that it had.

use crate::model::{Action, EventId, Id, MIB, Moment, StackId};
use crate::timeline::Trace;

/// A request takes up to this much more from the driver than it asks for: a whole segment or page.
const SEGMENT_SLACK_BYTES: u64 = 20 * MIB;

pub struct Failure {
    pub moment: Moment,
    pub stack: StackId,
    pub stream: u64,
    pub request_bytes: u64,
    pub device_free_bytes: Option<u64>,
    /// The driver had room, so it was the process's own limit that refused.
    pub is_limited: bool,
    /// Under a limit, which no file states, the most that was ever granted.
    pub capacity_bytes: u64,
}

impl Failure {
    pub fn last(Trace { snapshot, device, timeline }: Trace) -> Option<Self> {
        let id = *timeline.ooms.last()?;
        let (event, moment) = (device.events.get(id), Moment::after(id));
        let device_free_bytes = snapshot.details[event.details].device_free_bytes;
        let is_limited =
            device_free_bytes.is_some_and(|free| free.saturating_sub(event.size_bytes) > SEGMENT_SLACK_BYTES);
        let capacity_bytes = match device_free_bytes {
            Some(free) if !is_limited => timeline.reserved.at(moment).saturating_add(free),
            _ => timeline.reserved.peak_in(Moment::START..=moment).bytes.max(timeline.requested.at(moment)),
        };
        let (stack, request_bytes, stream) =
            (event.stack, event.size_bytes, snapshot.details[event.details].stream);
        Some(Self { moment, stack, stream, request_bytes, device_free_bytes, is_limited, capacity_bytes })
    }

    /// How much more a request could get from the driver, beyond what is reserved.
    pub fn obtainable_bytes(&self, reserved_bytes: u64) -> u64 {
        self.capacity_bytes.saturating_sub(reserved_bytes + SEGMENT_SLACK_BYTES)
    }
}

/// Each time that the driver refused, the cache was emptied and the same call then got its segment: that segment's
/// event.
pub fn retries(trace: Trace<'_>) -> impl Iterator<Item = EventId> {
    let events = &trace.device.events;
    let releases = events.of_kind(&[Action::SegmentFree, Action::SegmentUnmap]);
    releases.map(|release| release.index() + 1).filter_map(move |next| {
        let reserves = matches!(events.action.get(next)?, Action::SegmentAlloc | Action::SegmentMap);
        (reserves && events.stack[next - 1] == events.stack[next]).then(|| EventId::new(next))
    })
}
