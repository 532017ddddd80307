//! The findings at the top of the snapshot page.

use askama::Template;

use super::bar::Bar;
use crate::analysis::DeviceView;
use crate::findings;
use crate::model::{Bytes, MIB};
use crate::predict::Scenario;
use crate::report::{FindingReport, OomReport};
use crate::text::counted;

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
            findings: FindingReport::all(view, findings::of(view), None),
        }
    }

    /// The first that calls for action.
    fn is_open(&self, index: &usize) -> bool {
        self.findings.iter().position(|finding| finding.severity == "error") == Some(*index)
    }

    fn is_fold_before(&self, index: &usize) -> bool {
        *index == self.shown() && self.is_folded()
    }

    fn is_folded(&self) -> bool {
        self.shown() < self.findings.len()
    }

    /// Notes fold away behind anything worse, and an error is never hidden. Otherwise, one finding more takes no
    /// more room than the line that would hide it.
    fn shown(&self) -> usize {
        let count = |severity| self.findings.iter().filter(|finding| finding.severity == severity).count();
        let (errors, faults) = (count("error"), count("error") + count("warning"));
        let worth = if faults > 0 { faults } else { self.findings.len() };
        if worth > ROWS_SHOWN + 1 { ROWS_SHOWN.max(errors + 1) } else { worth }
    }

    fn fold_title(&self) -> String {
        let hidden = &self.findings[self.shown()..];
        counted(hidden.len(), if hidden.iter().all(FindingReport::is_note) { "note" } else { "more finding" })
    }

    fn bar(oom: &OomReport) -> Bar {
        let live = oom.main_parts().filter(|part| part.is_live).map(|part| (part.key.clone(), part.bytes));
        let total_bytes = oom.main_parts().fold(0, |sum: u64, part| sum.saturating_add(part.bytes));
        let mut bar = Bar::new(&live.collect(), total_bytes);
        for part in oom.main_parts().filter(|part| !part.is_live) {
            bar.push(format!("account-{}", part.key), &part.title, part.bytes);
        }
        bar
    }

    /// As links count: -1 is the state before the first event.
    /// The What if that predicts its fix.
    fn scenario_of_fix(finding: &FindingReport) -> Option<String> {
        Scenario::without(finding.verdict?).map(|scenario| scenario.query())
    }

    fn cursor(finding: &FindingReport) -> i64 {
        finding.event.map_or(-1, i64::from)
    }

    /// Empty where the file does not tell.
    fn gibibytes(finding: &FindingReport) -> String {
        let tenths = finding.outlook.map(|outlook| outlook.capacity_bytes.saturating_mul(10) / (1024 * MIB));
        tenths.map(|tenths| (tenths as f64 / 10.0).to_string()).unwrap_or_default()
    }
}
