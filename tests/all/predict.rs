//! `vramscope predict`, and the routes that give the same answers.

use reqwest::Method;
use serde_json::Value;

use crate::harness::{Server, fixture_path, refusal, vramscope};

const QWEN: &str = "qwen-adamw-b2.python-whole";

fn run(flags: &str) -> std::process::Output {
    vramscope().arg("predict").arg(fixture_path(QWEN)).args(flags.split(' ')).output().unwrap()
}

fn json(flags: &str) -> Value {
    serde_json::from_slice(&run(&format!("{flags} --format json")).stdout).unwrap()
}

#[tokio::test]
async fn the_command_and_the_route_predict_the_same() {
    let printed = json("--batch-scale 8 --amp --optimizer adamw-8bit --gpu t4");
    let [low, peak, high] =
        ["low_bytes", "peak_bytes", "high_bytes"].map(|key| printed[key].as_u64().unwrap());
    assert!(low < peak && peak < high);
    assert_eq!(printed["fit"]["fits"], true);

    let server = Server::start();
    let route = format!("/api/v1/snapshots/{}/predict", server.upload(QWEN).await);
    assert_eq!(
        server.json(&format!("{route}?batch_scale=8&amp=true&optimizer=adamw-8bit&gpu=t4")).await,
        printed
    );
    assert_eq!(
        refusal(server.request(Method::GET, &format!("{route}?batch_scale=-1"))).await,
        "400 bad_value"
    );
}

#[tokio::test]
async fn the_tab_gets_the_sentences_that_the_command_prints() {
    let printed = String::from_utf8(run("--amp --gpu t4 --recorded-batch 2").stdout).unwrap();
    let server = Server::start();
    let route = format!("/api/v1/snapshots/{}/predict", server.upload(QWEN).await);
    for (part, sentence) in [
        ("peak", "/words/headline"),
        ("fit", "/verdict/answer"),
        ("fit", "/verdict/details/1/text"),
        ("allocator", "/words/text"),
    ] {
        let answer = server.json(&format!("{route}/{part}?amp=true&gpu=t4&recorded_batch=2")).await;
        let sentence = answer.pointer(sentence).unwrap().as_str().unwrap();
        assert!(!sentence.is_empty() && printed.contains(sentence), "{sentence}\n{printed}");
    }
}

#[test]
fn the_recorded_batch_turns_the_largest_multiple_into_a_size() {
    let multiple = json("--gpu t4")["fit"]["largest_batch_scale"].as_f64().unwrap();
    let text = |flags| String::from_utf8(run(flags).stdout).unwrap();
    assert!(text("--gpu t4").contains(&format!("fits is {multiple} times the recorded one")));
    let sized = text("--gpu t4 --recorded-batch 2");
    let size = 2.0 * json("--gpu t4 --recorded-batch 2")["fit"]["largest_batch_scale"].as_f64().unwrap();
    assert!((2.0 * multiple..2.2 * multiple).contains(&size), "a multiple has two digits, and a size all");
    assert!(sized.contains(&format!("fits is {size}")) && !sized.contains(" times"), "{sized}");
}

#[test]
fn a_peak_below_the_capacity_that_does_not_fit_is_explained() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/cuda/oom-fragmented.all-whole.pickle.gz");
    let text = String::from_utf8(vramscope().args(["predict", file]).output().unwrap().stdout).unwrap();
    assert!(text.contains("does not fit") && text.contains("the allocator reserves beside it"), "{text}");
}

#[test]
fn people_read_the_range_the_assumptions_and_the_replay() {
    let text = String::from_utf8(run("--optimizer sgd --fused --capacity 1GiB").stdout).unwrap();
    for part in [
        "Predicted peak: 153 MiB in backward (58% less)",
        "against 365 MiB recorded",
        "SGD: It keeps no state",
        "Fused optimizer (already so)",
        "768 MiB for the CUDA context",
        "reproduces 100% of",
    ] {
        assert!(text.contains(part), "{part}\n{text}");
    }
}

#[test]
fn a_nonsense_value_is_wrong_usage_and_names_its_flag() {
    for (flags, flag) in [
        ("--batch-scale -2", "--batch-scale: "),
        ("--gpu voodoo", "--gpu: "),
        ("--capacity 24", "--capacity: "),
    ] {
        let output = run(flags);
        assert_eq!(output.status.code(), Some(2), "{flags}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(flag), "{flags}");
    }
}
