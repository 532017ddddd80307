//! What a run lacks. Any rank that is absent could be the worst one, so this is said before all else.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::names::{rank_in_name, ranks_in_names};
use crate::import::{ImportError, is_bystander};

/// The code of a file that was announced, and has not been received.
pub const NOT_ARRIVED: &str = "not_arrived";
const STRETCHES_NAMED: usize = 6;

/// A file of a run that could not be read, or has not arrived.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Rejected {
    pub name: String,
    /// Names the cause, as in an error.
    #[serde(default)]
    pub code: String,
    pub message: String,
}

impl Rejected {
    pub fn new(name: String, error: &ImportError) -> Self {
        Self { name, code: error.code().to_owned(), message: error.to_string() }
    }

    pub fn awaited(name: String) -> Self {
        Self { name, code: NOT_ARRIVED.to_owned(), message: "It has not arrived.".to_owned() }
    }

    /// Whether it is no snapshot at all, such as a log, so that the run is whole without it.
    pub fn is_bystander(&self, snapshot_names: &[&str]) -> bool {
        is_bystander(&self.name, &self.code, snapshot_names)
    }
}

/// The ranks from the first to the last.
type RankRange = [u32; 2];

pub struct Roster {
    /// For each file that was read. None at all if two have the same, as they are then of several jobs.
    pub ranks: Vec<Option<u32>>,
    /// How many ranks the job has at least.
    pub count: u64,
    /// Those of them that were not read.
    pub missing: Vec<RankRange>,
    /// Such as `Incomplete: ranks 5–7 are missing, and rank 2 cannot be read.`
    pub gaps: Option<String>,
}

impl Roster {
    /// `stated_count` is the job's world size, or 0.
    pub fn new(read: &[&str], rejected: &[Rejected], stated_count: u64) -> Self {
        let lost: Vec<_> = rejected.iter().filter(|file| !file.is_bystander(read)).collect();
        let names: Vec<_> = read.iter().copied().chain(lost.iter().map(|file| &*file.name)).collect();
        let stated: Vec<_> = names.iter().map(|name| rank_in_name(name)).collect();
        let mut ranks = if stated_count > 0 && stated.iter().any(Option::is_some) {
            stated
        } else {
            ranks_in_names(&names)
        };
        let present: BTreeSet<u32> = ranks[..read.len()].iter().flatten().copied().collect();
        let count =
            ranks.iter().flatten().max().map_or(0, |&highest| stated_count.max(u64::from(highest) + 1));
        let (mut unreadable, mut awaited_files, mut unreadable_files) = (BTreeSet::new(), vec![], vec![]);
        for (file, rank) in lost.iter().zip(ranks.split_off(read.len())) {
            match (rank.filter(|rank| !present.contains(rank)), file.code == NOT_ARRIVED) {
                (Some(_), true) => {}
                (Some(rank), false) => _ = unreadable.insert(rank),
                (None, true) => awaited_files.push(&*file.name),
                (None, false) => unreadable_files.push(&*file.name),
            }
        }
        let clauses = [
            ranks_clause(&absent(&present | &unreadable, count), ["is missing", "are missing"]),
            ranks_clause(&stretches(unreadable), ["cannot be read"; 2]),
            files_clause(&awaited_files, ["has not arrived", "have not arrived"]),
            files_clause(&unreadable_files, ["cannot be read"; 2]),
        ];
        let clauses: Vec<String> = clauses.into_iter().flatten().collect();
        let gaps = (!clauses.is_empty()).then(|| format!("Incomplete: {}.", clauses.join(", and ")));
        if present.len() < ranks.iter().flatten().count() {
            ranks.fill(None);
        }
        Self { ranks, count, missing: absent(present, count), gaps }
    }
}

/// Of the ranks below `count`, those that are not among `known`.
fn absent(known: BTreeSet<u32>, count: u64) -> Vec<RankRange> {
    let (mut stretches, mut next) = (Vec::new(), 0);
    for end in known.into_iter().map(u64::from).filter(|&rank| rank < count).chain([count]) {
        if end > next {
            stretches.push([next as u32, (end - 1) as u32]);
        }
        next = end + 1;
    }
    stretches
}

fn stretches(ranks: BTreeSet<u32>) -> Vec<RankRange> {
    let ranks = Vec::from_iter(ranks);
    ranks.chunk_by(|a, b| a + 1 == *b).map(|row| [row[0], row[row.len() - 1]]).collect()
}

/// `verbs` are for one and for several.
fn ranks_clause(stretches: &[RankRange], verbs: [&str; 2]) -> Option<String> {
    let name = |&[first, last]: &RankRange| {
        if first == last { first.to_string() } else { format!("{first}–{last}") }
    };
    let mut names: Vec<_> = stretches.iter().take(STRETCHES_NAMED).map(name).collect();
    let last = if stretches.len() > STRETCHES_NAMED { "others".to_owned() } else { names.pop()? };
    Some(match stretches {
        [[first, end]] if first == end => format!("rank {last} {}", verbs[0]),
        [_] => format!("ranks {last} {}", verbs[1]),
        _ => format!("ranks {} and {last} {}", names.join(", "), verbs[1]),
    })
}

fn files_clause(names: &[&str], verbs: [&str; 2]) -> Option<String> {
    match names {
        [] => None,
        [name] => Some(format!("{name} {}", verbs[0])),
        _ => Some(format!("{} files {}", names.len(), verbs[1])),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gaps(read: &[&str], unreadable: &[(&str, ImportError)], awaited: &[&str]) -> String {
        let unreadable = unreadable.iter().map(|(name, error)| Rejected::new(name.to_string(), error));
        let rejected: Vec<_> =
            unreadable.chain(awaited.iter().map(|name| Rejected::awaited(name.to_string()))).collect();
        Roster::new(read, &rejected, 0).gaps.unwrap_or_default()
    }

    #[test]
    fn ranks_are_missing_below_the_highest_that_is_known_of() {
        assert_eq!(gaps(&["rank0", "rank1"], &[], &[]), "");
        assert_eq!(gaps(&["rank0", "rank2"], &[], &[]), "Incomplete: rank 1 is missing.");
        assert_eq!(
            gaps(&["rank1.pkl", "rank3.pkl"], &[("rank2.pkl", ImportError::EmptyFile)], &["rank5.pkl"]),
            "Incomplete: ranks 0 and 4–5 are missing, and rank 2 cannot be read."
        );
        assert_eq!(gaps(&["rank4294967295"], &[], &[]), "Incomplete: ranks 0–4294967294 are missing.");
    }

    #[test]
    fn a_log_is_no_gap_but_a_snapshot_without_a_rank_is() {
        let text = || ImportError::Foreign("plain text".into());
        assert_eq!(
            gaps(&["rank0.pkl"], &[("rank1.log", text()), ("rank1.err", ImportError::EmptyFile)], &[]),
            ""
        );
        assert_eq!(gaps(&["rank0.pkl"], &[("rank1.pkl", text())], &[]), "Incomplete: rank 1 cannot be read.");
        assert_eq!(
            gaps(&["a.pkl"], &[("b.pkl", ImportError::Truncated)], &["c.pkl", "d.pkl"]),
            "Incomplete: 2 files have not arrived, and b.pkl cannot be read."
        );
    }

    #[test]
    fn files_that_repeat_a_rank_go_by_name_but_hide_no_gap() {
        let roster = Roster::new(&["a/rank0", "b/rank0", "a/rank2"], &[], 0);
        assert_eq!((roster.ranks, roster.missing), (vec![None; 3], vec![[1, 1]]));
    }
}
