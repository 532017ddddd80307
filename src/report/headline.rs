//! The answer in a line: how high the peak is, when it comes, and what most of it is.

use crate::analysis::{DeviceView, Stackless, Tally};
use crate::findings::{self, Kind};
use crate::model::{Bytes, Category, Moment, Percent, Phase, PhaseSpan, is_most};
use crate::text::capitalised;
use crate::training::Label;

/// The share of a span's events that count as its start, and as its end.
const EDGE_SHARE: f64 = 0.1;

/// What ends a run comes first.
pub fn headline(view: DeviceView) -> String {
    let findings = findings::of(view);
    let leaks = findings.iter().filter(|finding| finding.kind == Kind::Leak);
    let alarm = match leaks.map(|leak| leak.bytes).sum() {
        _ if !view.ooms.is_empty() => "Out of memory. ".to_owned(),
        0 => String::new(),
        bytes => format!("Leaks {} a step. ", Bytes(bytes)),
    };
    alarm + &peak(view)
}

fn peak(view: DeviceView) -> String {
    let peak = view.timeline.peak();
    let level = if view.timeline.has_history() {
        format!("Peak {}{}.", Bytes(peak.bytes), when(view, peak.moment))
    } else {
        format!("{} in use when the snapshot was taken.", Bytes(peak.bytes))
    };
    let alive = view.timeline.alive_at(peak.moment);
    let Some(&(label, bytes)) = Tally::of(view, alive.iter().copied()).largest_labels().first() else {
        return level;
    };
    let share = Percent { part: bytes, whole: peak.bytes };
    match &view.analysis.labels[label] {
        Label::BuiltIn(Category::Other) if !is_most(Stackless::among(view, &alive).bytes, bytes) => {
            format!("{level} Tensors made outside the model are {share} of it.")
        }
        Label::BuiltIn(Category::Other) => {
            format!("{level} {share} of it cannot be classified.")
        }
        label @ (Label::Custom(_)
        | Label::BuiltIn(
            Category::OptimizerState | Category::Workspace | Category::Communication | Category::KvCache,
        )) => format!("{level} {} is {share} of it.", capitalised(label.title())),
        label => format!("{level} {} are {share} of it.", label.title()),
    }
}

/// With a leading space, or empty.
pub fn when(view: DeviceView, moment: Moment) -> String {
    let Some(span) = view.training.phases().at(moment) else {
        return if moment == Moment::START { " before the first event".to_owned() } else { String::new() };
    };
    let step = view.training.step_at(moment).map(|step| format!(", step {}", step.number));
    let is_cut_short =
        view.ooms.iter().any(|&oom| view.training.phases().at(Moment::after(oom)) == Some(span));
    let position = if is_cut_short { "in" } else { position(span, moment) };
    format!(" {position} {}{}", span.phase.in_sentence(), step.unwrap_or_default())
}

fn position(span: PhaseSpan, moment: Moment) -> &'static str {
    let progress = f64::from(moment.0 - span.start.0) / f64::from(span.end.0 - span.start.0);
    match span.phase {
        Phase::Forward | Phase::Backward if progress <= EDGE_SHARE => "at the start of",
        Phase::Forward | Phase::Backward if progress >= 1.0 - EDGE_SHARE => "at the end of",
        _ => "in",
    }
}
