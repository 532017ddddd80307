//! What holds for every prediction: its range has the truth, and its verdicts agree with it.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const CHANGES: [(&str, &str); 5] = [
    ("batch-x3", "--batch-scale 3"),
    ("bf16", "--amp"),
    ("sgd", "--optimizer sgd"),
    ("fused", "--fused"),
    ("checkpointed", "--checkpoint"),
];

#[test]
fn the_ranges_hold_the_peaks_of_the_twins_and_are_narrow() {
    let mut outcomes = Vec::new();
    for path in ["read", "unread"]
        .iter()
        .flat_map(|set| std::fs::read_dir(format!("fixtures/programs/{set}")).unwrap())
    {
        let path = path.unwrap().path();
        let Some(name) = path.file_name().unwrap().to_str().unwrap().strip_suffix(".pickle.gz") else {
            continue;
        };
        let stats = path.with_file_name(format!("{}.stats.json", name.split('.').next().unwrap()));
        let stats: serde_json::Value = serde_json::from_slice(&std::fs::read(stats).unwrap()).unwrap();
        let (analysis, twins) = (open(name), &stats["twin_peaks"]);
        // A form that has lost the highest step is no recording of the twin's program.
        for (twin, flags) in CHANGES.into_iter().filter(|_| twins["same"] == peak(&analysis)) {
            let Some(truth) = twins[twin].as_u64() else { continue };
            let Prediction { low_bytes, high_bytes, peak_bytes, changes, .. } = predict(&analysis, flags);
            if changes[0].effect.status != Status::Unsupported {
                outcomes.push([
                    (low_bytes..=high_bytes).contains(&truth),
                    high_bytes - low_bytes <= peak_bytes / 10,
                ]);
            }
        }
    }
    let [holds, is_narrow] = [0, 1].map(|column| outcomes.iter().filter(|outcome| outcome[column]).count());
    let count = outcomes.len();
    assert!(
        count > 100 && holds * 100 >= count * 95 && is_narrow * 2 >= count,
        "{holds} and {is_narrow} of {count}"
    );
}

static RUNS: LazyLock<[Analysis; 6]> = LazyLock::new(|| {
    ["gan", "gpt-leak-graph", "varlen.python-late", "preloaded.none-whole", "oom-full.all-whole", "gc"]
        .map(open)
});

fn other_changes() -> impl Strategy<Value = String> {
    let flags = vec![
        "--amp",
        "--checkpoint",
        "--fused",
        "--optimizer sgd",
        "--accumulate 2",
        "--ranks 4",
        "--length-scale 3",
        "--lora-rank 8",
        "--weights bfloat16",
        "--loss-chunks 4",
        "--flash-attention",
        "--offload-optimizer",
    ];
    prop::sample::subsequence(flags, 0..3).prop_map(|flags| flags.join(" "))
}

#[test]
fn no_change_predicts_each_recording_itself() {
    for analysis in RUNS.iter().filter(|analysis| analysis.default_device().ooms.is_empty()) {
        let Prediction { low_bytes, peak_bytes, high_bytes, .. } = predict(analysis, "");
        assert_eq!([low_bytes, peak_bytes, high_bytes], [peak(analysis); 3]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(16),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_larger_batch_never_needs_less(run in 0..6usize, flags in other_changes(), small in 0.05..8.0f64, more in 1.0..4.0f64) {
        let [small, large] = [small, small * more].map(|scale| predict(&RUNS[run], &format!("{flags} --batch-scale {scale}")));
        prop_assert!(small.peak_bytes <= large.peak_bytes);
        prop_assert!(large.low_bytes <= large.peak_bytes && large.peak_bytes <= large.high_bytes);
    }

    #[test]
    fn what_fits_is_at_most_the_capacity(run in 0..6usize, flags in other_changes(), scale in 0.2..3.0f64, room in 0.6..2.5f64) {
        let analysis = &RUNS[run];
        let usable_bytes = (peak(analysis) as f64 * room) as u64;
        let needs = |scale| predict(analysis, &format!("{flags} --batch-scale {scale}")).peak_bytes;
        let Fit { verdict, options, .. } = fit(analysis, &format!("{flags} --batch-scale {scale}"), usable_bytes);
        let verdict = verdict.unwrap();
        prop_assert!(!verdict.fits || needs(scale) <= usable_bytes);
        if let Some(largest) = verdict.largest_batch_scale {
            prop_assert!(needs(largest) <= usable_bytes);
            prop_assert_eq!(verdict.fits, largest >= scale);
        }
        prop_assert!(options.iter().all(|option| option.fits != Some(true) || option.peak_bytes <= usable_bytes));
    }
}
