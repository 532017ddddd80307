//! The comparison of runs, defined once for `vramscope diff`, the API and the page.

mod words;

use indexmap::IndexMap;
use serde::Serialize;
use utoipa::ToSchema;

pub use words::Change;

use super::headline::when;
use super::{DeviceReport, FindingReport};
use crate::analysis::DeviceView;
use crate::insight::compare::{self, Basis, Row, State};
use crate::insight::{steady_step, step_peak};

/// Runs held against the first of them. A negative difference means less memory than in the first.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Comparison {
    /// How the overall peaks differ.
    pub headline: String,
    /// The steady steps, what changed and what did not, and what makes the runs hard to compare.
    pub remarks: Vec<String>,
    /// The moment of each run that `categories`, `lines` and `layers` describe.
    pub at: Basis,
    pub runs: Vec<ComparedRun>,
    /// Here and below, the largest difference comes first.
    pub categories: Vec<Difference>,
    pub lines: Vec<Difference>,
    pub layers: Vec<Difference>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ComparedRun {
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
    pub peak_reserved_bytes: u64,
    /// The step that stands for the run after warm-up; none for a trace without steps.
    pub steady_step: Option<u32>,
    pub steady_peak_bytes: Option<u64>,
    pub steady_peak_difference_bytes: Option<i64>,
    pub findings: Vec<FindingReport>,
}

/// One category, line or layer in every run.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Difference {
    /// A category's or layer's key, or a line as the first run numbers it; `none` for what has no line or layer.
    pub key: String,
    pub title: String,
    /// One for each run.
    pub bytes: Vec<u64>,
    /// One for each run, so the first is 0.
    pub difference_bytes: Vec<i64>,
}

impl Comparison {
    /// One letter each, and as many curves as can be told apart.
    pub const MOST_RUNS: usize = 8;

    /// There must be a run, and at most [`Self::MOST_RUNS`].
    pub fn new(named: &[(String, DeviceView)], at: Basis) -> Self {
        let states: Vec<_> = named.iter().map(|&(_, view)| State::new(view, at)).collect();
        let differences = |rows: Vec<Row>| rows.into_iter().map(Difference::new).collect();
        let run =
            |(letter, (name, view)): (char, &(String, _))| ComparedRun::new(letter, name, *view, named[0].1);
        let mut comparison = Self {
            headline: String::new(),
            remarks: Vec::new(),
            at,
            runs: ('A'..).zip(named).map(run).collect(),
            categories: differences(compare::by_category(&states)),
            lines: differences(compare::by_line(&states)),
            layers: differences(compare::by_layer(&states)),
        };
        (comparison.headline, comparison.remarks) = words::describe(&comparison);
        comparison
    }
}

impl ComparedRun {
    fn new(letter: char, name: &str, view: DeviceView, first: DeviceView) -> Self {
        let steady_bytes = |view| steady_step(view).map(|step| step_peak(view, step).bytes);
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
            steady_step: steady_step(view).map(|step| step.number),
            steady_peak_bytes: steady_bytes(view),
            steady_peak_difference_bytes: steady_bytes(first)
                .zip(steady_bytes(view))
                .map(|(before, after)| Change::between(before, after).0),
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

impl Difference {
    fn new(Row { key, title, bytes }: Row) -> Self {
        let difference_bytes = bytes.iter().map(|&other| Change::between(bytes[0], other).0).collect();
        Self { key, title, bytes, difference_bytes }
    }

    pub fn has_changed(&self) -> bool {
        self.difference_bytes.iter().any(|&bytes| bytes != 0)
    }
}
