//! The figures of each side of a comparison.

use indexmap::IndexMap;
use serde::Serialize;
use utoipa::ToSchema;

use super::rows::Change;
use crate::analysis::DeviceView;
use crate::report::FindingReport;
use crate::report::{DeviceReport, when};

#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = ComparedRun)]
pub struct Side {
    /// `A`, `B` and so on: what the sentences and tables call it.
    pub letter: String,
    pub name: String,
    pub device: i32,
    pub peak_bytes: u64,
    pub peak_difference_bytes: i64,
    pub peak_event: Option<u32>,
    /// Such as `at the start of backward, step 2`.
    pub peak_when: String,
    #[schema(value_type = std::collections::BTreeMap<String, u64>)]
    pub peak_categories: IndexMap<String, u64>,
    /// 0 for a file that does not tell.
    pub peak_reserved_bytes: u64,
    /// None unless both files tell.
    pub peak_reserved_difference_bytes: Option<i64>,
    /// Whether an OOM ended its work, so that it needs more than its peak.
    pub is_cut_short: bool,
    /// The step that stands for the run after warm-up; none for a trace without steps.
    pub steady_step: Option<u32>,
    pub steady_peak_bytes: Option<u64>,
    pub steady_peak_difference_bytes: Option<i64>,
    pub findings: Vec<FindingReport>,
}

impl Side {
    pub(super) fn new(letter: char, name: &str, view: DeviceView, first: DeviceView) -> Self {
        let steady_bytes =
            |view: DeviceView| view.training.typical_step().map(|step| view.timeline.peak_of(step).bytes);
        let reserved_bytes =
            |view: DeviceView| Some(view.timeline.reserved.peak().bytes).filter(|&bytes| bytes > 0);
        let difference =
            |bytes: &dyn Fn(DeviceView) -> Option<u64>| Some(Change::between(bytes(first)?, bytes(view)?).0);
        let report = DeviceReport::new(view);
        Self {
            letter: letter.to_string(),
            name: name.to_owned(),
            device: report.device,
            peak_bytes: report.peak_bytes,
            peak_difference_bytes: Change::between(first.timeline.peak().bytes, report.peak_bytes).0,
            peak_event: report.peak_event,
            peak_when: when(view, view.timeline.peak().moment).trim_start().to_owned(),
            peak_categories: report.peak_categories,
            peak_reserved_bytes: report.peak_reserved_bytes,
            peak_reserved_difference_bytes: difference(&reserved_bytes),
            is_cut_short: view.training.fatal_oom().is_some(),
            steady_step: view.training.typical_step().map(|step| step.number),
            steady_peak_bytes: steady_bytes(view),
            steady_peak_difference_bytes: difference(&steady_bytes),
            findings: report.findings,
        }
    }

    /// The kinds of finding that ask for a change, each once.
    pub fn faults(&self) -> Vec<&FindingReport> {
        let mut faults: Vec<_> = self.findings.iter().filter(|finding| !finding.is_note()).collect();
        faults.sort_by_key(|finding| (finding.severity, finding.kind));
        faults.dedup_by_key(|finding| finding.kind);
        faults
    }
}
