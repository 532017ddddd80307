//! The runs' levels on one axis. Runs differ in their number of events, so each is stretched until
//! its phases, or its steps, lie on those of the others.

use std::ops::Range;

use super::Measure;
use crate::analysis::DeviceView;
use crate::model::{Moment, Phase};
use crate::text::capitalised;

/// The width of each part of a step. A plain optimizer has most of the events, and the least to show.
const PHASES: [(Phase, f64); 3] = [(Phase::Forward, 0.35), (Phase::Backward, 0.45), (Phase::Optimizer, 0.2)];
/// The title of a stretch that could not be divided.
const WHOLE: &str = "First to last event";
/// The width of set-up, where a step's is 1.
const SETUP_WEIGHT: f64 = 0.15;

#[derive(Clone, Debug)]
pub struct Overlay {
    pub stretches: Vec<Stretch>,
    /// For each run, the highest level in each column; none where its trace has no such part.
    pub curves: Vec<Vec<Option<u64>>>,
}

#[derive(Clone, Debug)]
pub struct Stretch {
    pub title: String,
    pub columns: Range<usize>,
}

/// A stretch before it has its columns: what it shows of each run.
struct Section {
    title: String,
    moments: Vec<Range<Moment>>,
    weight: f64,
}

impl Section {
    fn has_events(&self) -> bool {
        self.moments.iter().any(|range| !range.is_empty())
    }
}

impl Overlay {
    /// None unless every run has a step.
    pub fn of_steady_steps(views: &[DeviceView], columns: usize) -> Option<Self> {
        let cuts: Vec<_> = views.iter().map(|&view| step_cuts(view)).collect::<Option<_>>()?;
        let part = |title: &str, weight, first: usize, last: usize| Section {
            title: title.to_owned(),
            moments: cuts.iter().map(|cuts| cuts[first]..cuts[last]).collect(),
            weight,
        };
        let all_have_backward = cuts.iter().all(|[_, start, end, _]| start < end);
        let mut parts = if all_have_backward {
            (0..)
                .zip(PHASES)
                .map(|(index, (phase, weight))| part(&capitalised(phase.name()), weight, index, index + 1))
                .collect()
        } else {
            vec![part(WHOLE, 1.0, 0, PHASES.len())]
        };
        parts.retain(Section::has_events);
        Some(Self::new(views, Measure::Requested, parts, columns))
    }

    /// Step on step, counted from the first. Too many steps to tell apart are shown as one stretch.
    pub fn of_whole_traces(
        views: &[DeviceView],
        measure: Measure,
        columns: usize,
        most_steps: usize,
    ) -> Self {
        let counts = || views.iter().map(|view| view.training.steps().len());
        let steps = counts().max().unwrap_or(0);
        let part = |title, weight, moments: &dyn Fn(&DeviceView) -> Option<Range<Moment>>| {
            let moments = views.iter().map(|view| moments(view).unwrap_or_default()).collect();
            Section { title, moments, weight }
        };
        if steps > most_steps || counts().any(|count| count == 0) {
            let whole = part(WHOLE.to_owned(), 1.0, &|view| {
                Some(Moment::START..view.timeline.end.max(Moment::START.next()))
            });
            return Self::new(views, measure, vec![whole], columns);
        }
        let setup = part(String::new(), SETUP_WEIGHT, &|view| {
            Some(Moment::START..view.training.steps().first()?.start)
        });
        let steps = (0..steps).map(|index| {
            let step = |view: &DeviceView| view.training.steps().get(index).map(|step| step.start..step.end);
            part(format!("Step {}", index + 1), 1.0, &step)
        });
        Self::new(
            views,
            measure,
            Some(setup).filter(Section::has_events).into_iter().chain(steps).collect(),
            columns,
        )
    }

    fn new(views: &[DeviceView], measure: Measure, parts: Vec<Section>, columns: usize) -> Self {
        let total: f64 = parts.iter().map(|part| part.weight).sum();
        let mut overlay = Self { stretches: Vec::new(), curves: vec![Vec::new(); views.len()] };
        let (mut start, mut weight) = (0, 0.0);
        for part in parts {
            weight += part.weight;
            let end = (columns as f64 * weight / total).round() as usize;
            for ((curve, &view), moments) in overlay.curves.iter_mut().zip(views).zip(&part.moments) {
                curve.extend(
                    (0..end - start).map(|column| highest(view, measure, moments, column, end - start)),
                );
            }
            overlay.stretches.push(Stretch { title: part.title, columns: start..end });
            start = end;
        }
        overlay
    }
}

/// The steady step's start, the start of its first backward, the end of its last, and its own end. A program that
/// frees its model before the dump does so in its last step, and that is left out.
fn step_cuts(view: DeviceView) -> Option<[Moment; 4]> {
    let step = view.training.typical_step()?;
    let backwards = || view.training.passes_of(step).iter().filter_map(|pass| pass.backward.as_ref());
    let first = backwards().next().map_or(step.end, |backward| backward.start);
    let last = backwards().next_back().map_or(step.end, |backward| backward.end);
    Some([step.start, first, last, step.end].map(|cut| cut.min(view.training.end_of_work())))
}

/// The most bytes after any of the events that fall to one of `columns` equal parts of the range.
fn highest(
    view: DeviceView,
    measure: Measure,
    moments: &Range<Moment>,
    column: usize,
    columns: usize,
) -> Option<u64> {
    let events = u64::from(moments.end.0 - moments.start.0);
    let edge = |column: usize| Moment(moments.start.0 + (events * column as u64 / columns as u64) as u32);
    let first = edge(column).next();
    let level = match measure {
        Measure::Requested => &view.timeline.requested,
        Measure::Reserved => &view.timeline.reserved,
    };
    // A profiler's timeline does not say what is reserved.
    let is_known = measure == Measure::Requested || level.peak().bytes > 0;
    (events > 0 && is_known).then(|| level.peak_in(first..=edge(column + 1).max(first)).bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::fixtures::open;

    #[test]
    fn a_steady_step_ends_where_it_began_though_the_model_is_freed_after_it() {
        let analysis = open("llama-amp");
        let view = analysis.default_device();
        let [start, .., end] = step_cuts(view).unwrap().map(|cut| view.timeline.requested.at(cut) >> 20);
        assert_eq!((end, view.timeline.requested.at(view.timeline.end)), (start, 0));
    }
}
