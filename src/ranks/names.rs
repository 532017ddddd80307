//! Which files are the ranks of one job, by their names.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

const LOWEST_LORA_RANK: u32 = 4;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// In order of trust. Each takes its last match in the path, so `lora_rank8/rank3.pickle` is rank 3.
static RANK_PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [
        r"(?i)^.*(?:global|world)[-_ ]?rank[-_= ]?([0-9]+)",
        r"(?i)^.*rank[-_= ]?([0-9]+)",
        r"(?:^|[/\\])([0-9]+)_step_[^/\\]*$",
        // With data or pipeline parallelism the name goes on `-DP-1`, and its numbers are no longer a rank.
        r"-TP-([0-9]+)(?:-EP-[0-9]+)?(?:-memory|\.trace)[^/\\]*$",
    ]
    .map(pattern)
});

/// Numbers within one node or one parallel group, which repeat across a job.
static PARTIAL_RANK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)(?:local|node|lora|\b[dtpce]p|_[dtpce]p)[-_ ]?rank"));
static BARE_NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|[/\\])([0-9]+)\.[a-z.]+$"));
static NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)(pid[-_]?)?([0-9]+)"));

/// The rank in a name such as `rank3_memory_snapshot.pickle`, `tag_rank3_pid77.pickle` or
/// `000003_step_20.pickle`.
pub fn rank_in_name(name: &str) -> Option<u32> {
    name[rank_digits(name)?].parse().ok()
}

/// A name for all files of a run: `rank*_memory_snapshot.pickle`.
pub fn name_without_rank(name: &str) -> String {
    let mut name = name.to_owned();
    if let Some(digits) = rank_digits(&name).or_else(|| bare_digits(&name)) {
        name.replace_range(digits, "*");
    }
    name
}

fn rank_digits(name: &str) -> Option<Range<usize>> {
    let masked = PARTIAL_RANK.replace_all(name, |found: &regex::Captures| "#".repeat(found[0].len()));
    RANK_PATTERNS.iter().find_map(|pattern| Some(pattern.captures(&masked)?.get(1)?.range()))
}

fn bare_digits(name: &str) -> Option<Range<usize>> {
    Some(BARE_NUMBER.captures(name)?.get(1)?.range())
}

/// The rank of each file that has one.
///
/// `rank8.pkl` and `rank32.pkl` alone are more likely two ranks of LoRA. Bare numbers are ranks only if they count up from 0 with few gaps: `0.pkl`, `1.pkl` and `3.pkl` are,
/// but `8.pkl` and `32.pkl` are more likely batch sizes, and `0.pkl` and `100.pkl` steps.
pub fn ranks_in_names(names: &[&str]) -> Vec<Option<u32>> {
    let named: Vec<_> = names.iter().map(|name| rank_in_name(name)).collect();
    let numbers = || named.iter().flatten();
    if numbers().count() > 1 && numbers().all(|rank| rank.is_power_of_two() && *rank >= LOWEST_LORA_RANK) {
        return vec![None; names.len()];
    }
    if numbers().next().is_some() {
        return named;
    }
    let bare: Vec<Option<u32>> = names.iter().map(|name| name[bare_digits(name)?].parse().ok()).collect();
    let numbers: HashSet<u32> = bare.iter().flatten().copied().collect();
    let highest = numbers.iter().max().map_or(0, |&number| number as usize);
    let count_up = numbers.len() > 1 && numbers.contains(&0) && 2 * numbers.len() > highest + 1;
    if count_up { bare } else { named }
}

/// Whether files without a rank in their names come from the processes of one job, one on each GPU from 0 up.
///
/// Their names may differ only in a process id or in the GPU's index, as `gpu0.pkl` and `gpu1.pkl` do.
pub fn are_ranked_by_device(files: &[(&str, i32)]) -> bool {
    let devices: HashSet<i32> = files.iter().map(|&(_, device)| device).collect();
    let is_like_first = |&(name, device): &(&str, i32)| {
        let (first_name, first_device) = files[0];
        let is_explained = |(one, other): (regex::Captures, regex::Captures)| {
            let are_indices = (one[2].parse(), other[2].parse()) == (Ok(device), Ok(first_device));
            one[0] == other[0] || one.get(1).is_some() || are_indices
        };
        NUMBER.split(name).eq(NUMBER.split(first_name))
            && NUMBER.captures_iter(name).zip(NUMBER.captures_iter(first_name)).all(is_explained)
    };
    files.len() > 1 && devices == (0..files.len() as i32).collect() && files.iter().all(is_like_first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_come_from_the_names_in_use() {
        let cases = [
            ("rank3_memory_snapshot.pickle", Some(3)),
            ("tag_rank3_pid77.pickle", Some(3)),
            ("000003_step_20.pickle", Some(3)),
            ("iteration_10/000012_step_20.pickle.gz", Some(12)),
            ("dumps/Rank-17/snapshot.pkl", Some(17)),
            ("rank11_local_rank3.pickle", Some(11)),
            ("global_rank_9_rank1.pickle", Some(9)),
            ("rank2_lora_rank64.pickle", Some(2)),
            ("fsdp_rank5.pickle", Some(5)),
            ("1766000000-TP-1-memory.pickle", Some(1)),
            ("1766000000.25-TP-3.trace.json.gz", Some(3)),
            ("1766000000-TP-1-PP-1-memory.pickle", None),
            ("20260102_snapshot.pickle", None),
            ("resnet50_step_3.pickle", None),
            ("rank99999999999.pickle", None),
        ];
        for (name, rank) in cases {
            assert_eq!(rank_in_name(name), rank, "{name}");
        }
        assert_eq!(name_without_rank("größe_rank3_pid77.pickle"), "größe_rank*_pid77.pickle");
    }

    #[test]
    fn bare_numbers_are_ranks_only_if_they_count_up() {
        assert_eq!(ranks_in_names(&["oom/0.pkl", "oom/1.pkl", "oom/3.pkl"]), [Some(0), Some(1), Some(3)]);
        for names in [
            ["8.pkl", "32.pkl"],
            ["0.pkl", "100.pkl"],
            ["1.pkl", "2.pkl"],
            ["0.pkl", "chart.png"],
            ["rank8", "rank32"],
        ] {
            assert_eq!(ranks_in_names(&names), [None, None], "{names:?}");
        }
    }

    #[test]
    fn a_device_is_a_rank_only_where_nothing_else_tells_the_files_apart() {
        for names in
            [["gpt2_gpu0.pkl", "gpt2_gpu1.pkl"], ["mem_pid71.pkl", "mem_pid9.pkl"], ["a.pkl", "a.pkl"]]
        {
            assert!(are_ranked_by_device(&[(names[0], 0), (names[1], 1)]), "{names:?}");
            assert!(!are_ranked_by_device(&[(names[0], 4), (names[1], 5)]), "{names:?}");
        }
        for names in [["before.pkl", "after.pkl"], ["8.pkl", "32.pkl"], ["run1.pkl", "run2.pkl"]] {
            assert!(!are_ranked_by_device(&[(names[0], 0), (names[1], 1)]), "{names:?}");
        }
    }
}
