//! `vramscope estimate`, and the route and the page that give the same answers.

use std::io::Write;
use std::process::{Output, Stdio};

use serde_json::Value;

use crate::harness::{Server, vramscope};

fn run(flags: &str, config: &str) -> Output {
    let mut command = vramscope();
    command.arg("estimate").args(flags.split(' '));
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(config.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

#[tokio::test]
async fn the_command_the_route_and_the_page_estimate_the_same() {
    let output = run("--parameters 7B --bytes 2 --ddp --gpu h100 --format json", "");
    let printed: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(printed["peak_bytes"], 7_000_000_000_u64 * 24);
    assert_eq!((&printed["precision"], &printed["fits"]), (&"mixed".into(), &false.into()));

    let (server, query) = (Server::start(), "parameters=7B&bytes=2&ddp=true&gpu=h100");
    assert_eq!(server.json(&format!("/api/v1/estimate?{query}")).await, printed);
    let page = server.text(&format!("/estimate?{query}&optimizer=&block=")).await;
    assert!(page.contains("Roughly 156 GiB") && page.contains(r#"<option value="mixed" selected>"#));
}

#[test]
fn an_unknown_architecture_is_bad_input_until_its_count_is_given() {
    let config =
        r#"{"model_type": "mamba", "hidden_size": 768, "num_hidden_layers": 32, "vocab_size": 50280}"#;
    let refused = run("--config -", config);
    assert_eq!(refused.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&refused.stderr).contains(r#""mamba". Give its number of parameters"#));

    let text = String::from_utf8(run("--config - --parameters 130M --gpu h100", config).stdout).unwrap();
    assert!(text.contains("Not enough is known") && text.contains(r#""mamba""#), "{text}");
}

#[test]
fn a_bad_value_is_wrong_usage_and_names_its_flag() {
    for (flags, flag) in [
        ("--parameters lots", "--parameters: "),
        ("--parameters 1B --kv-heads -1", "--kv-heads: "),
        ("--parameters 1B --weights int4", "--weights: "),
    ] {
        let output = run(flags, "");
        assert_eq!(output.status.code(), Some(2), "{flags}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(flag), "{flags}");
    }
}
