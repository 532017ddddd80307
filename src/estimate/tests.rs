use super::*;
use crate::analysis::fixtures::open;
use crate::text::short_count;

const QWEN: &str = "layers=6&hidden=384&intermediate=1536&heads=6&kv_heads=2&vocabulary=8000&length=128";
const QWEN_1_5B: &str = r#"{"model_type": "qwen2", "hidden_act": "silu", "hidden_size": 1536, "intermediate_size": 8960,
    "num_attention_heads": 12, "num_hidden_layers": 28, "num_key_value_heads": 2, "tie_word_embeddings": true, "vocab_size": 151936}"#;
const GPT2: &str = r#"{"model_type": "gpt2", "activation_function": "gelu_new", "n_embd": 768, "n_head": 12, "n_inner": null,
    "n_layer": 12, "vocab_size": 50257}"#;

fn form(query: &str) -> EstimateForm {
    serde_urlencoded::from_str(query).unwrap()
}

fn estimate(query: &str) -> Estimate {
    Estimate::new(&form(query).plan().unwrap())
}

fn from_config(config: &str, query: &str) -> Estimate {
    Estimate::new(&EstimateForm { config: Some(config.to_owned()), ..form(query) }.plan().unwrap())
}

fn bytes(estimate: &Estimate, key: &str) -> u64 {
    estimate.terms.iter().find(|term| term.key == key).unwrap().bytes
}

fn is_near(value: u64, expected: u64) -> bool {
    (value as f64 / expected as f64 - 1.0).abs() < 0.01
}

#[test]
fn the_shape_gives_the_recorded_peaks() {
    for (options, name) in [
        ("batch=2", "qwen-adamw-b2"),
        ("batch=16", "qwen-adamw-b16"),
        ("batch=4&accumulate=true", "qwen-accumulate"),
        ("batch=4&ddp=true", "qwen-ddp"),
    ] {
        let analysis = open(name);
        let estimated = estimate(&format!("{QWEN}&{options}")).peak_bytes;
        assert!(is_near(estimated, analysis.default_device().timeline.peak().bytes), "{name}: {estimated}");
    }
}

#[test]
fn the_larger_phase_is_the_peak() {
    let peak = |options: &str| {
        let estimate = estimate(&format!("parameters=1000&bytes=2&activations=10&{options}"));
        (estimate.peak_bytes, estimate.peak_phase)
    };
    assert_eq!(peak("length=1"), (10_000, During::Optimizer));
    assert_eq!(peak("length=1&fused=true"), (8_000, During::Optimizer));
    assert_eq!(peak("length=1&optimizer=momentum&ddp=true"), (8_000, During::Optimizer));
    assert_eq!(peak("length=100&batch=3"), (12_000, During::Backward));
    assert_eq!(peak("length=100&batch=3&accumulate=true&optimizer=sgd"), (10_000, During::Backward));
}

#[test]
fn without_a_shape_the_activations_are_called_rough() {
    let estimate = estimate("parameters=1.5B");
    assert_eq!((estimate.activations_per_token, estimate.activations_source), (2_552_810, "rough"));
    assert!(estimate.assumptions[0].contains("rough"));
}

#[test]
fn a_config_gives_the_published_number_of_parameters() {
    assert!(is_near(from_config(QWEN_1_5B, "").parameters, 1_543_714_304));
    assert!(is_near(from_config(GPT2, "").parameters, 124_439_808));
    let nested = format!("\u{feff}{{\"model_type\": \"llava\",\r\n\"text_config\": {QWEN_1_5B}}}");
    assert_eq!(from_config(&nested, "").peak_bytes, from_config(QWEN_1_5B, "").peak_bytes);
}

#[test]
fn inference_is_the_weights_and_the_cache() {
    let estimate = from_config(QWEN_1_5B, "inference=true&bytes=bf16&batch=4&length=1000");
    assert_eq!(bytes(&estimate, "kv_cache"), 2 * 28 * 2 * 128 * 4 * 1000 * 2);
    assert_eq!(estimate.peak_bytes, 2 * estimate.parameters + bytes(&estimate, "kv_cache"));
}

#[test]
fn counts_are_read_as_people_write_them() {
    for text in ["1.5B", "1.5 b", "1500M", "1.5e9", "1,500,000,000", "1_500_000_000"] {
        assert_eq!(estimate(&format!("parameters={text}")).parameters, 1_500_000_000, "{text}");
    }
    assert_eq!(
        [0.0, 999.0, 1e3, 999_999.0, 1_543_714_304.0].map(short_count),
        ["0", "999", "1K", "1M", "1.54B"]
    );
}

#[test]
fn nonsense_is_refused_at_each_field() {
    for (query, fields) in [
        ("", &["parameters"][..]),
        ("parameters=-1&batch=0&length=2.5&bytes=16", &["parameters", "bytes", "batch", "length"]),
        ("parameters=1,5B&activations=NaN", &["parameters", "activations"]),
        ("parameters=1e99", &["parameters"]),
        ("layers=2", &["hidden"]),
        ("layers=2&hidden=100&vocabulary=5&heads=3", &["heads"]),
        ("layers=2&hidden=96&vocabulary=5&heads=3&kv_heads=2", &["kv_heads"]),
        ("config={", &["config"]),
        ("config=[]", &["config"]),
    ] {
        let errors = form(query).plan().unwrap_err();
        assert_eq!(errors.iter().map(|error| error.field).collect::<Vec<_>>(), fields, "{query}");
    }
}
