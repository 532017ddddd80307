//! The report on one snapshot, defined once for the command line, the API and the pages.

mod finding;
mod headline;
mod holders;
mod text;

use std::fmt;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use finding::{AccountPart, FindingReport, LineReport, OomReport, Outlook};
pub use headline::{headline, when};
use holders::Holders;
pub use holders::{HeldBy, ModuleReport};
pub(crate) use text::{Breakdown, INFERRED_MODULES};

use crate::analysis::{Analysis, DeviceView, Stackless, Tally, bytes_by_key};
use crate::findings;
use crate::model::{Bytes, DeviceId, DryRun, GpuNote};
use crate::parallel::beside;

/// What a snapshot holds, device by device. Its JSON form is that of `vramscope report --format json`.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Report {
    /// The device that ran out of memory, else the one with the highest peak.
    pub default_device: i32,
    pub devices: Vec<DeviceReport>,
    /// What is odd about the file, in whole sentences.
    pub warnings: Vec<String>,
    /// Only for a file of `vramscope run --dry`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dry_run: Option<DryRun>,
    /// Only with `--max-peak`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
}

/// One device's peak and totals. Sizes are requested bytes unless their name says otherwise.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct DeviceReport {
    /// The GPU's index, or -1 for host memory.
    pub device: i32,
    pub headline: String,
    /// False for a file that holds one state and no timeline.
    pub has_history: bool,
    pub events: usize,
    pub allocations: usize,
    pub steps: usize,
    /// How many requests failed for lack of memory.
    pub ooms: usize,
    /// How much the allocator could reserve, where an OOM or `--capacity` tells.
    pub capacity_bytes: Option<u64>,
    /// Only in a file from vramscope's recorder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<GpuNote>,
    /// An OOM first, then by severity, then by the bytes at stake.
    pub findings: Vec<FindingReport>,
    /// The most requested bytes alive at once.
    pub peak_bytes: u64,
    /// The first event after which the peak holds; none if it holds before the first.
    pub peak_event: Option<u32>,
    /// `setup`, `forward`, `backward`, `optimizer`, `zero_grad` or `user`.
    pub peak_phase: Option<&'static str>,
    /// Counted from 1 within the trace.
    pub peak_step: Option<u32>,
    /// The peak by category, and by label where rules add any.
    #[schema(value_type = std::collections::BTreeMap<String, u64>)]
    pub peak_categories: IndexMap<String, u64>,
    /// The keys of those that rest on weak evidence.
    pub uncertain_categories: Vec<String>,
    /// The lines of code that hold the most at the peak.
    pub peak_lines: Vec<LineReport>,
    /// The modules that hold memory at the peak, the largest first.
    pub peak_modules: Vec<ModuleReport>,
    /// Whether the recorder named them. If not, their names are inferred from stacks.
    pub has_recorded_modules: bool,
    /// How much of the peak was classified without a stack.
    pub peak_inferred_bytes: u64,
    /// The recording option that would give those bytes a stack.
    pub recording_advice: Option<&'static str>,
    /// As `torch.cuda.max_memory_allocated()`, within the trace.
    pub peak_allocated_bytes: u64,
    /// As `torch.cuda.max_memory_reserved()`, within the trace.
    pub peak_reserved_bytes: u64,
    pub final_requested_bytes: u64,
    pub final_allocated_bytes: u64,
    pub final_reserved_bytes: u64,
    /// The tables of its text form.
    #[serde(skip)]
    pub(crate) breakdown: Breakdown,
}

impl Report {
    pub fn new(analysis: &Analysis) -> Self {
        Self::for_gpus_of(analysis, None, HeldBy::default())
    }

    /// Their size tells how long a leak can go on, and what was held outside the allocator at an OOM.
    pub(crate) fn for_gpus_of(analysis: &Analysis, capacity_bytes: Option<u64>, by: HeldBy) -> Self {
        let report = |view: DeviceView| {
            let capacity_bytes = capacity_bytes.filter(|_| view.device.id != DeviceId::HOST);
            let (_, report) =
                beside(|| view.training.module_tree(), || DeviceReport::on(view, capacity_bytes));
            let peak = view.timeline.peak().moment;
            DeviceReport {
                breakdown: Breakdown::new(view, peak, &view.timeline.alive_at(peak), &[by]),
                ..report
            }
        };
        Self {
            default_device: analysis.default_device().device.id.0,
            devices: analysis.devices().map(report).collect(),
            warnings: analysis.warnings().cloned().collect(),
            dry_run: analysis.snapshot.dry_run.clone(),
            budget: None,
        }
    }

    pub(crate) fn set_budget(&mut self, max_peak_bytes: u64) {
        let fullest =
            self.devices.iter().max_by_key(|device| (device.device != DeviceId::HOST.0, device.peak_bytes));
        self.budget = fullest.map(|fullest| Budget {
            max_peak_bytes,
            device: fullest.device,
            peak_bytes: fullest.peak_bytes,
            peak_reserved_bytes: fullest.peak_reserved_bytes,
            is_exceeded: fullest.peak_bytes > max_peak_bytes,
            ran_out_of_memory: self.devices.iter().any(|device| device.ooms > 0),
        });
    }
}

