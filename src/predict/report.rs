//! A prediction as the command and the API give it whole, and as the What if tab asks for it in parts.

use serde::Serialize;
use utoipa::ToSchema;

use super::changes::freeze;
use super::curves::Curves;
use super::fit::{Fit, FitOption, plan_that_has};
use super::forecast::Forecast;
use super::plan::Remedy;
use super::prediction::Prediction;
use super::reserved::{Reserved, UnderSettings};
use super::scenario::Scenario;
use super::words::{self, PeakWords, ReplayWords, VerdictWords};
use crate::analysis::DeviceView;
use crate::capacity::Capacity;
use crate::model::{Bytes, Category, Phase};
use crate::text::Align::{Left, Right};
use crate::text::{Document, Markup, Table};

/// The JSON of `vramscope predict`.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct PredictionReport {
    #[serde(flatten)]
    pub prediction: Prediction,
    pub recorded: Recorded,
    /// None for a file without segments or without history.
    pub allocator: Option<Reserved>,
    pub fit: Fit,
}

/// What the file itself says of the run, each where it does.
#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Recorded {
    /// The samples in one forward, and the tokens in each.
    pub batch: Option<u64>,
    pub length: Option<u64>,
    pub is_sharded: bool,
    pub ranks: Option<u32>,
}

impl Recorded {
    fn new(view: DeviceView) -> Self {
        let (batch, sharding) = (view.training.batch(), view.training.sharding());
        Self {
            batch: batch.map(|batch| batch.size),
            length: batch.and_then(|batch| batch.length),
            is_sharded: sharding.is_some(),
            ranks: sharding.and_then(|sharding| sharding.ranks),
        }
    }
}

/// What the tab's controls are filled in with.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct RecordedAnswer {
    #[serde(flatten)]
    recorded: Recorded,
    /// Names to offer for freezing.
    modules: Vec<String>,
}

impl RecordedAnswer {
    pub fn new(view: DeviceView) -> Self {
        Self { recorded: Recorded::new(view), modules: freeze::suggestions(view.training) }
    }
}

impl PredictionReport {
    pub fn new(
        view: DeviceView,
        scenario: &Scenario,
        capacity: Option<Capacity>,
        recorded_batch: Option<u32>,
    ) -> Self {
        let prediction = Prediction::new(&Forecast::new(view, scenario));
        let allocator = Reserved::new(view, scenario);
        Self {
            prediction,
            recorded: Recorded::new(view),
            allocator,
            fit: Fit::new(view, scenario, capacity, recorded_batch),
        }
    }

    pub fn summary(&self, markup: Markup) -> String {
        let mut document = Document::new(markup);
        write_peak(&mut document, &self.prediction);
        write_fit(&mut document, &self.fit);
        if let Some(reserved) = &self.allocator {
            write_allocator(&mut document, reserved);
        }
        document.finish()
    }
}

#[cfg(has_dry_run)]
impl PredictionReport {
    /// Whether the job fits, and all that the command says of it.
    pub fn verdict_of_dry_run(&self, view: DeviceView, markup: Markup) -> (bool, String) {
        let mut document = Document::new(markup);
        let Some(VerdictWords { fits, answer, details, .. }) = VerdictWords::new(&self.fit) else {
            return (false, String::new());
        };
        // Under a limit of the job's own, it can fail within the GPU's memory.
        let ran_out = view.training.fatal_oom().is_some();
        document.heading(&format!("Dry run: {}", if ran_out { "It ran out of memory." } else { &answer }));
        let peak = self
            .prediction
            .recorded_peak_phase
            .map(|phase| format!(" in {}", phase.in_sentence()))
            .unwrap_or_default();
        let [peak_bytes, reserved] =
            [self.prediction.recorded_peak_bytes, view.timeline.reserved.peak().bytes].map(Bytes);
        document.paragraph(&format!(
            "The peak is {peak_bytes}{peak}. With memory to spare, the allocator reserves {reserved}."
        ));
        if ran_out {
            Remedy::write_all(super::plan_after_oom(view), &mut document);
        } else {
            document.paragraph(details.iter().map(|phrase| &*phrase.text).collect::<String>().trim_start());
            Remedy::write_all(&self.fit.plan, &mut document);
        }
        document.list(view.analysis.snapshot.dry_run.iter().flat_map(|dry_run| dry_run.remarks()));
        (fits && !ran_out, document.finish())
    }
}

