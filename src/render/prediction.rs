//! A prediction and an estimate as JSON and as text for people.

use serde::Serialize;
use utoipa::ToSchema;

use super::Align::{Left, Right};
use super::{Document, Markup, Table};
use crate::analysis::DeviceView;
use crate::insight::estimate::{During, Estimate};
use crate::insight::predict::{Fit, Forecast, Prediction, Reserved, Scenario, Status};
use crate::insight::{Capacity, Fidelity};
use crate::model::{Bytes, Category, Percent};

/// The JSON of `vramscope predict`.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct PredictionReport {
    #[serde(flatten)]
    pub prediction: Prediction,
    /// None for a file without segments or without history.
    pub allocator: Option<Reserved>,
    pub fit: Fit,
}

impl PredictionReport {
    pub fn new(view: DeviceView, scenario: &Scenario, capacity: Option<Capacity>) -> Self {
        let prediction = Prediction::new(&Forecast::new(view, scenario));
        let allocator = Reserved::new(view, scenario);
        Self { prediction, allocator, fit: Fit::new(view, scenario, capacity) }
    }

    pub fn summary(&self, markup: Markup) -> String {
        let mut document = Document::new(markup);
        write_peak(&mut document, &self.prediction);
        write_fit(&mut document, &self.fit, self.prediction.is_lower_bound);
        if let Some(reserved) = &self.allocator {
            write_allocator(&mut document, reserved);
        }
        document.finish()
    }
}

fn write_peak(document: &mut Document, prediction: &Prediction) {
    let [peak, low, high, recorded] =
        [prediction.peak_bytes, prediction.low_bytes, prediction.high_bytes, prediction.recorded_peak_bytes]
            .map(Bytes);
    let at_least = if prediction.is_lower_bound { "at least " } else { "" };
    let range = if low.0 < high.0 { format!(" (range {low} to {high})") } else { String::new() };
    document.heading(&format!("Predicted peak: {at_least}{peak}{range}, against {recorded} recorded"));
    let changes = prediction.changes.iter().map(|change| {
        let status = if change.effect.status == Status::Applied { "" } else { " (not applied)" };
        format!("{}{status}: {}", change.title, change.effect.note)
    });
    document.list(changes.chain(prediction.assumptions.iter().map(|&sentence| sentence.to_owned())));

    let mut table = Table::new([("At the peak", Left), ("Recorded", Right), ("Predicted", Right)]);
    let phases = [prediction.recorded_peak_phase, prediction.peak_phase].map(|phase| phase.unwrap_or("-"));
    table.row(["Phase", phases[0], phases[1]].map(str::to_owned));
    for ((key, &before), &after) in
        prediction.recorded_peak_categories.iter().zip(prediction.peak_categories.values())
    {
        if before > 0 || after > 0 {
            let title = key.parse().map_or(key.as_str(), |category: Category| category.title());
            table.row([title.to_owned(), Bytes(before).to_string(), Bytes(after).to_string()]);
        }
    }
    document.table(&table);
}

fn write_fit(document: &mut Document, fit: &Fit, is_lower_bound: bool) {
    if let Some(verdict) = &fit.verdict {
        let (subject, bound) =
            if is_lower_bound { ("Up to the recorded OOM it", "at most ") } else { ("It", "") };
        document.heading("Fit");
        document.paragraph(&format!("{subject} {}", fit_sentence(verdict.fits, verdict.capacity)));
        if let Some(largest) = verdict.largest_batch_scale {
            let cautious = verdict.cautious_batch_scale.filter(|&cautious| cautious < largest);
            let caution =
                cautious.map(|cautious| format!(", or {cautious} times at the high end of the range"));
            document.paragraph(&format!(
                "The largest batch that fits is {bound}{largest} times the recorded one{}.",
                caution.unwrap_or_default()
            ));
        } else if !verdict.fits {
            document.paragraph("No batch size is found that fits.");
        }
    }
    let fits_column = fit.verdict.as_ref().map(|_| ("Fits", Left));
    let mut table = Table::new(
        [("One more change", Left), ("Peak", Right), ("Saves", Right)].into_iter().chain(fits_column),
    );
    for option in &fit.options {
        let cells = [
            option.title.clone(),
            Bytes(option.peak_bytes).to_string(),
            Bytes(option.saved_bytes).to_string(),
        ];
        table
            .row(cells.into_iter().chain(option.fits.map(|fits| if fits { "yes" } else { "no" }.to_owned())));
    }
    document.table(&table);
}

