//! Several snapshots side by side: what each holds at its peak, in rows that mean the same in all of them.
//!
//! Users know each side of a comparison as a run, and so its JSON and its sentences call it that.

mod curves;
mod lines;
mod rows;
mod sides;
mod words;

use serde::Serialize;
use utoipa::ToSchema;

pub use curves::{Overlay, Stretch};
use rows::Holdings;
pub use rows::{Basis, Change, Difference};
use sides::Side;

use crate::analysis::DeviceView;
use crate::model::Bytes;
use crate::text::Align::{Left, Right};
use crate::text::{Document, Markup, Table};

/// Of the lines and of the layers, in the summary. The JSON has them all.
const ROWS_LISTED: usize = 10;

/// Runs held against the first of them. A negative difference means less memory than in the first.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Comparison {
    /// How the overall peaks differ.
    pub headline: String,
    /// The steady steps, what changed and what did not, and what makes the runs hard to compare.
    pub remarks: Vec<String>,
    /// The moment of each run that `categories`, `lines` and `layers` describe.
    pub at: Basis,
    pub runs: Vec<Side>,
    /// Here and below, the largest difference comes first.
    pub categories: Vec<Difference>,
    pub lines: Vec<Difference>,
    pub layers: Vec<Difference>,
}

impl Comparison {
    /// One letter each, and as many curves as can be told apart.
    pub const MOST_RUNS: usize = 8;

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
        Self { headline, remarks, at, runs, categories, lines, layers }
    }

    pub fn summary(&self, markup: Markup) -> String {
        let mut document = Document::new(markup);
        document.heading(&self.headline);
        if !self.remarks.is_empty() {
            document.paragraph(&self.remarks.join(" "));
        }
        document.table(&self.run_table());
        document.paragraph(&words::caption(&self.runs, self.at));
        document.table(&self.table("Category", self.categories.iter()));
        for (title, rows) in [("Line", &self.lines), ("Layer", &self.layers)] {
            document.table(&self.table(title, rows.iter().filter(|row| row.has_changed()).take(ROWS_LISTED)));
        }
        document.finish()
    }

    fn run_table(&self) -> Table {
        let figures =
            ["Overall peak", "Change", "Steady peak", "Change", "Reserved"].map(|title| (title, Right));
        let mut table = Table::new([("Run", Left)].into_iter().chain(figures).chain([("Findings", Left)]));
        for (index, run) in self.runs.iter().enumerate() {
            let change =
                |bytes: Option<i64>| bytes.filter(|_| index > 0).map(|bytes| Change(bytes).to_string());
            let faults: Vec<_> = run.faults().iter().map(|finding| finding.kind).collect();
            table.row([
                format!("{}: {}", run.letter, run.name),
                Bytes(run.peak_bytes).to_string(),
                change(Some(run.peak_difference_bytes)).unwrap_or_default(),
                run.steady_peak_bytes.map(|bytes| Bytes(bytes).to_string()).unwrap_or_default(),
                change(run.steady_peak_difference_bytes).unwrap_or_default(),
                Bytes(run.peak_reserved_bytes).to_string(),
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
    use crate::timeline::sketch::Sketch;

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
