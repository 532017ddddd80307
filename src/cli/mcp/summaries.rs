//! The tools that answer as `vramscope report`, `diff` and `predict` do.

use std::num::NonZeroU32;
use std::path::PathBuf;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Deserialize;

use super::shelf::{Shelf, Subject, within_budget};
use super::tool::Question;
use crate::analysis::DeviceView;
use crate::capacity::CapacityChoice;
use crate::cli::diff;
use crate::cli::failure::Failure;
use crate::cli::input::DeviceChoice;
use crate::compare::{Basis, Comparison};
use crate::explore::view::event_of;
use crate::memory::{Need, Work};
use crate::predict::{PredictionReport, Scenario};
use crate::report::{self, HeldBy};
use crate::text::{Document, FieldError, Markup};

#[derive(Deserialize, JsonSchema)]
pub struct Report {
    #[serde(flatten)]
    subject: Subject,
    /// The GPU's memory, such as 80GiB. It tells how long a leak lasts, and what others held at an OOM.
    capacity: Option<String>,
}

impl Question for Report {
    const NAME: &str = "report";
    const DESCRIPTION: &str = "Begin here. For one device of a PyTorch memory snapshot: the peak by category and by its \
        largest lines of code, the cause of an out-of-memory error with plans that fit, and findings such as leaks and \
        fragmentation, each with its event and a fix. It also gives the headlines of the other devices.";

    fn answer(self, shelf: &Shelf) -> Result<String, Failure> {
        let capacity = self.capacity.map(|size| size.parse::<ByteSize>()).transpose();
        let capacity =
            capacity.map_err(|_| Failure::about("capacity", "Give a size with its unit, such as 80GiB."))?;
        shelf.with_device(&self.subject, Work::View, |device| {
            let capacity_bytes = capacity.map(|size| size.as_u64());
            let mut report = report::Report::for_gpus_of(device.analysis, capacity_bytes, HeldBy::Line);
            let others = report.devices.extract_if(.., |other| other.device != device.device.id.0);
            let others: Vec<_> =
                others.map(|other| format!("device={}: {}", other.device, other.headline)).collect();
            let mut more = Document::new(Markup::Text);
            more.paragraph(&landmarks(device));
            if !others.is_empty() {
                more.heading("Other devices");
                more.list(others);
            }
            Ok(format!("{}\n{}", report.summary(Markup::Text), more.finish()))
        })
    }
}

/// The events that are worth a call of `alive`.
fn landmarks(device: DeviceView) -> String {
    let (peak, last) = (device.timeline.peak(), event_of(device.timeline.end));
    let oom = device.ooms.last().map(|oom| format!(", the last OOM at event {}", oom.0)).unwrap_or_default();
    format!(
        "The peak of {} bytes is at event {}{oom}, and the dump after event {last}. Only the largest lines are listed: \
         `alive` has more, at any event, also by module and with the ids of blocks.",
        peak.bytes,
        event_of(peak.moment)
    )
}

#[derive(Deserialize, JsonSchema)]
pub struct Compare {
    /// Absolute paths: the baseline, then the snapshots to hold against it.
    #[schemars(length(min = 2, max = Comparison::MOST_RUNS))]
    files: Vec<PathBuf>,
    /// Where the differences are taken.
    #[serde(default)]
    at: Basis,
    #[serde(flatten)]
    device: DeviceChoice,
}

impl Question for Compare {
    const NAME: &str = "compare";
    const DESCRIPTION: &str = "What changed from the first snapshot to each of the others: the peaks, and the largest \
        differences by category, module, line of code and layer type. Use it to check a fix, to find what a commit \
        cost, or to hold the ranks of a job against each other.";

    fn answer(self, shelf: &Shelf) -> Result<String, Failure> {
        if !(2..=Comparison::MOST_RUNS).contains(&self.files.len()) {
            return Err(Failure::about("files", format!("Give 2 to {} snapshots.", Comparison::MOST_RUNS)));
        }
        let analyses: Vec<_> = self.files.iter().map(|file| shelf.open(file)).collect::<Result<_, _>>()?;
        let need =
            analyses.iter().map(|analysis| analysis.need(Work::Comparison)).fold(Need::default(), Need::and);
        within_budget(need, || {
            let mut runs = Vec::new();
            for (file, analysis) in self.files.iter().zip(&analyses) {
                let view =
                    self.device.pick(analysis).map_err(|error| Failure::about(file.display(), error))?;
                runs.push((diff::name(file, &self.files), view));
            }
            let comparison = Comparison::new(&runs, self.at);
            Ok(comparison.summary(Markup::Text) + &unlisted_changes(&comparison))
        })
    }
}

fn unlisted_changes(comparison: &Comparison) -> String {
    let tables =
        [("modules", &comparison.modules), ("lines", &comparison.lines), ("layers", &comparison.layers)];
    let counts = tables.map(|(name, rows)| (name, rows.iter().filter(|row| row.has_changed()).count()));
    let long = counts.into_iter().filter(|&(_, count)| count > Comparison::ROWS_LISTED);
    long.map(|(name, count)| {
        format!(
            "\nOf the {count} {name} that changed, all but the first {} are left out.",
            Comparison::ROWS_LISTED
        )
    })
    .collect()
}

#[derive(Deserialize, JsonSchema)]
pub struct Predict {
    #[serde(flatten)]
    subject: Subject,
    #[serde(flatten)]
    scenario: Scenario,
    #[serde(flatten)]
    capacity: CapacityChoice,
    /// The recording's batch size, to give the largest batch as a size. By default as the recorder noted it.
    recorded_batch: Option<NonZeroU32>,
}

impl Question for Predict {
    const NAME: &str = "predict";
    const DESCRIPTION: &str = "Predicts the peak of the recorded run after any combination of changes, such as another \
        batch size, checkpointing, mixed precision, LoRA or sharding, with its range and assumptions. With `gpu` or \
        `capacity` it says whether that fits, the largest batch that does, and which further changes would make it fit.";

    fn answer(self, shelf: &Shelf) -> Result<String, Failure> {
        let wrong = |error: FieldError| Failure::about(error.field, error);
        self.scenario.check().map_err(wrong)?;
        let (capacity, batch) = (self.capacity.resolve().map_err(wrong)?, self.recorded_batch.map(u32::from));
        shelf.with_device(&self.subject, Work::Prediction, |device| {
            Ok(PredictionReport::new(device, &self.scenario, capacity, batch).summary(Markup::Text))
        })
    }
}
