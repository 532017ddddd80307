//! The lanes under the chart: steps, phases and `record_function` annotations.
//!
//! Only what is wide enough to see is listed, so their number is bounded by the chart's width.

use serde::Serialize;

use super::scale::Scale;
use crate::analysis::DeviceView;
use crate::explore::annotations::{Annotated, Annotations};
use crate::explore::ticks::round_up;
use crate::explore::view::event_of;
use crate::model::{Category, Moment, Phase, PhaseSpan, Step};

/// A narrower span would be all border.
const MIN_SPAN_PIXELS: i64 = 2;
/// Narrower steps are joined, so that there is room for their numbers.
const MIN_STEP_PIXELS: usize = 28;
/// Room for a name such as `Steps 101–200`.
const JOINED_STEP_PIXELS: usize = 110;
/// Deeper ones would take the chart's height.
const ANNOTATION_LANES: usize = 3;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Span {
    pub name: String,
    /// For where `name` does not fit. It may be empty.
    pub short_name: String,
    /// The category whose colour a phase has: what it makes, or what `zero_grad` frees.
    #[cfg_attr(test, ts(type = "string | null"))]
    pub tint: Option<Category>,
    /// On the x axis. Either may lie outside the window.
    pub start: i64,
    pub end: i64,
    /// Its first and last event.
    pub from: i64,
    pub to: i64,
}

impl Span {
    fn new(scale: &Scale, (start, end): (Moment, Moment), tint: Option<Category>, names: [&str; 2]) -> Self {
        let [name, short_name] = names.map(str::to_owned);
        let (from, to) = (event_of(start.next()), event_of(end));
        Self {
            name,
            short_name,
            tint,
            start: scale.position(start.next()),
            end: scale.position(end.next()),
            from,
            to,
        }
    }
}

pub fn steps(device: DeviceView, scale: &Scale, width: usize) -> Vec<Span> {
    let (steps, moments) = (device.training.steps(), scale.moments());
    let first = steps.partition_point(|step| step.end < *moments.start());
    let end = steps.partition_point(|step| step.start < *moments.end()).max(first);
    let stride = match end - first {
        count if count <= (width / MIN_STEP_PIXELS).max(1) => 1,
        count => round_up((count * JOINED_STEP_PIXELS / width) as f64) as usize,
    };
    let groups = steps.chunks(stride).take(end.div_ceil(stride)).skip(first / stride);
    let span = |group: &[Step]| {
        let (head, tail) = (group[0], group[group.len() - 1]);
        let (word, numbers) = match group.len() {
            1 => ("Step", head.number.to_string()),
            _ => ("Steps", format!("{}–{}", head.number, tail.number)),
        };
        Span::new(scale, (head.start, tail.end), None, [&format!("{word} {numbers}"), &numbers])
    };
    groups.map(span).collect()
}

pub fn phases(device: DeviceView, scale: &Scale, width: usize) -> Vec<Span> {
    let spans = visible(&device.training.phases().spans, |span| (span.start, span.end), scale, width);
    let span = |&&PhaseSpan { phase, start, end }| {
        let tint = phase.makes().or((phase == Phase::ZeroGrad).then_some(Category::Gradients));
        Span::new(scale, (start, end), tint, [phase.name(), phase.short_name()])
    };
    spans.iter().map(span).collect()
}

/// One lane for each depth of nesting, the outermost first.
pub fn annotations(device: DeviceView, scale: &Scale, width: usize) -> Vec<Vec<Span>> {
    let strings = &device.analysis.snapshot.stacks.strings;
    let lane = |lane: &Vec<Annotated>| {
        let spans = visible(lane, |span| (span.start, span.end), scale, width).into_iter();
        spans.map(|span| Span::new(scale, (span.start, span.end), None, [&strings[span.name], ""])).collect()
    };
    Annotations::of(device).lanes.iter().take(ANNOTATION_LANES).map(lane).collect()
}

/// Those of a lane that are wide enough. It hops over narrow ones, of which there may be millions.
fn visible<'a, T>(
    lane: &'a [T],
    bounds: impl Fn(&T) -> (Moment, Moment),
    scale: &Scale,
    width: usize,
) -> Vec<&'a T> {
    let start_of = |span: &T| scale.position(bounds(span).0.next());
    let end_of = |span: &T| scale.position(bounds(span).1.next());
    let narrowest = ((scale.end - scale.start) / width as i64).saturating_mul(MIN_SPAN_PIXELS).max(1);
    let (mut found, mut position) = (Vec::new(), scale.start);
    while let Some(span) = lane.get(lane.partition_point(|span| end_of(span) <= position)) {
        if start_of(span) >= scale.end {
            break;
        }
        if end_of(span) - start_of(span) >= narrowest {
            found.push(span);
        }
        position = end_of(span).max(start_of(span).saturating_add(narrowest));
    }
    found
}
