//! The x axis. A moment reaches from its own position to that of the next moment.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::analysis::{DeviceView, MAX_COLUMNS};
use crate::column::{Column, Held, held_by};
use crate::explore::cache::Cache;
use crate::explore::view::{Axis, View, event_of, moment_of};
use crate::model::{Id, Moment};
use crate::timeline::Directory;

/// The states before the first event and after the last get this part of the trace's duration.
const MARGINS_PER_TRACE: i64 = 200;

/// The position of every moment in microseconds since the first event, and then where the last one ends.
#[derive(Serialize, Deserialize)]
pub struct Times {
    positions: Column<i64>,
    directory: Directory,
}

impl Times {
    /// None where the file has no times.
    pub fn of(device: DeviceView<'_>) -> Option<&Self> {
        let events = &device.device.events;
        events.has_times().then(|| Cache::of(device).times.get_or_init(|| Self::new(&events.time_us)))
    }

    /// Makes [`Self::of`] give what it gave before the analysis was saved.
    pub fn restore(self, device: DeviceView) {
        Cache::of(device).times.get_or_init(|| self);
    }

    /// A wall clock can step back, and some events have no time: those take the time before them.
    fn new(time_us: &[i64]) -> Self {
        let first = time_us.iter().copied().find(|&time| time != 0).unwrap_or(0);
        let mut latest = 0;
        let mut times = Vec::with_capacity(time_us.len() + 2);
        times.push(0);
        times.extend(time_us.iter().map(|time| {
            latest = time.saturating_sub(first).clamp(latest, i64::MAX / 2);
            latest
        }));
        let margin = (latest / MARGINS_PER_TRACE).max(1);
        times[0] = -margin;
        times.push(latest + margin);
        Self { directory: Directory::new(&times, |time| time.abs_diff(-margin)), positions: times.into() }
    }

    pub fn at(&self, moment: Moment) -> i64 {
        self.positions[moment.index()]
    }

    /// How many moments begin before the position.
    fn before(&self, position: i64) -> usize {
        let key = position.saturating_sub(self.positions[0]).max(0).unsigned_abs();
        self.directory.partition_point(&self.positions, key, |&time| time < position)
    }
}

impl Held for Times {
    fn held_bytes(&self) -> u64 {
        held_by(&[&self.positions, &self.directory])
    }
}

pub struct Scale<'a> {
    times: Option<&'a Times>,
    last: Moment,
    /// The zoom, from `start` up to but not including `end`.
    pub(super) start: i64,
    pub(super) end: i64,
}

impl<'a> Scale<'a> {
    pub fn new(device: DeviceView<'a>, view: &View) -> Self {
        let times = if view.x == Some(Axis::Time) { Times::of(device) } else { None };
        let mut scale = Self { times, last: device.timeline.end, start: 0, end: 0 };
        let [lowest, highest] = scale.whole();
        let ends =
            [view.from.unwrap_or(-1), view.to.unwrap_or(i64::MAX)].map(|event| moment_of(device, event));
        let by_time = |time_us: Option<i64>| time_us.filter(|_| scale.times.is_some());
        let start = by_time(view.from_us).unwrap_or(scale.position(ends[0].min(ends[1])));
        let end = by_time(view.to_us).unwrap_or(scale.position(ends[0].max(ends[1]).next()));
        scale.start = start.clamp(lowest, highest - 1);
        scale.end = end.clamp(scale.start + 1, highest);
        scale
    }

    pub fn axis(&self) -> Axis {
        if self.times.is_some() { Axis::Time } else { Axis::Events }
    }

    pub fn whole(&self) -> [i64; 2] {
        [self.position(Moment::START), self.position(self.last.next())]
    }

    pub fn position(&self, moment: Moment) -> i64 {
        self.times.map_or(event_of(moment), |times| times.at(moment))
    }

    /// Where a marker for the moment stands: on the event axis, in the middle of its column.
    pub fn marker(&self, moment: Moment) -> f64 {
        self.position(moment) as f64 + if self.times.is_some() { 0.0 } else { 0.5 }
    }

    /// Those that the zoom shows.
    pub fn moments(&self) -> RangeInclusive<Moment> {
        self.moments_in(self.start, self.end)
    }

    /// Those that hold at any position from `start` up to `end`, be it for no time at all.
    fn moments_in(&self, start: i64, end: i64) -> RangeInclusive<Moment> {
        let before = |position: i64| match &self.times {
            Some(times) => times.before(position),
            None => (position + 1).max(0) as usize,
        };
        let next = Moment::new(before(start)).min(self.last);
        let first = if self.position(next) <= start { next } else { next.previous() };
        first..=Moment::new(before(end)).previous().clamp(first, self.last)
    }

    /// Columns of about equal width, no more than asked for: their borders, and the moments in each.
    pub fn columns(&self, count: usize) -> (Vec<i64>, Vec<RangeInclusive<Moment>>) {
        let length = i128::from(self.end - self.start);
        let count = (count.min(MAX_COLUMNS) as i128).clamp(1, length);
        let edges: Vec<_> = (0..=count).map(|index| self.start + (length * index / count) as i64).collect();
        let moments = edges.windows(2).map(|edge| self.moments_in(edge[0], edge[1])).collect();
        (edges, moments)
    }
}