fn write_peak(document: &mut Document, prediction: &Prediction) {
    let PeakWords { headline, difference, remark, notes } = PeakWords::new(prediction);
    document.heading(&(headline + &bracketed(difference.as_ref().map(|badge| &*badge.text))));
    document.paragraph(&remark);
    let notes = notes.iter().map(|note| format!("{}{}: {}", note.title, bracketed(note.left_out), note.text));
    document.list(notes.chain(prediction.assumptions.iter().cloned()));

    let mut table = Table::new([("At the peak", Left), ("Recorded", Right), ("Predicted", Right)]);
    let phases =
        [prediction.recorded_peak_phase, prediction.peak_phase].map(|phase| phase.map_or("-", Phase::name));
    table.row(["Phase", phases[0], phases[1]].map(str::to_owned));
    for ((key, &before), &after) in
        prediction.recorded_peak_categories.iter().zip(prediction.peak_categories.values())
    {
        if before > 0 || after > 0 {
            table.row([Category::title_of(key), Bytes(before).to_string(), Bytes(after).to_string()]);
        }
    }
    document.table(&table);
}

fn bracketed(text: Option<&str>) -> String {
    text.map(|text| format!(" ({text})")).unwrap_or_default()
}

fn write_fit(document: &mut Document, fit: &Fit) {
    if let Some(VerdictWords { answer, details, .. }) = VerdictWords::new(fit) {
        document.heading("Fit");
        document.paragraph(&details.iter().fold(answer, |text, phrase| text + &phrase.text));
        Remedy::write_all(&fit.plan, document);
    } else {
        document.paragraph("Add --gpu or --capacity to find the largest batch that fits.");
    }
    let outcome_column = fit.verdict.as_ref().map(|_| ("Then it", Left));
    let mut table = Table::new(
        [("Change to try", Left), ("Peak", Right), ("Saves", Right)].into_iter().chain(outcome_column),
    );
    for option in &fit.options {
        let sizes = [option.peak_bytes, option.saved_bytes].map(|bytes| Bytes(bytes).to_string());
        let outcome = words::outcome(fit, option).map(str::to_owned);
        table.row([option.title.clone()].into_iter().chain(sizes).chain(outcome));
    }
    document.table(&table);
}

fn write_allocator(document: &mut Document, reserved: &Reserved) {
    let ReplayWords { quality, text } = ReplayWords::new(reserved);
    document.heading("Allocator");
    document.paragraph(&format!("{}. {text}", quality.text));
    let mut table = Table::new([("Settings", Left), ("Reserves", Right), ("Needs at least", Right)]);
    for row in &reserved.settings {
        let sizes = [row.reserved_bytes, row.smallest_capacity_bytes].map(|bytes| Bytes(bytes).to_string());
        table.row([row.name.clone()].into_iter().chain(sizes));
    }
    document.table(&table);
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct PeakAnswer {
    #[serde(flatten)]
    prediction: Prediction,
    curves: Curves,
    words: PeakWords,
}

impl PeakAnswer {
    /// `width` is that of the chart, in pixels.
    pub fn new(view: DeviceView, scenario: &Scenario, width: usize) -> Self {
        let forecast = Forecast::new(view, scenario);
        let prediction = Prediction::new(&forecast);
        Self { curves: Curves::new(&forecast, width), words: PeakWords::new(&prediction), prediction }
    }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct FitAnswer {
    /// None until a GPU or a capacity is chosen.
    verdict: Option<VerdictWords>,
    plan: Vec<RemedyRow>,
    options: Vec<OptionRow>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct RemedyRow {
    #[serde(flatten)]
    remedy: Remedy,
    is_chosen: bool,
    outcome: String,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct OptionRow {
    #[serde(flatten)]
    option: FitOption,
    outcome: Option<&'static str>,
}

impl FitAnswer {
    pub fn new(
        view: DeviceView,
        scenario: &Scenario,
        capacity: Option<Capacity>,
        recorded_batch: Option<u32>,
    ) -> Self {
        let fit = Fit::new(view, scenario, capacity, recorded_batch);
        let plan = if fit.plan.is_empty() { plan_that_has(view, scenario, &fit) } else { fit.plan.clone() };
        let row =
            |option: &FitOption| OptionRow { option: option.clone(), outcome: words::outcome(&fit, option) };
        Self {
            verdict: VerdictWords::new(&fit),
            plan: plan
                .into_iter()
                .map(|remedy| RemedyRow {
                    outcome: remedy.outcome(),
                    is_chosen: remedy.scenario == *scenario,
                    remedy,
                })
                .collect(),
            options: fit.options.iter().map(row).collect(),
        }
    }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct AllocatorAnswer {
    settings: Vec<UnderSettings>,
    words: ReplayWords,
}

impl AllocatorAnswer {
    /// None for a file without segments or without history.
    pub fn new(view: DeviceView, scenario: &Scenario) -> Option<Self> {
        Reserved::new(view, scenario)
            .map(|reserved| Self { words: ReplayWords::new(&reserved), settings: reserved.settings })
    }
}
