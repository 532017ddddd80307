//! `vramscope report --baseline`, on files. `server/jobs.rs` has the links.

use std::path::Path;

use serde_json::Value;

use crate::harness::{SMALL, fixture, fixture_path, vramscope};
use crate::samples::{editable, pickled};

const BATCH_2: &str = "fixtures/labelled/qwen-adamw-b2.python-whole.pickle.gz";
const BATCH_16: &str = "fixtures/labelled/qwen-adamw-b16.python-whole.pickle.gz";
const OOM: &str = "fixtures/cuda/oom-full.all-whole.pickle.gz";
const ABOVE_THE_OOM: &str = "fixtures/cuda/resnet50-batch-x4.python-whole.pickle.gz";

/// The exit code, and standard output followed by standard error.
fn check(new: impl AsRef<Path>, baseline: impl AsRef<Path>, options: &str) -> (i32, String) {
    let mut command = vramscope();
    command.arg("report").arg(new.as_ref()).arg("--baseline").arg(baseline.as_ref());
    let output = command.args(options.split_whitespace()).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn growth_exits_with_3_and_the_comment_says_where() {
    let (code, comment) = check(BATCH_16, BATCH_2, "--max-growth 5%");
    let verdict = "### Failed: the peak grew by 495 MiB (135.7%), from 365 MiB to 860 MiB. The limit on growth is 5%.\n";
    assert!(code == 3 && comment.starts_with(verdict), "{code} {comment}");
    for part in ["| Category ", "| Activations ", "| Module ", "| Line "] {
        assert!(comment.contains(part), "{part} in {comment}");
    }
    let (code, json) = check(BATCH_2, BATCH_16, "--max-growth 5% --format json");
    let json: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(
        (code, &json["verdict"], &json["growth_bytes"]),
        (0, &"passed".into(), &(-519_062_528).into())
    );
    assert_eq!(json["comparison"]["categories"][0]["key"], "activations");
}

#[test]
fn the_verdict_leads_and_matches_the_exit_code() {
    let cases = [
        (BATCH_2, BATCH_2, "--max-growth 0%", 0, "### Passed: the peak is unchanged"),
        (BATCH_16, BATCH_2, "--max-growth 519062528B", 0, "### Passed"),
        (BATCH_16, BATCH_2, "--max-growth 519062527B", 3, "### Failed"),
        (BATCH_16, BATCH_2, "", 0, "### The peak grew"),
        (BATCH_2, BATCH_2, "--max-growth 5% --max-peak 1MiB", 3, "### Over budget"),
        (OOM, ABOVE_THE_OOM, "--max-growth 5%", 3, "### Failed: the run ran out of memory"),
        (BATCH_2, OOM, "--max-growth 5%", 1, "### Not checked: the baseline ran out of memory"),
        (BATCH_2, "missing.pkl", "--max-growth 5%", 1, "vramscope: --baseline: missing.pkl"),
        (BATCH_2, "README.md", "--max-growth 5%", 1, "vramscope: --baseline: README.md"),
        (BATCH_2, BATCH_2, "--max-growth 5", 2, "error: invalid value '5'"),
        (BATCH_2, BATCH_2, "--max-growth NaN%", 2, "error: invalid value"),
    ];
    for (new, baseline, options, expected, start) in cases {
        let (code, text) = check(new, baseline, options);
        assert!(code == expected && text.starts_with(start), "{options}: {code} {text}");
    }
}

#[test]
fn a_run_goes_by_its_fullest_rank_and_passes_only_whole() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| std::fs::write(folder.path().join(name), bytes).unwrap();
    write("rank0.pkl", &fixture(SMALL));
    write("rank2.pkl", &std::fs::read(BATCH_2).unwrap());
    assert_eq!(check(&folder, BATCH_2, "--max-growth 5%").0, 1);
    assert_eq!(check(BATCH_2, &folder, "--max-growth 5%").0, 1);
    assert_eq!(check(&folder, fixture_path(SMALL), "--max-growth 5%").0, 3);
    assert_eq!(check(folder.path().join("rank2.pkl"), BATCH_2, "--max-growth 5%").0, 0);
    write("rank1.pkl", b"");
    assert_eq!(check(&folder, BATCH_2, "--max-growth 5%").0, 1);
    write("rank1.pkl", &fixture(SMALL));
    let (code, comment) = check(&folder, BATCH_2, "--max-growth 0%");
    assert!(code == 0 && comment.contains("B: rank2.pkl"), "{comment}");
}

#[test]
fn a_side_that_never_took_a_step_decides_nothing() {
    let mut snapshot = editable();
    snapshot["device_traces"] = serde_json::json!([[]]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, pickled(&snapshot)).unwrap();
    let (code, comment) = check(&file, BATCH_16, "--max-growth 5%");
    assert!(code == 1 && comment.starts_with("### Not checked: the baseline has steps"), "{comment}");
    let (code, comment) = check(BATCH_16, &file, "--max-growth 5%");
    assert!(code == 1 && comment.starts_with("### Not checked: the run has steps"), "{comment}");
}
