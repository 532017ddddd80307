//! Several snapshots side by side: what each holds at its peak, in rows that mean the same in all of them.
//!
//! Users know each side of a comparison as a run, and so its JSON and its sentences call it that.

mod curves;
mod growth;
mod lines;
mod rows;
mod sides;
mod verdict;
mod words;

use serde::Serialize;
use utoipa::ToSchema;

pub use curves::{Overlay, Stretch};
pub use growth::{Contender, Growth, MaxGrowth, Outcome};
use rows::Holdings;
pub use rows::{Basis, Change, Difference};
use sides::Side;
pub use verdict::Measure;
pub use words::main_changes;

use crate::analysis::DeviceView;
use crate::model::Bytes;
use crate::text::Align::{Left, Right};
use crate::text::{Document, Markup, Table};

/// Runs held against the first of them. A negative difference means less memory than in the first.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Comparison {
    /// Which runs ran out of memory, and how the others differ: in their peaks or, where those are alike, in
    /// what they reserve.
    pub headline: String,
    /// The steady steps, what changed and what did not, and what makes the runs hard to compare.
    pub remarks: Vec<String>,
    /// The moment of each run that `categories`, `modules`, `lines` and `layers` describe.
    pub at: Basis,
    pub runs: Vec<Side>,
    /// Here and below, the largest difference comes first.
    pub categories: Vec<Difference>,
    /// Empty unless all runs name their modules in the same way.
    pub modules: Vec<Difference>,
    pub lines: Vec<Difference>,
    pub layers: Vec<Difference>,
}

impl Comparison {
    /// One letter each, and as many curves as can be told apart.
    pub const MOST_RUNS: usize = 8;
    /// Of the modules, the lines and the layers, in the summary. The JSON has them all.
    pub const ROWS_LISTED: usize = 10;

    /// There must be a run, and at most [`Self::MOST_RUNS`].
    pub fn new(named: &[(String, DeviceView)], at: Basis) -> Self {
        let sides: Vec<_> = named.iter().map(|&(_, view)| Holdings::new(view, at)).collect();
        let run = |(letter, (name, view)): (char, &(String, _))| Side::new(letter, name, *view, named[0].1);
        let runs: Vec<_> = ('A'..).zip(named).map(run).collect();
        let categories = rows::by_category(&sides);
        let (headline, remarks) = words::describe(&runs, &categories, at);
        let dry = ('A'..).zip(named).filter(|(_, (_, view))| view.analysis.snapshot.dry_run.is_some());
        let headline =
            dry.fold(headline, |headline, (letter, _)| format!("{headline} {letter} is a dry run."));
        let (lines, layers) = (lines::by_line(&sides), rows::by_layer(&sides));
        Self { headline, remarks, at, runs, categories, modules: rows::by_module(&sides), lines, layers }
    }

    /// Whether both the run and the first reached their peaks, without which their difference is no saving.
    pub fn is_comparable(&self, run: usize) -> bool {
        !self.runs[0].is_cut_short && !self.runs[run].is_cut_short
    }

    pub fn summary(&self, markup: Markup) -> String {
        let mut document = Document::new(markup);
        document.heading(&self.headline);
        if !self.remarks.is_empty() {
            document.paragraph(&self.remarks.join(" "));
        }
        self.write_tables(&mut document);
        document.finish()
    }

    fn write_tables(&self, document: &mut Document) {
        document.table(&self.run_table());
        document.paragraph(&words::caption(&self.runs, self.at));
        document.table(&self.table("Category", self.categories.iter()));
        for (title, rows) in [("Module", &self.modules), ("Line", &self.lines), ("Layer", &self.layers)] {
            document.table(
                &self.table(title, rows.iter().filter(|row| row.has_changed()).take(Self::ROWS_LISTED)),
            );
        }
    }

    fn run_table(&self) -> Table {
        let figures = ["Overall peak", "Change", "Steady peak", "Change", "Reserved", "Change"]
            .map(|title| (title, Right));
        let mut table = Table::new([("Run", Left)].into_iter().chain(figures).chain([("Findings", Left)]));
        for (index, run) in self.runs.iter().enumerate() {
            let is_compared = index > 0 && self.is_comparable(index);
            let change =
                |bytes: Option<i64>| bytes.filter(|_| is_compared).map(|bytes| Change(bytes).to_string());
            let faults: Vec<_> = run.faults().iter().map(|finding| finding.kind).collect();
            table.row([
                format!("{}: {}", run.letter, run.name),
                format!("{}{}", if run.is_cut_short { "over " } else { "" }, Bytes(run.peak_bytes)),
                change(Some(run.peak_difference_bytes)).unwrap_or_default(),
                run.steady_peak_bytes.map(|bytes| Bytes(bytes).to_string()).unwrap_or_default(),
                change(run.steady_peak_difference_bytes).unwrap_or_default(),
                Bytes(run.peak_reserved_bytes).to_string(),
                change(run.peak_reserved_difference_bytes).unwrap_or_default(),
                faults.join(", "),
            ]);
        }
        table
    }

