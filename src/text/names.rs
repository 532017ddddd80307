//! Names of files that stand in one list: their order, and the part in which they differ.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Enough for any `u64`.
const NUMBER_DIGITS: usize = 20;
/// Names up to this length are shown whole.
const SHORT_CHARS: usize = 40;
/// A shared beginning or end up to this length says more than an ellipsis would.
const KEPT_CHARS: usize = 16;

static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new("[0-9]+").expect("the pattern is valid"));
/// A word, or one character between words. A decimal point does not end a word.
static PIECE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)(?:\d\.\d|[\p{L}\p{M}\d])+|.").expect("the pattern is valid"));

/// Sorts as people do: without regard to case, and `step2` before `step10`.
pub fn sort_key(name: &str) -> String {
    let padded = |number: &Captures| format!("{:0>NUMBER_DIGITS$}", &number[0]);
    NUMBER.replace_all(&name.to_lowercase(), padded).into_owned()
}

/// Long names without the beginning and the end that all of them share: `…batch8…` and `…batch16…`.
pub fn shortened(names: &[&str]) -> Vec<String> {
    let whole = || names.iter().map(|&name| name.to_owned()).collect();
    if names.iter().all(|name| name.chars().count() <= SHORT_CHARS)
        || names.iter().all(|name| *name == names[0])
    {
        return whole();
    }
    let pieces: Vec<Vec<&str>> =
        names.iter().map(|name| PIECE.find_iter(name).map(|piece| piece.as_str()).collect()).collect();
    let first = &pieces[0];
    // Every name keeps a piece.
    let most = pieces.iter().map(Vec::len).min().unwrap_or(0).saturating_sub(1);
    let is_shared_end =
        |&back: &usize| pieces.iter().all(|name| name[name.len() - back] == first[first.len() - back]);
    let tail = (1..=most).take_while(is_shared_end).count();
    let mut head = (0..most - tail).take_while(|&at| pieces.iter().all(|name| name[at] == first[at])).count();
    // A bare number keeps the word before it, as in `batch_8`.
    if pieces.iter().any(|name| name.get(head).is_some_and(|piece| !piece.starts_with(char::is_alphabetic))) {
        head = head.saturating_sub(2);
    }
    let worth_cutting =
        |shared: &[&str]| if shared.concat().chars().count() > KEPT_CHARS { shared.len() } else { 0 };
    let (head, tail) = (worth_cutting(&first[..head]), worth_cutting(&first[first.len() - tail..]));
    let ellipsis = |cut: usize| if cut > 0 { "…" } else { "" };
    let short =
        |name: &Vec<&str>| [ellipsis(head), &name[head..name.len() - tail].concat(), ellipsis(tail)].concat();
    pieces.iter().map(short).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_sort_by_their_value() {
        let mut names = ["step10", "Step2", "step2b", "a100_step1", "a20_step1"];
        names.sort_by_key(|name| sort_key(name));
        assert_eq!(names, ["a20_step1", "a100_step1", "Step2", "step2b", "step10"]);
    }

    #[test]
    fn long_names_keep_the_part_in_which_they_differ() {
        let of = |parts: [&str; 2]| {
            let names = parts.map(|part| format!("experiments/größe_sweep_{part}_memory_snapshot.pickle"));
            shortened(&names.each_ref().map(String::as_str))
        };
        assert_eq!(of(["batch1", "batch16"]), ["…batch1…", "…batch16…"]);
        assert_eq!(of(["lr_0.1", "lr_0.25"]), ["…lr_0.1…", "…lr_0.25…"]);
        assert_eq!(of(["amp", "amp_fused"]), ["…amp…", "…amp_fused…"]);
        let twins = ["gpt2.python-whole.pickle.gz", "gpt2-ragged-expandable.python-whole.pickle.gz"];
        assert_eq!(shortened(&twins), ["gpt2…", "gpt2-ragged-expandable…"]);
    }

    #[test]
    fn short_equal_and_unrelated_names_stay_whole() {
        let long = "a_name_that_is_longer_than_any_column.pickle";
        for names in
            [&["a_memory_snapshot.pickle", "b_memory_snapshot.pickle"][..], &[long, long], &[long, ""], &[]]
        {
            assert_eq!(shortened(names), names);
        }
    }
}
