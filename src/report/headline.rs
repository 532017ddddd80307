//! The answer in a line: how high the peak is, when it comes, and what most of it is.

use crate::analysis::{DeviceView, Stackless, Tally};
use crate::findings::{self, Finding, MAY_SLEEP};
use crate::model::{Bytes, Category, Moment, Percent, Phase, PhaseSpan, StackId, is_most, reaches};
use crate::text::capitalised;
use crate::training::Label;

/// The share of a span's events that count as its start, and as its end.
const EDGE_SHARE: f64 = 0.1;
/// From this share of the peak on, what nothing explains is worth its place in the headline.
const NOTABLE_SHARE: f64 = 0.05;
/// How the headline of a dry run begins.
pub const DRY_RUN: &str = "Dry run. ";

pub fn headline(view: DeviceView) -> String {
    with(view, findings::of(view))
}

/// What ends a run comes first.
pub fn with(view: DeviceView, findings: &[Finding]) -> String {
    let headline = of_run(view, findings);
    if view.analysis.snapshot.dry_run.is_none() {
        return headline;
    }
    let too_small = view
        .device
        .gpu
        .as_ref()
        .filter(|gpu| view.timeline.peak().bytes > gpu.total_bytes.saturating_sub(gpu.outside_bytes));
    let verdict =
        too_small.map(|gpu| format!("It does not fit in {}. ", Bytes(gpu.total_bytes))).unwrap_or_default();
    format!("{DRY_RUN}{verdict}{headline}")
}

fn of_run(view: DeviceView, findings: &[Finding]) -> String {
    let leak = findings::leak_pace(findings).map(|pace| format!("Leaks {pace}. ")).unwrap_or_default();
    let sleeping = findings.iter().find(|finding| finding.verdict == Some(MAY_SLEEP));
    let sleeping = sleeping.map(|note| format!(" {}", note.words.title)).unwrap_or_default();
    match findings.first().and_then(|first| first.diagnosis.as_ref()) {
        Some(oom) if oom.is_recovered => format!("{leak}Recovered from an OOM. {}{sleeping}", peak(view)),
        // The cause says what filled the memory.
        Some(oom) => {
            let (place, peak) = (when(view, findings[0].moment), Bytes(view.timeline.peak().bytes));
            format!("Out of memory{place}: {}. Peak {peak}.", oom.summary)
        }
        None => format!("{leak}{}{sleeping}", peak(view)),
    }
}

fn level(view: DeviceView) -> String {
    let peak = view.timeline.peak();
    if view.timeline.has_history() {
        let is_partial = view.analysis.snapshot.source.lacks_older_memory();
        let without = if is_partial { ", without what was allocated before the profile" } else { "" };
        format!("Peak {}{}{without}.", Bytes(peak.bytes), when(view, peak.moment))
    } else {
        format!("{} in use when the snapshot was taken.", Bytes(peak.bytes))
    }
}

fn peak(view: DeviceView) -> String {
    let (peak, level) = (view.timeline.peak(), level(view));
    let alive = view.timeline.alive_at(peak.moment);
    let Some(&(label, bytes)) = Tally::of(view, alive.iter().copied()).largest_labels().first() else {
        return level;
    };
    let share = |part| Percent { part, whole: peak.bytes };
    let mut unexplained = view.training.only(Category::Other, &alive);
    unexplained
        .retain(|&id| view.timeline[id].is_older_than_trace() && view.timeline[id].stack == StackId::EMPTY);
    let earlier_bytes = if view.timeline.has_history() { view.timeline.bytes_of(&unexplained) } else { 0 };
    let recording = if view.analysis.snapshot.source.has_segments() { "recording" } else { "profile" };
    let probably = if view.is_uncertain(label) { "probably " } else { "" };
    let most = match &view.analysis.labels[label] {
        Label::BuiltIn(Category::Other) if is_most(earlier_bytes, bytes) => {
            return format!("{level} {} of it was allocated before the {recording}.", share(earlier_bytes));
        }
        Label::BuiltIn(Category::Other) if !is_most(Stackless::among(view, alive).bytes, bytes) => {
            format!("Tensors made outside the model are {} of it", share(bytes))
        }
        Label::BuiltIn(Category::Other) => {
            return format!("{level} {} of it cannot be classified.", share(bytes));
        }
        label @ (Label::Custom(_)
        | Label::BuiltIn(
            Category::OptimizerState | Category::Workspace | Category::Communication | Category::KvCache,
        )) => format!("{} is {probably}{} of it", capitalised(label.title()), share(bytes)),
        label => format!("{} are {probably}{} of it", label.title(), share(bytes)),
    };
    if earlier_bytes > 0 && reaches(earlier_bytes, NOTABLE_SHARE, peak.bytes) {
        format!("{level} {most}, and {} was allocated before the {recording}.", share(earlier_bytes))
    } else {
        format!("{level} {most}.")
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
