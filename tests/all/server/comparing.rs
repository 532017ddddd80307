//! Findings in the report, the budget, and the comparison on the command line and in the server.

use std::process::Output;

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{SMALL, Server, fixture_path, refusal, vramscope};

const PLAIN: &str = "resnet18.python-whole";
const AMP: &str = "resnet18-amp.python-whole";
const LEAK: &str = "resnet18-leak.python-whole";

fn run(command: &str, files: &[&str], options: &[&str]) -> Output {
    vramscope().arg(command).args(files.iter().map(|name| fixture_path(name))).args(options).output().unwrap()
}

fn text(command: &str, files: &[&str], options: &[&str]) -> String {
    let output = run(command, files, options);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn json(command: &str, files: &[&str], options: &[&str]) -> Value {
    serde_json::from_str(&text(command, files, &[options, &["--format", "json"]].concat())).unwrap()
}

fn row<'a>(rows: &'a Value, key: &str, value: &str) -> &'a Value {
    rows.as_array().unwrap().iter().find(|row| row[key] == value).unwrap()
}

#[test]
fn a_leak_is_counted_against_the_given_capacity() {
    let device = &json("report", &[LEAK], &["--capacity", "1GiB"])["devices"][0];
    let leak = row(&device["findings"], "kind", "leak");
    let steps = ((1 << 30) - device["peak_bytes"].as_u64().unwrap()) / leak["bytes"].as_u64().unwrap();
    assert_eq!(leak["location"], "train.py:160");
    assert_eq!(leak["outlook"], json!({"capacity_bytes": 1 << 30, "steps_left": steps}));
}

#[test]
fn markdown_keeps_a_fix_as_code() {
    let markdown = text("report", &[LEAK], &["--format", "markdown"]);
    assert!(markdown.contains("- **ERROR: Memory leaks"), "{markdown}");
    assert!(markdown.contains("under `torch.no_grad()`."), "{markdown}");
}

#[test]
fn a_peak_over_budget_exits_with_3_after_the_report() {
    let peak = json("report", &[SMALL], &[])["devices"][0]["peak_bytes"].as_u64().unwrap();
    assert!(text("report", &[SMALL], &["--max-peak", &peak.to_string()]).starts_with("Within budget"));
    let over = run("report", &[SMALL], &["--max-peak", &(peak - 1).to_string(), "--format", "json"]);
    assert_eq!(over.status.code(), Some(3));
    assert_eq!(serde_json::from_slice::<Value>(&over.stdout).unwrap()["budget"]["is_exceeded"], true);
    assert!(String::from_utf8_lossy(&over.stderr).contains("1 B above the limit"));
    assert_eq!(run("report", &[SMALL], &["--max-peak", "plenty"]).status.code(), Some(2));
}

#[test]
fn each_table_adds_up_to_the_difference_of_the_peaks() {
    for (at, total) in [("peak", "peak_difference_bytes"), ("steady", "steady_peak_difference_bytes")] {
        let diff = json("diff", &[PLAIN, LEAK], &["--at", at]);
        for table in ["categories", "lines", "layers"] {
            let rows = diff[table].as_array().unwrap().iter();
            let changes: Vec<i64> = rows.map(|row| row["difference_bytes"][1].as_i64().unwrap()).collect();
            assert_eq!(changes.iter().sum::<i64>(), diff["runs"][1][total], "{table} at {at}");
            assert!(changes.is_sorted_by_key(|bytes| -bytes.abs()), "{table} at {at}");
        }
    }
}

#[test]
fn a_diff_says_what_changed_and_what_did_not() {
    let summary = text("diff", &[PLAIN, AMP], &[]);
    assert!(summary.starts_with("B's overall peak is 60.1 MiB (21%) lower than A's"), "{summary}");
    assert!(summary.contains("Parameters and optimizer state are unchanged."), "{summary}");
    assert!(text("diff", &[PLAIN, PLAIN], &[]).starts_with("B's overall peak is the same as A's"));
    assert_eq!(run("diff", &[PLAIN], &[]).status.code(), Some(2));
}

#[tokio::test]
async fn the_api_answers_as_the_command_does() {
    let server = Server::start();
    let (plain, amp) = (server.upload(PLAIN).await, server.upload(AMP).await);
    let answer = server.json(&format!("/api/v1/compare?s={plain}&s={amp}&at=steady")).await;
    assert_eq!(answer, json("diff", &[PLAIN, AMP], &["--at", "steady"]));

    let refused =
        async |query: String| refusal(server.request(Method::GET, &format!("/api/v1/compare?{query}"))).await;
    assert_eq!(refused(format!("s={plain}")).await, "400 bad_request");
    assert_eq!(refused(format!("s={plain}&").repeat(9)).await, "400 bad_request");
    assert_eq!(refused(format!("s={plain}&s={amp}&at=noon")).await, "400 bad_request");
    assert_eq!(refused(format!("s={plain}&s=missing")).await, "404 not_found");
}

#[test]
fn a_run_that_an_oom_cut_short_is_not_passed_off_as_whole() {
    let oom = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/cuda/oom-full.all-whole.pickle.gz");
    let output = vramscope().args(["report", oom, "--max-peak", "1TiB"]).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(text.contains("needs more than that peak") && text.contains(" in forward, step 3:"), "{text}");
}

#[test]
fn a_missing_no_grad_can_be_predicted_away() {
    let prediction = text("predict", &[SMALL], &["--inference"]);
    assert!(!prediction.contains("not applied"), "{prediction}");
}

#[test]
fn a_budget_names_what_is_reserved_too() {
    let pools = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/cases/graph-pools.pickle.gz");
    let output = vramscope().args(["report", pools, "--max-peak", "5GiB"]).output().unwrap();
    assert!(String::from_utf8(output.stdout).unwrap().contains("It reserves 12.2 GiB."));
}

#[test]
fn a_cut_before_backward_is_no_unused_graph() {
    let (folder, whole) = (tempfile::tempdir().unwrap(), "fixtures/cuda/gpt2.python-whole.pickle.gz");
    let cut = folder.path().join("cut.pickle");
    let export = ["export", whole, "--format", "pickle", "--from", "1920", "--to", "2231", "-o"];
    assert!(vramscope().args(export).arg(&cut).status().unwrap().success());
    let report = String::from_utf8(vramscope().arg("report").arg(&cut).output().unwrap().stdout).unwrap();
    assert!(
        report.contains("at the end of forward") && !report.contains("graph_without_backward"),
        "{report}"
    );
}

#[test]
fn a_diff_shows_reserved_memory_and_which_run_failed() {
    let diff = |names: [&str; 2], format: &str| {
        let files = names.map(|name| format!("fixtures/cuda/{name}.pickle.gz"));
        let output = vramscope().arg("diff").args(files).args(["--format", format]).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    let twins = diff(["gpt2-ragged.python-whole", "gpt2-ragged-expandable.python-whole"], "text");
    assert!(twins.lines().next().unwrap().contains("3.14 GiB against 4.35 GiB"), "{twins}");

    let failed = diff(["gpt2-batch-x4.python-whole", "oom-full.all-whole"], "json");
    let Value::Array(runs) = &serde_json::from_str::<Value>(&failed).unwrap()["runs"] else {
        panic!("{failed}")
    };
    assert_eq!(json!([runs[0]["is_cut_short"], runs[1]["is_cut_short"]]), json!([false, true]));
    let reserved = |run: usize| runs[run]["peak_reserved_bytes"].as_i64().unwrap();
    assert_eq!(runs[1]["peak_reserved_difference_bytes"], reserved(1) - reserved(0));
}
