//! The file's `record_function` ranges, laid on the trace's events.

use super::cache::Cache;
use crate::analysis::DeviceView;
use crate::model::{Id, Moment, StringId};

#[derive(Clone, Copy)]
pub struct Annotated {
    pub name: StringId,
    pub start: Moment,
    pub end: Moment,
}

/// Those that hold an event.
pub struct Annotations {
    /// One for each depth of nesting, the outermost first. The ranges of a lane are in order, and never overlap.
    pub lanes: Vec<Vec<Annotated>>,
}

/// What is nested more deeply is left out.
const MOST_LANES: usize = 16;

impl Annotations {
    pub fn of(device: DeviceView<'_>) -> &Self {
        Cache::of(device).annotations.get_or_init(|| Self::new(device))
    }

    fn new(device: DeviceView) -> Self {
        let times = &device.device.events.time_us;
        let mut lanes: Vec<Vec<Annotated>> = Vec::new();
        for annotation in device.device.annotations.iter().filter(|_| device.device.events.has_times()) {
            let start = annotation.start_us.map_or(0, |start| times.partition_point(|&time| time < start));
            let end = annotation.end_us.map_or(times.len(), |end| times.partition_point(|&time| time <= end));
            let span = Annotated { name: annotation.name, start: Moment::new(start), end: Moment::new(end) };
            let is_free = |lane: &Vec<Annotated>| lane.last().is_none_or(|last| last.end <= span.start);
            match lanes.iter().position(is_free) {
                _ if start >= end => {}
                Some(depth) => lanes[depth].push(span),
                None if lanes.len() < MOST_LANES => lanes.push(vec![span]),
                None => {}
            }
        }
        Self { lanes }
    }

    /// Gives the innermost range of the event before each moment, for moments that never go back.
    pub fn follower(&self) -> impl FnMut(Moment) -> Option<StringId> {
        let mut lanes: Vec<&[Annotated]> = self.lanes.iter().map(Vec::as_slice).collect();
        move |moment| {
            for lane in &mut lanes {
                *lane = &lane[lane.iter().take_while(|span| span.end < moment).count()..];
            }
            let open = lanes.iter().filter_map(|lane| lane.first()).filter(|span| span.start < moment);
            open.max_by_key(|span| span.start).map(|span| span.name)
        }
    }
}
