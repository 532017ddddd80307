//! The sentences of a history.

use super::{History, Point};
use crate::compare::{Change, main_changes};
use crate::model::{Bytes, Percent};
use crate::text::{capitalised, counted};

const SHORT_HASH_CHARS: usize = 8;
/// Fewer hexadecimal digits than this are short enough, or may be a date or a build's number.
const LONG_HASH_CHARS: usize = 20;

/// A long hash is cut, and what follows it stays, as in `1a2b3c4d-dirty`. Any other text stays whole.
pub fn short_commit(commit: &str) -> String {
    let rest = commit.trim_start_matches(|letter: char| letter.is_ascii_hexdigit());
    match commit.len() - rest.len() {
        LONG_HASH_CHARS.. => format!("{commit:.SHORT_HASH_CHARS$}{rest}"),
        _ => commit.to_owned(),
    }
}

impl History {
    /// A point's commit, or else its number.
    pub fn label(&self, index: usize) -> String {
        let commit = self.points[index].measured.commit.as_deref();
        commit.map_or_else(|| format!("upload {}", index + 1), short_commit)
    }

    /// What happened at a point.
    pub fn headline(&self, index: usize) -> String {
        let (point, label) = (&self.points[index], self.label(index));
        let peak = Bytes(point.measured.peak_bytes);
        let subject = if point.measured.is_dry_run { "the dry run's peak" } else { "the peak" };
        let sentence = match point.previous.zip(point.change()) {
            _ if point.measured.is_cut_short => {
                let job = if point.measured.is_dry_run { "dry run" } else { "job" };
                format!("the {job} ran out of memory at {label}, with a peak of {peak} until then.")
            }
            None if point.is_lower_bound() => format!("{subject} is at least {peak} at {label}."),
            None => format!("{subject} is {peak} at {label}."),
            Some((previous, Change(0))) => {
                format!("{subject} is {peak} at {label}, the same as at {}.", self.label(previous))
            }
            Some((previous, change)) => format!(
                "{subject} {} by {}{} ({}) at {label}{}.",
                if change.0 < 0 { "fell" } else { "rose" },
                if point.is_lower_bound() { "at least " } else { "" },
                change.size(),
                Percent { part: change.size().0, whole: self.points[previous].measured.peak_bytes },
                self.main_changes(index).map(|changes| format!(", mostly in {changes}")).unwrap_or_default(),
            ),
        };
        capitalised(&sentence)
    }

    /// Such as `activations (+3.00 GiB)`. None where the categories of the two points cannot be trusted to tell.
    pub fn main_changes(&self, index: usize) -> Option<String> {
        let point = &self.points[index];
        let is_telling =
            point.classifier == self.points[point.previous?].classifier && point.change().is_some();
        is_telling.then(|| main_changes(&self.categories(index), 1))?
    }

    /// Where the job stands.
    pub fn overview(&self) -> String {
        if self.points.len() == 1 {
            return "This is the job's only upload so far.".to_owned();
        }
        let jumps = match self.points.iter().filter(|point| point.is_jump).count() {
            0 => "no jump".to_owned(),
            count => counted(count, "jump"),
        };
        let (last, counts) = (self.points.len() - 1, counted(self.points.len(), "upload"));
        let latest = &self.points[last];
        let outcome = match (latest.measured.is_cut_short, latest.measured.is_incomplete) {
            (true, _) => "ran out of memory at",
            (_, true) => "lacks a rank, and peaks at",
            _ if latest.measured.is_stepless => "took no step, and peaks at",
            _ if latest.measured.is_dry_run => "is a dry run, and peaks at",
            _ => "peaks at",
        };
        format!(
            "{counts} with {jumps}. The latest, {}, {outcome} {}.",
            self.label(last),
            Bytes(latest.measured.peak_bytes)
        )
    }

    /// What must be known to read a point's change rightly.
    pub fn caveats(&self, index: usize) -> Vec<String> {
        let point = &self.points[index];
        let own = [
            (
                point.measured.is_cut_short,
                "It never reached its peak, so later uploads are not held against it.",
            ),
            (point.measured.is_incomplete, "This run lacks a rank, which may be the fullest."),
            (
                point.measured.is_stepless && !point.measured.is_cut_short,
                "It has no step, so it may have failed early. Later uploads are not held against it.",
            ),
            (point.measured.is_dry_run, "A dry run uses no GPU, so it is held only against other dry runs."),
            (point.is_repeat, "This file was uploaded before with the same commit, so it shows no change."),
        ];
        let own = own.into_iter().filter(|(holds, _)| *holds).map(|(_, text)| text.to_owned());
        let of_pair = point.previous.into_iter().flat_map(|previous| between(&self.points[previous], point));
        own.chain(of_pair).collect()
    }
}

fn between(before: &Point, after: &Point) -> impl Iterator<Item = String> {
    let [ranks_before, ranks_after] = [before, after].map(|point| point.measured.ranks as usize);
    let is_same_file = before.file_hash == after.file_hash;
    let is_same_commit = after.measured.commit.is_some() && before.measured.commit == after.measured.commit;
    let caveats = [
        is_same_file.then(|| "Both are the very same file, so one of the commits was not measured.".to_owned()),
        (is_same_commit && after.is_jump).then(|| "Both name the same commit.".to_owned()),
        (ranks_before != ranks_after && !after.measured.is_incomplete)
            .then(|| format!("The job went from {} to {ranks_after}.", counted(ranks_before, "rank"))),
        (before.classifier != after.classifier).then(|| {
            "The two were classified by different versions or rules, which alone can move memory between categories."
                .to_owned()
        }),
    ];
    caveats.into_iter().flatten()
}