    fn table<'a>(&self, title: &str, rows: impl Iterator<Item = &'a Difference>) -> Table {
        let letters = || self.runs.iter().map(|run| run.letter.clone());
        let changes = letters().skip(1).map(|letter| format!("{letter} − {}", self.runs[0].letter));
        let titles: Vec<_> = letters().chain(changes).collect();
        let mut table =
            Table::new([(title, Left)].into_iter().chain(titles.iter().map(|title| (&**title, Right))));
        for row in rows {
            let sizes = row.bytes.iter().map(|&bytes| Bytes(bytes).to_string());
            let changes = row.difference_bytes.iter().skip(1).map(|&bytes| Change(bytes).to_string());
            table.row([row.title.clone()].into_iter().chain(sizes).chain(changes));
        }
        table
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::fixtures::{analyse, open};
    use crate::model::MIB;
    use crate::timeline::sketch::Sketch;

    /// Each run is its peak and its reserved memory in MiB, and whether an OOM ended it.
    fn headline(figures: &[(u64, u64, bool)]) -> String {
        let analysis = open("resnet18");
        let view = analysis.default_device();
        let side = |(letter, &(peak, reserved, is_cut_short))| Side {
            peak_bytes: peak * MIB,
            peak_reserved_bytes: reserved * MIB,
            peak_reserved_difference_bytes: (reserved > 0)
                .then(|| Change::between(figures[0].1 * MIB, reserved * MIB).0),
            is_cut_short,
            ..Side::new(letter, "", view, view)
        };
        words::describe(&Vec::from_iter(('A'..).zip(figures).map(side)), &[], Basis::Peak).0
    }

    #[test]
    fn a_run_that_failed_is_never_the_lowest() {
        let (failed, low, high) = ((100, 100, true), (200, 200, false), (400, 400, false));
        let cases: [(&[_], _); 6] = [
            (&[high, failed], "B ran out of memory. A peaks at 400 MiB."),
            (&[failed, high], "A ran out of memory. B peaks at 400 MiB."),
            (&[failed, failed], "A and B ran out of memory."),
            (
                &[failed, high, low],
                "A ran out of memory. C is the lowest of the others, with a peak of 200 MiB.",
            ),
            (&[high, failed, low], "B ran out of memory. C's overall peak is 200 MiB (50%) lower than A's"),
            (&[low, failed, high, high], "B ran out of memory. No other run is below A. The next is C,"),
        ];
        for (runs, expected) in cases {
            assert!(headline(runs).starts_with(expected), "{}", headline(runs));
        }
    }

    #[test]
    fn reserved_memory_decides_only_between_alike_peaks() {
        let first = (200, 400, false);
        let cases: [(&[_], _); 4] = [
            (
                &[first, (199, 390, false), (201, 300, false)],
                "C is the lowest. Its reserved memory is 100 MiB (25%)",
            ),
            (&[first, (180, 800, false)], "B's overall peak is 20.0 MiB (10%) lower"),
            (&[first, (200, 402, false)], "B's overall peak is the same"),
            (&[first, (200, 0, false)], "B's overall peak is the same"),
        ];
        for (runs, expected) in cases {
            assert!(headline(runs).starts_with(expected), "{}", headline(runs));
        }
    }

    #[test]
    fn a_run_without_steps_is_not_passed_off_as_steady() {
        let mut sketch = Sketch::default();
        sketch.old(1000);
        let (lone_state, trained) = (analyse(sketch.finish()), open("resnet18"));
        let summary = |first: &crate::Analysis| {
            let runs = [first, &lone_state].map(|analysis| (String::new(), analysis.default_device()));
            Comparison::new(&runs, Basis::Steady).summary(Markup::Text)
        };
        assert!(summary(&trained).contains("There is no steady step in B,"));
        assert!(summary(&trained).contains("At the overall peak of B,"));
        assert!(summary(&lone_state).contains("At each run's overall peak:"));
    }
}
