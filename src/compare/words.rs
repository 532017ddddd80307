//! The sentences of a comparison.

use std::cmp::Reverse;

use super::rows::{Basis, Change, Difference};
use super::sides::Side;
use crate::findings::Kind;
use crate::model::{Bytes, Category, Percent};
use crate::text::listed;

/// As many as a sentence can carry. The table has the rest.
const CHANGES_NAMED: usize = 2;
/// A change below this part of the largest one is not worth a sentence.
const NAMED_FROM_PART: u64 = 10;

/// The headline and the remarks. They are about the lowest of the runs after the first.
pub fn describe(runs: &[Side], categories: &[Difference], at: Basis) -> (String, Vec<String>) {
    let first = &runs[0];
    let Some((index, run)) = runs.iter().enumerate().skip(1).min_by_key(|(_, run)| run.peak_bytes) else {
        return (format!("{} peaks at {}.", first.letter, Bytes(first.peak_bytes)), Vec::new());
    };
    let steady = steady(first, run);
    let subject = match (at, &steady) {
        (Basis::Peak, _) => "The difference overall",
        (Basis::Steady, Some(_)) => "The difference there",
        (Basis::Steady, None) => "The difference",
    };
    let stand_ins = without_steps(runs, at).map(|letters| {
        format!("There is no steady step in {letters}, so the overall peak stands in for it.")
    });
    let remarks =
        [steady, stand_ins, changes(subject, categories, index), constants(categories), cut_short(runs)];
    (headline(first, run, runs.len() > 2), remarks.into_iter().flatten().collect())
}

/// Says at which moments the tables are taken.
pub fn caption(runs: &[Side], at: Basis) -> String {
    if at == Basis::Peak || runs.iter().all(|run| run.steady_step.is_none()) {
        return "At each run's overall peak:".to_owned();
    }
    match without_steps(runs, at) {
        Some(letters) => format!("At the overall peak of {letters}, and the steady step's peak otherwise:"),
        None => "At the peak of each run's steady step:".to_owned(),
    }
}

/// The runs whose steady step is asked for in vain.
fn without_steps(runs: &[Side], at: Basis) -> Option<String> {
    letters(runs, |run| at == Basis::Steady && run.steady_step.is_none())
}

/// Such as `A and C`; none if no run is meant.
fn letters(runs: &[Side], is_meant: impl Fn(&Side) -> bool) -> Option<String> {
    let letters: Vec<_> = runs.iter().filter(|run| is_meant(run)).map(|run| run.letter.as_str()).collect();
    (!letters.is_empty()).then(|| listed(&letters))
}

fn headline(first: &Side, run: &Side, has_rivals: bool) -> String {
    let (change, peak) = (Change(run.peak_difference_bytes), Bytes(run.peak_bytes));
    let subject = match (has_rivals, change.0) {
        (true, ..0) => format!("{} is the lowest. Its overall peak", run.letter),
        (true, _) => {
            format!("No run is below {}. The next is {}, whose overall peak", first.letter, run.letter)
        }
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

fn steady(first: &Side, run: &Side) -> Option<String> {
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

fn changes(subject: &str, categories: &[Difference], index: usize) -> Option<String> {
    let mut changes: Vec<_> =
        categories.iter().map(|row| (row, Change(row.difference_bytes[index]))).collect();
    changes.sort_by_key(|(_, change)| Reverse(change.size().0));
    let largest = changes.first().map(|(_, change)| change.size().0).filter(|&bytes| bytes > 0)?;
    let named =
        changes.iter().take(CHANGES_NAMED).filter(|(_, change)| change.size().0 >= largest / NAMED_FROM_PART);
    let named: Vec<_> = named.map(|(row, change)| format!("{} ({change})", in_sentence(row))).collect();
    Some(format!("{subject} is mostly in {}.", listed(&named)))
}

/// That the model's own state is unchanged shows that like is compared with like.
fn constants(categories: &[Difference]) -> Option<String> {
    let unchanged =
        |category: Category| categories.iter().any(|row| row.key == category.key() && !row.has_changed());
    let sentence = match (unchanged(Category::Parameters), unchanged(Category::OptimizerState)) {
        (true, true) => "Parameters and optimizer state are unchanged.",
        (true, false) => "Parameters are unchanged.",
        (false, true) => "Optimizer state is unchanged.",
        (false, false) => return None,
    };
    Some(sentence.to_owned())
}

fn cut_short(runs: &[Side]) -> Option<String> {
    let failed = letters(runs, |run| run.findings.iter().any(|finding| finding.kind == Kind::Oom.key()))?;
    Some(format!("{failed} ran out of memory, and would have gone higher."))
}

fn in_sentence(row: &Difference) -> String {
    match row.key.parse() {
        Ok(Category::KvCache) | Err(_) => row.title.clone(),
        Ok(_) => row.title.to_lowercase(),
    }
}
