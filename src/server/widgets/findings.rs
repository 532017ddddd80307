//! The findings at the top of the snapshot page.

use askama::Template;

use crate::analysis::DeviceView;
use crate::findings::FindingReport;
use crate::model::{Bytes, MIB};

/// With more, the chart would be pushed off a laptop's screen.
const ROWS_SHOWN: usize = 3;

#[derive(Template)]
#[template(path = "findings.html")]
pub struct Findings {
    device: i32,
    peak_bytes: u64,
    findings: Vec<FindingReport>,
}

impl askama::filters::HtmlSafe for Findings {}

impl Findings {
    pub fn new(view: DeviceView) -> Self {
        Self {
            device: view.device.id.0,
            peak_bytes: view.timeline.peak().bytes,
            findings: FindingReport::all(view),
        }
    }

    /// The first that calls for action.
    fn is_open(&self, index: &usize) -> bool {
        self.findings.iter().position(|finding| finding.severity == "error") == Some(*index)
    }

    fn is_fold_before(&self, index: &usize) -> bool {
        *index == ROWS_SHOWN && self.is_folded()
    }

    /// One finding more takes no more room than the line that would hide it, and a leak is never hidden.
    fn is_folded(&self) -> bool {
        let hidden = self.findings.get(ROWS_SHOWN..).unwrap_or_default();
        hidden.len() > 1 && hidden.iter().all(|finding| finding.severity != "error")
    }

    /// As links count: -1 is the state before the first event.
    fn cursor(finding: &FindingReport) -> i64 {
        finding.event.map_or(-1, i64::from)
    }

    fn gibibytes(bytes: &u64) -> u64 {
        bytes / (1024 * MIB)
    }
}
