//! The sentences of a comparison.

use std::cmp::Reverse;

use super::rows::{Basis, Change, Difference};
use super::sides::Side;
use super::verdict::{Measure, Verdict};
use crate::model::{Bytes, Category, Percent};
use crate::text::listed;

/// As many as a sentence can carry. The table has the rest.
const CHANGES_NAMED: usize = 2;
/// A change below this part of the largest one is not worth a sentence.
const NAMED_FROM_PART: u64 = 10;

/// The headline and the remarks. They are about the lowest of the runs after the first.
pub fn describe(runs: &[Side], categories: &[Difference], at: Basis) -> (String, Vec<String>) {
    let (first, verdict) = (&runs[0], Verdict::new(runs));
    let stand_ins = without_steps(runs, at).map(|letters| {
        format!("There is no steady step in {letters}, so the overall peak stands in for it.")
    });
    let remarks = match verdict.lowest.filter(|_| !first.is_cut_short) {
        Some(index) => {
            let (run, steady) = (&runs[index], steady(first, &runs[index]));
            let subject = match (at, &steady) {
                (Basis::Peak, _) => "The difference overall",
                (Basis::Steady, Some(_)) => "The difference there",
                (Basis::Steady, None) => "The difference",
            };
            match verdict.measure {
                Measure::Requested => {
                    vec![steady, stand_ins, changes(subject, categories, index), reserved(run)]
                }
                Measure::Reserved => vec![Some(same_tensors(first, run)), stand_ins],
            }
        }
        None => vec![stand_ins],
    };
    let remarks = remarks.into_iter().chain([constants(categories), cut_short(runs)]).flatten();
    (headline(runs, &verdict), remarks.collect())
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

fn headline(runs: &[Side], verdict: &Verdict) -> String {
    let first = &runs[0];
    let failed = letters(runs, |run| run.is_cut_short);
    let peaks = |run: &Side| format!("{} peaks at {}.", run.letter, Bytes(run.peak_bytes));
    let outcome = match (first.is_cut_short, verdict.lowest.map(|index| &runs[index])) {
        (true, None) => None,
        (false, None) => Some(peaks(first)),
        (true, Some(run)) if verdict.contenders == 1 => Some(peaks(run)),
        (true, Some(run)) => Some(format!(
            "{} is the lowest of the others, with a peak of {}.",
            run.letter,
            Bytes(run.peak_bytes)
        )),
        (false, Some(run)) => Some(ranking(first, run, verdict, failed.is_some())),
    };
    Vec::from_iter(failed.map(|letters| format!("{letters} ran out of memory.")).into_iter().chain(outcome))
        .join(" ")
}

fn ranking(
    first: &Side,
    run: &Side,
    &Verdict { contenders, measure, .. }: &Verdict,
    has_failures: bool,
) -> String {
    let figure = match measure {
        Measure::Requested => "overall peak",
        Measure::Reserved => "reserved memory",
    };
    let (letter, baseline) = (&run.letter, &first.letter);
    let (lowest, none) =
        if has_failures { ("the lowest of the others", "No other run") } else { ("the lowest", "No run") };
    let subject = if contenders == 2 {
        format!("{letter}'s {figure}")
    } else if measure.of(run) < measure.of(first) {
        format!("{letter} is {lowest}. Its {figure}")
    } else {
        format!("{none} is below {baseline}. The next is {letter}, whose {figure}")
    };
    format!("{subject} is {}.", against(first, run, measure))
}

/// Such as `1.00 GiB (25%) lower than A's: 3.00 GiB against 4.00 GiB`.
fn against(first: &Side, run: &Side, measure: Measure) -> String {
    let (before, after) = (measure.of(first), measure.of(run));
    let change = Change::between(before, after);
    if change.0 == 0 {
        return format!("the same as {}'s, {}", first.letter, Bytes(after));
    }
    let (size, direction) = (change.size(), change.direction());
    let share = Percent { part: size.0, whole: before };
    format!(
        "{size} ({share}) {direction} than {}'s: {} against {}",
        first.letter,
        Bytes(after),
        Bytes(before)
    )
}

fn reserved(run: &Side) -> Option<String> {
    let change = Change(run.peak_reserved_difference_bytes.filter(|&bytes| bytes != 0)?);
    Some(format!("{} reserves {} {}.", run.letter, change.size(), if change.0 < 0 { "less" } else { "more" }))
}

fn same_tensors(first: &Side, run: &Side) -> String {
    format!(
        "{}'s overall peak is {}, so most of the difference is in what the allocator holds beyond the tensors.",
        run.letter,
        against(first, run, Measure::Requested)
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
    Some(format!("{subject} is mostly in {}.", main_changes(categories, index)?))
}

/// Such as `activations (+3.00 GiB) and gradients (−400 MiB)`, for the run with this index.
pub fn main_changes(categories: &[Difference], index: usize) -> Option<String> {
    let mut changes: Vec<_> =
        categories.iter().map(|row| (row, Change(row.difference_bytes[index]))).collect();
    changes.sort_by_key(|(_, change)| Reverse(change.size().0));
    let largest = changes.first().map(|(_, change)| change.size().0).filter(|&bytes| bytes > 0)?;
    let named =
        changes.iter().take(CHANGES_NAMED).filter(|(_, change)| change.size().0 >= largest / NAMED_FROM_PART);
    let named: Vec<_> = named.map(|(row, change)| format!("{} ({change})", in_sentence(row))).collect();
    Some(listed(&named))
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
    let failed = runs.iter().filter(|run| run.is_cut_short);
    let stops: Vec<_> =
        failed.map(|run| format!("{} stopped at {}", run.letter, Bytes(run.peak_bytes))).collect();
    (!stops.is_empty()).then(|| format!("{}, and would have gone higher.", listed(&stops)))
}

fn in_sentence(row: &Difference) -> String {
    match row.key.parse() {
        Ok(Category::KvCache) | Err(_) => row.title.clone(),
        Ok(_) => row.title.to_lowercase(),
    }
}
