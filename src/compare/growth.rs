//! Whether a run's peak has grown past a limit over its baseline's, as a comment for a pull request.

use std::fmt;
use std::str::FromStr;

use bytesize::ByteSize;
use serde::Serialize;

use super::{Basis, Change, Comparison};
use crate::analysis::DeviceView;
use crate::model::{Bytes, DeviceId};
use crate::report::Budget;
use crate::text::{Document, Markup};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MaxGrowth {
    Percent(f64),
    Bytes(u64),
}

impl FromStr for MaxGrowth {
    type Err = &'static str;

    /// A bare number could be a share, a percentage or bytes, so it is refused.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let limit = match text.trim().strip_suffix('%') {
            Some(number) => number
                .trim()
                .parse()
                .ok()
                .filter(|percent| (0.0..f64::INFINITY).contains(percent))
                .map(Self::Percent),
            None if text.parse::<f64>().is_ok() => None,
            None => text.parse::<ByteSize>().ok().map(|size| Self::Bytes(size.as_u64())),
        };
        limit.ok_or("expected a percentage such as 5%, or a size such as 500MiB")
    }
}

impl fmt::Display for MaxGrowth {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Percent(percent) => write!(f, "{percent}%"),
            Self::Bytes(bytes) => Bytes(bytes).fmt(f),
        }
    }
}

impl MaxGrowth {
    fn bytes_over(self, baseline_bytes: u64) -> u64 {
        match self {
            Self::Percent(percent) => (baseline_bytes as f64 * percent / 100.0) as u64,
            Self::Bytes(bytes) => bytes,
        }
    }
}

/// The baseline or the new run, by its fullest device.
pub struct Contender<'a> {
    pub name: String,
    pub view: DeviceView<'a>,
    /// Which of its ranks are missing, in a sentence.
    pub gaps: Option<String>,
}

impl Contender<'_> {
    fn has_steps(&self) -> bool {
        !self.view.training.steps().is_empty()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    Exceeded,
    /// An OOM ended the new run, which therefore needs more than it shows.
    OutOfMemory,
    /// The two peaks cannot be held against each other.
    Undecided,
}

#[derive(Clone, Debug, Serialize)]
pub struct Growth {
    pub verdict: Outcome,
    pub headline: String,
    pub baseline_peak_bytes: u64,
    pub peak_bytes: u64,
    pub growth_bytes: i64,
    pub max_growth_bytes: Option<u64>,
    /// Only with `--max-peak`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
    /// The baseline is its first run.
    pub comparison: Comparison,
}

impl Growth {
    pub fn new(baseline: &Contender, new: &Contender, limit: Option<MaxGrowth>) -> Self {
        let sides = [baseline, new].map(|side| (side.name.clone(), side.view));
        let comparison = Comparison::new(&sides, Basis::Peak);
        let (baseline_peak_bytes, peak_bytes) =
            (comparison.runs[0].peak_bytes, comparison.runs[1].peak_bytes);
        let change = Change::between(baseline_peak_bytes, peak_bytes);
        let max_growth_bytes = limit.map(|limit| limit.bytes_over(baseline_peak_bytes));
        let is_over =
            max_growth_bytes.is_some_and(|most| peak_bytes.saturating_sub(baseline_peak_bytes) > most);
        // What the new run lacks could only add to its peak, so it puts a pass in doubt, and not a failure.
        let doubt =
            doubt_of_baseline(baseline, new).or_else(|| doubt_of_new(baseline, new).filter(|_| !is_over));
        let movement = movement(baseline_peak_bytes, peak_bytes);
        let (verdict, headline) = match (doubt, limit) {
            _ if comparison.runs[1].is_cut_short => (
                Outcome::OutOfMemory,
                format!(
                    "Failed: the run ran out of memory, with a peak of {} until then.",
                    Bytes(peak_bytes)
                ),
            ),
            (Some(doubt), _) => (Outcome::Undecided, format!("Not checked: {doubt}")),
            (None, Some(limit)) if is_over => {
                (Outcome::Exceeded, format!("Failed: the peak {movement}. The limit on growth is {limit}."))
            }
            (None, Some(limit)) => {
                (Outcome::Passed, format!("Passed: the peak {movement}. The limit on growth is {limit}."))
            }
            (None, None) => (Outcome::Passed, format!("The peak {movement}.")),
        };
        let growth_bytes = change.0;
        Self {
            verdict,
            headline,
            baseline_peak_bytes,
            peak_bytes,
            growth_bytes,
            max_growth_bytes,
            budget: None,
            comparison,
        }
    }

    pub fn summary(&self, markup: Markup) -> String {
        let mut document = Document::new(markup);
        // A comment must not begin with a pass while the command fails.
        match self.budget.filter(|budget| budget.is_exceeded && self.verdict == Outcome::Passed) {
            Some(budget) => {
                document.heading(&budget.to_string());
                document.paragraph(&self.headline);
            }
            None => {
                document.heading(&self.headline);
                self.budget.iter().for_each(|budget| document.paragraph(&budget.to_string()));
            }
        }
        let Comparison { headline, remarks, .. } = &self.comparison;
        document.paragraph(format!("A is the baseline. {headline} {}", remarks.join(" ")).trim_end());
        self.comparison.write_tables(&mut document);
        document.finish()
    }
}

/// Such as `grew by 3.00 GiB (30.0%), from 10.0 GiB to 13.0 GiB`. Near a limit, a whole percent would not do.
fn movement(before: u64, after: u64) -> String {
    let size = Change::between(before, after).size();
    let percent = 100.0 * size.0 as f64 / before.max(1) as f64;
    let verb = if after < before { "fell" } else { "grew" };
    match size.0 {
        0 => format!("is unchanged at {}", Bytes(after)),
        _ => format!("{verb} by {size} ({percent:.1}%), from {} to {}", Bytes(before), Bytes(after)),
    }
}

fn doubt_of_baseline(baseline: &Contender, new: &Contender) -> Option<String> {
    let is_host = |side: &Contender| side.view.device.id == DeviceId::HOST;
    let is_dry = |side: &Contender| side.view.analysis.snapshot.dry_run.is_some();
    if baseline.view.training.fatal_oom().is_some() {
        Some(
            "the baseline ran out of memory, so its peak is unknown. Give one that ran to its end."
                .to_owned(),
        )
    } else if is_host(baseline) != is_host(new) {
        Some(
            "one file has a GPU's memory, and the other only the host's. Record both in the same way."
                .to_owned(),
        )
    } else if is_dry(baseline) != is_dry(new) {
        Some(
            "only one of the two is a dry run, which alone can change the peak. Record both in the same way."
                .to_owned(),
        )
    } else if new.has_steps() && !baseline.has_steps() {
        Some(
            "the run has steps and the baseline has none, so the baseline may have ended before its peak."
                .to_owned(),
        )
    } else {
        baseline.gaps.as_ref().map(|gaps| format!("the baseline is not whole. {gaps}"))
    }
}

fn doubt_of_new(baseline: &Contender, new: &Contender) -> Option<String> {
    if baseline.has_steps() && !new.has_steps() {
        Some("the baseline has steps and the run has none, so it may have ended before its peak.".to_owned())
    } else {
        new.gaps.as_ref().map(|gaps| format!("the run is not whole. {gaps}"))
    }
}