/// To follow "It".
fn fit_sentence(fits: bool, capacity: Capacity) -> String {
    let [total, context] = [capacity.capacity_bytes, capacity.context_bytes].map(Bytes);
    let place = capacity.gpu.map_or(format!("in {total}"), |name| format!("on the {name} ({total})"));
    let verb = if fits { "fits" } else { "does not fit" };
    match context.0 {
        0 => format!("{verb} {place}."),
        _ => format!("{verb} {place}, less {context} for the CUDA context."),
    }
}

fn write_allocator(document: &mut Document, reserved: &Reserved) {
    let Fidelity { allocations, matching_addresses, recorded_reserved_bytes, replayed_reserved_bytes } =
        reserved.replay;
    let share = Percent { part: matching_addresses as u64, whole: allocations as u64 };
    document.heading("Allocator");
    document.paragraph(&format!(
        "Replayed as recorded, the model gives {matching_addresses} of {allocations} allocations their address ({share}) and reserves {}, against {} recorded.",
        Bytes(replayed_reserved_bytes),
        Bytes(recorded_reserved_bytes)
    ));
    let mut table = Table::new([("Settings", Left), ("Reserves", Right), ("Completes in", Right)]);
    for row in &reserved.settings {
        table.row([
            row.name.clone(),
            Bytes(row.reserved_bytes).to_string(),
            Bytes(row.smallest_capacity_bytes).to_string(),
        ]);
    }
    document.table(&table);
    if reserved.is_abridged {
        document
            .paragraph("The trace is long, so these replays and those of Fit leave out its middle steps.");
    }
}

/// The JSON of `vramscope estimate`.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct EstimateReport {
    #[serde(flatten)]
    pub estimate: Estimate,
    /// None where no GPU or capacity was given.
    pub capacity: Option<Capacity>,
    pub fits: Option<bool>,
}

impl EstimateReport {
    pub fn new(estimate: Estimate, capacity: Option<Capacity>) -> Self {
        let fits = capacity.map(|capacity| estimate.peak_bytes <= capacity.usable_bytes);
        Self { estimate, capacity, fits }
    }

    pub fn headline(&self) -> String {
        let is_rough =
            self.estimate.activations_source == "rough" && self.estimate.peak_phase != During::Always;
        let when = match self.estimate.peak_phase {
            During::Always => "",
            During::Backward => " at the start of backward",
            During::Optimizer => " in the optimizer step",
        };
        format!("{} {}{when}.", if is_rough { "Roughly" } else { "About" }, Bytes(self.estimate.peak_bytes))
    }

    pub fn fit(&self) -> Option<String> {
        Some(format!("It {}", fit_sentence(self.fits?, self.capacity?)))
    }

    pub fn summary(&self, markup: Markup) -> String {
        let mut document = Document::new(markup);
        document.heading(&self.headline());
        self.fit().iter().for_each(|sentence| document.paragraph(sentence));
        let mut table = Table::new([("Term", Left), ("Alive", Left), ("Formula", Left), ("Size", Right)]);
        for term in &self.estimate.terms {
            table.row([
                term.title.to_owned(),
                term.during.title().to_owned(),
                term.formula.clone(),
                Bytes(term.bytes).to_string(),
            ]);
        }
        document.table(&table);
        document.paragraph(&format!("Total = {}", self.estimate.formula));
        document.paragraph(&self.estimate.symbols());
        document.list(self.estimate.assumptions.iter().cloned());
        document.finish()
    }
}
