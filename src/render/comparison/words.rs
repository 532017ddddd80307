//! A comparison as people read it: its sentences, and its tables for a terminal or a pull request.

use std::fmt;

use super::{ComparedRun, Comparison, Difference};
use crate::insight::compare::Basis;
use crate::insight::findings::Kind;
use crate::model::{Bytes, Category, Percent};
use crate::render::Align::{Left, Right};
use crate::render::{Document, Markup, Table};

const ROWS_LISTED: usize = 10;
const CHANGES_NAMED: usize = 2;
/// A change below this part of the largest one is not worth a sentence.
const NAMED_FROM_PART: u64 = 10;

/// Displays as `+1.50 MiB`, `−241 MiB` or `0`.
#[derive(Clone, Copy, Debug)]
pub struct Change(pub i64);

impl Change {
    pub fn between(before: u64, after: u64) -> Self {
        Self(after.wrapping_sub(before).cast_signed())
    }

    fn size(self) -> Bytes {
        Bytes(self.0.unsigned_abs())
    }

    fn direction(self) -> &'static str {
        if self.0 < 0 { "lower" } else { "higher" }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            0 => f.write_str("0"),
            ..0 => write!(f, "−{}", self.size()),
            _ => write!(f, "+{}", self.size()),
        }
    }
}

/// The headline and the remarks. They are about the lowest of the runs after the first.
pub(super) fn describe(comparison: &Comparison) -> (String, Vec<String>) {
    let first = &comparison.runs[0];
    let others = comparison.runs.iter().enumerate().skip(1);
    let Some((index, run)) = others.min_by_key(|(_, run)| run.peak_bytes) else {
        return (format!("{} peaks at {}.", first.letter, Bytes(first.peak_bytes)), Vec::new());
    };
    let remarks =
        [steady(first, run), changes(comparison, index), constants(comparison), cut_short(comparison)];
    (headline(first, run, comparison.runs.len() > 2), remarks.into_iter().flatten().collect())
}

fn headline(first: &ComparedRun, run: &ComparedRun, has_rivals: bool) -> String {
    let (change, peak) = (Change(run.peak_difference_bytes), Bytes(run.peak_bytes));
    let subject = match (has_rivals, change.0) {
        (true, ..0) => format!("{} is the lowest. Its overall peak", run.letter),
        (true, _) => format!("No run is below {}. {}'s overall peak", first.letter, run.letter),
        (false, _) => format!("{}'s overall peak", run.letter),
    };
    if change.0 == 0 {
        return format!("{subject} is the same as {}'s, {peak}.", first.letter);
    }
    let share = Percent { part: change.size().0, whole: first.peak_bytes };
    let (size, direction) = (change.size(), change.direction());
    format!(
        "{subject} is {size} ({share}) {direction} than {}'s: {peak} against {}.",
        first.letter,
        Bytes(first.peak_bytes)
    )
}

fn steady(first: &ComparedRun, run: &ComparedRun) -> Option<String> {
    let change = Change(run.steady_peak_difference_bytes?);
    let (before, after) = (first.steady_peak_bytes?, run.steady_peak_bytes?);
    Some(match change.0 {
        _ if (before, after) == (first.peak_bytes, run.peak_bytes) => {
            "The same holds in a steady step.".to_owned()
        }
        0 => format!("In a steady step, both peak at {}.", Bytes(after)),
        _ => format!(
            "In a steady step, its peak is {} {}: {} against {}.",
            change.size(),
            change.direction(),
            Bytes(after),
            Bytes(before)
        ),
    })
}

fn changes(comparison: &Comparison, run: usize) -> Option<String> {
    let mut changes: Vec<_> =
        comparison.categories.iter().map(|row| (row, Change(row.difference_bytes[run]))).collect();
    changes.sort_by_key(|(_, change)| std::cmp::Reverse(change.size().0));
    let largest = changes.first().map(|(_, change)| change.size().0).filter(|&bytes| bytes > 0)?;
    let named =
        changes.iter().take(CHANGES_NAMED).filter(|(_, change)| change.size().0 >= largest / NAMED_FROM_PART);
    let named: Vec<_> = named.map(|(row, change)| format!("{} ({change})", in_sentence(row))).collect();
    let place = if comparison.at == Basis::Steady { "there" } else { "overall" };
    Some(format!("The difference {place} is mostly in {}.", named.join(" and ")))
}

/// That the model's own state is unchanged shows that like is compared with like.
fn constants(comparison: &Comparison) -> Option<String> {
    let unchanged = |category: Category| {
        comparison.categories.iter().any(|row| row.key == category.key() && !row.has_changed())
    };
    let sentence = match (unchanged(Category::Parameters), unchanged(Category::OptimizerState)) {
        (true, true) => "Parameters and optimizer state are unchanged.",
        (true, false) => "Parameters are unchanged.",
        (false, true) => "Optimizer state is unchanged.",
        (false, false) => return None,
    };
    Some(sentence.to_owned())
}

fn cut_short(comparison: &Comparison) -> Option<String> {
    let fails = |run: &&ComparedRun| run.findings.iter().any(|finding| finding.kind == Kind::Oom.key());
    let letters: Vec<_> = comparison.runs.iter().filter(fails).map(|run| run.letter.as_str()).collect();
    (!letters.is_empty())
        .then(|| format!("{} ran out of memory, and would have gone higher.", letters.join(" and ")))
}

fn in_sentence(row: &Difference) -> String {
    match row.key.parse() {
        Ok(Category::KvCache) | Err(_) => row.title.clone(),
        Ok(_) => row.title.to_lowercase(),
    }
}

impl Comparison {
    pub fn summary(&self, markup: Markup) -> String {
        let mut document = Document::new(markup);
        document.heading(&self.headline);
        if !self.remarks.is_empty() {
            document.paragraph(&self.remarks.join(" "));
        }
        document.table(&self.run_table());
        document.paragraph(match self.at {
            Basis::Peak => "At each run's overall peak:",
            Basis::Steady => "At the peak of each run's steady step:",
        });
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
