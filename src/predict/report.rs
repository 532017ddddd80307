//! A prediction as JSON and as text for people.

use serde::Serialize;
use utoipa::ToSchema;

use crate::allocator::Fidelity;
use crate::analysis::DeviceView;
use crate::capacity::Capacity;
use crate::model::{Bytes, Category, Percent};
use crate::predict::{Fit, FitVerdict, Forecast, Prediction, Reserved, Scenario, Status};
use crate::text::Align::{Left, Right};
use crate::text::{Document, Markup, Table};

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

    /// With the recording's batch size, which no snapshot holds, the largest batch is a size and not a multiple.
    pub fn summary(&self, markup: Markup, recorded_batch: Option<u32>) -> String {
        let mut document = Document::new(markup);
        write_peak(&mut document, &self.prediction);
        let is_lower_bound = self.prediction.is_lower_bound;
        match &self.fit.verdict {
            Some(verdict) => write_verdict(&mut document, verdict, &self.prediction, recorded_batch),
            None => document.paragraph("Add --gpu or --capacity to find the largest batch that fits."),
        }
        document.table(&options(&self.fit, is_lower_bound));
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
            table.row([Category::title_of(key), Bytes(before).to_string(), Bytes(after).to_string()]);
        }
    }
    document.table(&table);
}

fn write_verdict(
    document: &mut Document,
    verdict: &FitVerdict,
    prediction: &Prediction,
    recorded_batch: Option<u32>,
) {
    let (subject, bound) =
        if prediction.is_lower_bound { ("Up to the recorded OOM it", "at most ") } else { ("It", "") };
    document.heading("Fit");
    document.paragraph(&format!("{subject} {}", verdict.capacity.verdict(verdict.fits)));
    if !verdict.fits && prediction.peak_bytes <= verdict.capacity.usable_bytes {
        document.paragraph("The peak alone would, but not with the allocator's rounding and gaps.");
    }
    let batch = |scale: Option<f64>| {
        let scale = scale?;
        let batch = recorded_batch.map_or(scale, |recorded| (scale * f64::from(recorded)).floor());
        (batch > 0.0).then_some(batch)
    };
    if let Some(largest) = batch(verdict.largest_batch_scale) {
        let (times, of_recorded) =
            if recorded_batch.is_some() { ("", "") } else { (" times", " the recorded one") };
        let cautious = batch(verdict.cautious_batch_scale).filter(|&cautious| cautious < largest);
        let caution =
            cautious.map(|cautious| format!(", or {cautious}{times} to be safe")).unwrap_or_default();
        document.paragraph(&format!(
            "The largest batch that fits is {bound}{largest}{times}{of_recorded}{caution}."
        ));
    } else if !verdict.fits {
        document.paragraph("No batch size is found that fits.");
    }
}

fn options(fit: &Fit, is_lower_bound: bool) -> Table {
    let fits_column = fit.verdict.as_ref().map(|_| ("Fits", Left));
    let mut table = Table::new(
        [("Change to try", Left), ("Peak", Right), ("Saves", Right)].into_iter().chain(fits_column),
    );
    // The rest of a step that failed is unknown, and may well fail too.
    let yes = if is_lower_bound { "up to the OOM" } else { "yes" };
    for option in &fit.options {
        let sizes = [option.peak_bytes, option.saved_bytes].map(|bytes| Bytes(bytes).to_string());
        let fits = option.fits.map(|fits| if fits { yes } else { "no" }.to_owned());
        table.row([option.title.clone()].into_iter().chain(sizes).chain(fits));
    }
    table
}

fn write_allocator(document: &mut Document, reserved: &Reserved) {
    let Fidelity { allocations, matching_addresses, recorded_reserved_bytes, replayed_reserved_bytes } =
        reserved.replay;
    let share = Percent { part: matching_addresses as u64, whole: allocations as u64 };
    document.heading("Allocator");
    document.paragraph(&format!(
        "A replay of the allocator reproduces {matching_addresses} of {allocations} recorded addresses \
         ({share}), and reserves {} against {} recorded.",
        Bytes(replayed_reserved_bytes),
        Bytes(recorded_reserved_bytes)
    ));
    let mut table = Table::new([("Settings", Left), ("Reserves", Right), ("Needs at least", Right)]);
    for row in &reserved.settings {
        let sizes = [row.reserved_bytes, row.smallest_capacity_bytes].map(|bytes| Bytes(bytes).to_string());
        table.row([row.name.clone()].into_iter().chain(sizes));
    }
    document.table(&table);
    if reserved.is_abridged {
        document
            .paragraph("The trace is long, so these replays and those of Fit leave out its middle steps.");
    }
}
