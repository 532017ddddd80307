//! The ranks of a distributed job: which file is which rank, and which peaks stand out.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// A peak stands out if it is this far from the median, as a share of it…
const OUTLIER_SHARE: f64 = 0.05;
/// …and this many median deviations, which is about three standard deviations.
const OUTLIER_DEVIATIONS: u64 = 4;

/// In order of trust. Each takes its last match in the path, so `lora_rank8/rank3.pickle` is rank 3.
static RANK_PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        r"(?i)^.*(?:global|world)[-_ ]?rank[-_= ]?([0-9]+)",
        r"(?i)^.*rank[-_= ]?([0-9]+)",
        r"(?:^|[/\\])([0-9]+)(?:_step_[^/\\]*|\.[a-z.]+)$",
    ]
    .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
});

/// Numbers within one node or one parallel group, which repeat across a job.
static PARTIAL_RANK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)(?:local|node|lora|\b[dtpce]p|_[dtpce]p)[-_ ]?rank").expect("the pattern is valid")
});

/// The rank in a name such as `rank3_memory_snapshot.pickle`, `tag_rank3_pid77.pickle` or
/// `000003_step_20.pickle`.
pub fn rank_in_name(name: &str) -> Option<u32> {
    name[rank_digits(name)?].parse().ok()
}

/// A name for all files of a run: `rank*_memory_snapshot.pickle`.
pub fn name_without_rank(name: &str) -> String {
    let mut name = name.to_owned();
    if let Some(digits) = rank_digits(&name) {
        name.replace_range(digits, "*");
    }
    name
}

fn rank_digits(name: &str) -> Option<Range<usize>> {
    let masked = PARTIAL_RANK.replace_all(name, |found: &regex::Captures| "#".repeat(found[0].len()));
    RANK_PATTERNS.iter().find_map(|pattern| Some(pattern.captures(&masked)?.get(1)?.range()))
}

/// How the peaks of a run's ranks lie.
pub struct Spread {
    /// With an even count, the lower of the two in the middle.
    pub median_bytes: u64,
    deviation_bytes: u64,
}

impl Spread {
    pub fn of(peaks: &[u64]) -> Self {
        let median_bytes = median(peaks.to_vec());
        let deviations = peaks.iter().map(|peak| peak.abs_diff(median_bytes));
        Self { median_bytes, deviation_bytes: median(deviations.collect()) }
    }

    pub fn stands_out(&self, peak_bytes: u64) -> bool {
        let distance = peak_bytes.abs_diff(self.median_bytes);
        distance as f64 > OUTLIER_SHARE * self.median_bytes as f64
            && distance > self.deviation_bytes.saturating_mul(OUTLIER_DEVIATIONS)
    }
}

fn median(mut values: Vec<u64>) -> u64 {
    values.sort_unstable();
    values.get(values.len().saturating_sub(1) / 2).copied().unwrap_or(0)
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
            ("oom/5.pickle", Some(5)),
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
    fn a_peak_stands_out_against_both_the_median_and_the_spread() {
        let outliers = |peaks: &[u64]| {
            let spread = Spread::of(peaks);
            peaks.iter().copied().filter(|&peak| spread.stands_out(peak)).collect::<Vec<_>>()
        };
        assert_eq!(outliers(&[100, 100, 103, 100, 130, 60]), [130, 60]);
        assert_eq!(outliers(&[100, 120]), [120]);
        assert!(outliers(&[70, 80, 90, 100, 110, 120]).is_empty());
    }
}