impl DeviceReport {
    pub(crate) fn new(view: DeviceView) -> Self {
        Self::on(view, None)
    }

    fn on(view: DeviceView, capacity_bytes: Option<u64>) -> Self {
        let given = capacity_bytes.map(|bytes| findings::on_device(view, Some(bytes)));
        let findings = given.as_deref().unwrap_or_else(|| findings::of(view));
        let DeviceView { analysis, timeline, training, .. } = view;
        let peak = timeline.peak();
        let (peak_allocated_bytes, final_allocated_bytes) = timeline.allocated_peak_and_end();
        let alive = timeline.alive_at(peak.moment);
        let tally = Tally::of(view, alive.iter().copied());
        let inferred = Stackless::among(view, alive.iter().copied());
        let holders = Holders { view, ids: &alive, whole_bytes: peak.bytes };
        let uncertain = analysis.labels.iter().filter(|&(id, _)| view.is_uncertain(id));
        Self {
            device: view.device.id.0,
            headline: headline::with(view, findings),
            has_history: timeline.has_history(),
            events: view.device.events.len(),
            allocations: timeline.allocations.len(),
            steps: training.steps().len(),
            ooms: view.ooms.len(),
            capacity_bytes: capacity_bytes.or(view.capacity_bytes()),
            gpu: view.device.gpu.clone(),
            findings: FindingReport::all(view, findings, capacity_bytes),
            peak_bytes: peak.bytes,
            peak_event: peak.moment.event().map(|event| event.0),
            peak_phase: training.phases().at(peak.moment).map(|span| span.phase.key()),
            peak_step: training.step_at(peak.moment).map(|step| step.number),
            peak_categories: bytes_by_key(view, tally.label_bytes),
            uncertain_categories: uncertain.map(|(_, label)| label.key().to_owned()).collect(),
            peak_lines: holders.lines(),
            peak_modules: holders.modules(),
            has_recorded_modules: training.module_tree().is_recorded,
            peak_inferred_bytes: inferred.bytes,
            recording_advice: inferred.advice,
            peak_allocated_bytes,
            peak_reserved_bytes: timeline.reserved.peak().bytes,
            final_requested_bytes: timeline.requested.at(timeline.end),
            final_allocated_bytes,
            final_reserved_bytes: timeline.reserved.at(timeline.end),
            breakdown: Breakdown::default(),
        }
    }
}

/// The default device's peak. The catalogue stores it, so a missing key reads as its default.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct PeakSummary {
    pub device: i32,
    pub headline: String,
    pub peak_bytes: u64,
    pub peak_reserved_bytes: u64,
    #[schema(value_type = std::collections::BTreeMap<String, u64>)]
    pub peak_categories: IndexMap<String, u64>,
    pub ooms: u64,
    /// Whether the program went on working after its last OOM.
    pub has_recovered: bool,
    /// Whether it has no step at all, as when the program fails while it sets up.
    pub is_stepless: bool,
    pub is_dry_run: bool,
}

impl PeakSummary {
    pub fn new(analysis: &Analysis) -> Self {
        Self::of(&DeviceReport::new(analysis.default_device()))
    }

    /// Whether an OOM ended the work, so that it needs more than its peak.
    pub fn is_cut_short(&self) -> bool {
        self.ooms > 0 && !self.has_recovered
    }

    pub(crate) fn of(report: &DeviceReport) -> Self {
        Self {
            device: report.device,
            headline: report.headline.clone(),
            peak_bytes: report.peak_bytes,
            peak_reserved_bytes: report.peak_reserved_bytes,
            peak_categories: report.peak_categories.clone(),
            ooms: report.ooms as u64,
            is_stepless: report.steps == 0,
            has_recovered: report
                .findings
                .iter()
                .filter_map(|finding| finding.oom.as_ref())
                .any(|oom| oom.is_recovered),
            is_dry_run: report.headline.starts_with(headline::DRY_RUN),
        }
    }
}

/// The outcome of `--max-peak`. It displays as a sentence.
#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Budget {
    pub max_peak_bytes: u64,
    /// The GPU with the highest peak; the host only if it is alone.
    pub device: i32,
    pub peak_bytes: u64,
    /// The most that this GPU reserved, which the budget does not count.
    pub peak_reserved_bytes: u64,
    pub is_exceeded: bool,
    /// Whether a request failed on any device, so that the run needs more than its peak.
    pub ran_out_of_memory: bool,
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (verdict, side) = if self.is_exceeded { ("Over", "above") } else { ("Within", "below") };
        write!(
            f,
            "{verdict} budget: {} peaks at {}, {} {side} the limit of {}.",
            DeviceId(self.device),
            Bytes(self.peak_bytes),
            Bytes(self.peak_bytes.abs_diff(self.max_peak_bytes)),
            Bytes(self.max_peak_bytes)
        )?;
        if self.peak_reserved_bytes > 0 {
            write!(f, " It reserves {}.", Bytes(self.peak_reserved_bytes))?;
        }
        if self.ran_out_of_memory {
            f.write_str(" The run ran out of memory, so it needs more than that peak.")?;
        }
        Ok(())
    }
}
