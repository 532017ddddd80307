use serde_json::{Value, json};

use super::*;
use crate::analysis::fixtures::open;
use crate::capacity::Capacity;
use crate::model::Bytes;
use crate::text::short_count;

const QWEN: &str = "layers=6&hidden=384&intermediate=1536&heads=6&kv_heads=2&vocabulary=8000&length=128";
const GIB: u64 = 1 << 30;

fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!("{}/fixtures/estimates/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn model(name: &str) -> Value {
    serde_json::from_str::<Value>(&fixture("models.json")).unwrap()[name].take()
}

fn form(config: &Value, query: &str) -> EstimateForm {
    let form: EstimateForm = serde_urlencoded::from_str(query).unwrap();
    if config.is_null() { form } else { EstimateForm { config: Some(config.to_string()), ..form } }
}

fn estimate(query: &str) -> EstimateReport {
    from_config(&Value::Null, query)
}

fn from_config(config: &Value, query: &str) -> EstimateReport {
    EstimateReport::new(&form(config, query).plan().unwrap(), None)
}

fn fitted(config: &Value, query: &str, usable_bytes: u64) -> EstimateReport {
    EstimateReport::new(&form(config, query).plan().unwrap(), Some(Capacity::recorded(usable_bytes)))
}

fn bytes(estimate: &EstimateReport, key: &str) -> u64 {
    estimate.terms.iter().find(|term| term.key == key).unwrap().bytes
}

fn error(value: u64, expected: u64) -> f64 {
    (value as f64 / expected as f64 - 1.0).abs()
}

/// The model's name, the query and the measured peak of each run.
fn runs() -> Vec<(String, String, u64)> {
    let run = |line: &str| {
        let cells: Vec<_> = line.split('\t').collect();
        (cells[0].to_owned(), cells[1].to_owned(), cells[2].parse().unwrap())
    };
    fixture("runs.tsv").lines().map(run).collect()
}

#[test]
fn every_family_is_counted_as_on_the_meta_device() {
    for line in fixture("counts.jsonl").lines() {
        let row: Value = serde_json::from_str(line).unwrap();
        let counted = from_config(&row["config"], "").parameters;
        assert!(error(counted, row["parameters"].as_u64().unwrap()) < 0.001, "{counted} for {line}");
    }
    assert_eq!(from_config(&model("Flan-T5-XXL"), "").parameters, 11_135_332_352);
}

#[test]
fn every_measured_run_is_within_the_margin() {
    for (name, query, measured) in runs() {
        let estimated = from_config(&model(&name), &query).peak_bytes;
        assert!(error(estimated, measured) < fit::MARGIN, "{name} {query}: {estimated} for {measured}");
    }
}

#[test]
fn the_manual_has_the_estimated_and_the_measured_peaks() {
    let (manual, runs) = (include_str!("../../docs/estimator.md"), runs());
    let table = manual.split("## Estimated against measured").nth(1).unwrap();
    let rows: Vec<_> = table.lines().filter(|line| line.contains("GiB |")).collect();
    assert!(rows.len() >= 5);
    for row in rows {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let (name, (batch, length)) = (cells[1], cells[2].split_once(" × ").unwrap());
        for (recipe, cell) in ["float32", "mixed", "bfloat16"].into_iter().zip(&cells[3..]) {
            let query = format!("precision={recipe}&batch={batch}&length={length}");
            let measured = runs.iter().find(|run| run.0 == name && run.1 == query).unwrap().2;
            let estimated = from_config(&model(name), &query).peak_bytes;
            let expected = format!("{} / {}", Bytes(estimated), Bytes(measured)).replacen(" GiB", "", 1);
            assert_eq!(*cell, expected, "{name} {recipe}");
        }
    }
}

#[test]
fn a_typed_shape_gives_the_recorded_peaks() {
    for (options, name) in [
        ("batch=2", "qwen-adamw-b2"),
        ("batch=16", "qwen-adamw-b16"),
        ("batch=4&accumulate=true", "qwen-accumulate"),
        ("batch=4&ddp=true", "qwen-ddp"),
    ] {
        let estimated = estimate(&format!("{QWEN}&{options}")).peak_bytes;
        assert!(
            error(estimated, open(name).default_device().timeline.peak().bytes) < 0.01,
            "{name}: {estimated}"
        );
    }
}

#[test]
fn the_larger_phase_is_the_peak() {
    let peak = |options: &str| {
        let estimate = estimate(&format!("parameters=1000&precision=bfloat16&activations=10&{options}"));
        (estimate.peak_bytes, estimate.peak_phase)
    };
    assert_eq!(peak("length=1"), (10_000, During::Optimizer));
    assert_eq!(peak("length=1&fused=true"), (8_000, During::Optimizer));
    assert_eq!(peak("length=1&offload_optimizer=true"), (4_000, During::Optimizer));
    assert_eq!(peak("length=1&optimizer=momentum&ddp=true"), (8_000, During::Optimizer));
    assert_eq!(peak("length=1&ranks=4&zero_stage=1"), (5_500, During::Optimizer));
    assert_eq!(peak("length=100&batch=3"), (12_000, During::Backward));
    assert_eq!(peak("length=100&batch=3&accumulate=true&optimizer=sgd"), (10_000, During::Backward));
}

#[test]
fn training_is_in_pure_bfloat16_only_by_name() {
    let (plain, narrow) = (json!({"model_type": "gpt2"}), json!({"model_type": "gpt2", "dtype": "float16"}));
    for (config, query, recipe) in [
        (&plain, "", Recipe::Float32),
        (&plain, "bytes=2", Recipe::Mixed),
        (&plain, "bytes=bf16&inference=true", Recipe::Bfloat16),
        (&plain, "weights=bfloat16", Recipe::Bfloat16),
        (&narrow, "", Recipe::Mixed),
        (&narrow, "bytes=4", Recipe::Float32),
        (&narrow, "lora_rank=8", Recipe::Bfloat16),
    ] {
        assert_eq!(from_config(config, query).precision, recipe, "{config} {query}");
    }
}

#[test]
fn a_verdict_has_a_margin_and_needs_every_term() {
    let llama = model("Llama-3-8B");
    let verdict = |config: &Value, query, gibibytes: u64| {
        let report = fitted(config, query, gibibytes * GIB);
        (report.verdict.unwrap(), report.fits)
    };
    assert_eq!(verdict(&llama, "bytes=2", 78), (Verdict::DoesNotFit, Some(false)));
    assert_eq!(verdict(&llama, "precision=bfloat16", 78), (Verdict::Tight, None));
    assert_eq!(verdict(&llama, "precision=bfloat16", 90), (Verdict::Fits, Some(true)));
    assert_eq!(verdict(&llama, "inference=true&batch=64&length=4096", 60), (Verdict::Tight, None));
    assert_eq!(verdict(&llama, "parameters=1B", 900), (Verdict::Unknown, None));
    assert_eq!(verdict(&json!({"model_type": "llava"}), "", 900), (Verdict::Unknown, None));
    assert_eq!(verdict(&Value::Null, "parameters=1B", 900), (Verdict::Unknown, None));
    assert_eq!(verdict(&Value::Null, "parameters=1B&inference=true", 900), (Verdict::Unknown, None));
    assert_eq!(verdict(&Value::Null, "parameters=1B&batch=999", 78), (Verdict::Unknown, None));
    assert_eq!(verdict(&Value::Null, "parameters=70B", 78), (Verdict::DoesNotFit, Some(false)));
}

#[test]
fn the_largest_batches_are_the_last_that_fit() {
    let at = |batch| fitted(&model("GPT-2"), &format!("batch={batch}"), 78 * GIB);
    let (largest, cautious) = (at(1).largest_batch.unwrap(), at(1).cautious_batch.unwrap());
    let verdicts = [cautious, cautious + 1, largest, largest + 1].map(|batch| at(batch).verdict.unwrap());
    assert_eq!(verdicts, [Verdict::Fits, Verdict::Tight, Verdict::Tight, Verdict::DoesNotFit]);
}

#[test]
fn without_a_shape_the_activations_are_called_rough() {
    let rough = estimate("parameters=1.5B");
    assert_eq!((rough.activations_per_token, rough.activations_source), (2_552_810, "rough"));
    assert!(rough.unknowns[0].contains("rough"));
    assert!(
        estimate("parameters=1.5B&checkpoint=true").activations_per_token < rough.activations_per_token / 10
    );
}

#[test]
fn the_cache_follows_windows_shared_heads_and_latents() {
    let length = 10_000;
    for (config, values) in [
        (model("Qwen2.5-1.5B"), 28 * 512 * length),
        (model("Mistral-7B"), 32 * 2048 * 4096),
        (json!({"model_type": "mistral", "sliding_window": null}), 32 * 2048 * length),
        (model("Gemma-3-1B"), 512 * (22 * 512 + 4 * length)),
        (json!({"model_type": "qwen2", "use_sliding_window": true}), 8192 * (4 * 4096 + 28 * length)),
        (
            json!({"model_type": "gemma2", "num_hidden_layers": 1, "layer_types": ["full_attention"]}),
            2048 * length,
        ),
        (model("Falcon-7B"), 32 * 128 * length),
        (json!({"model_type": "deepseek_v3"}), 61 * 576 * length),
        (model("T5-base"), 2 * 12 * 1536 * length),
        (model("BERT-base"), 0),
    ] {
        let estimate = from_config(&config, &format!("inference=true&bytes=2&batch=3&length={length}"));
        assert_eq!(bytes(&estimate, "kv_cache"), values * 3 * 2, "{config}");
        assert_eq!(estimate.peak_bytes, 2 * estimate.parameters + values * 3 * 2);
    }
}

#[test]
fn a_quantised_config_is_applied_or_spoken_of() {
    let quantised = |keys| json!({"model_type": "llama", "quantization_config": keys});
    let awq = quantised(json!({"quant_method": "awq", "bits": 4}));
    let by_flag = from_config(&json!({"model_type": "llama"}), "inference=true&weights=int4");
    assert_eq!(from_config(&awq, "inference=true").peak_bytes, by_flag.peak_bytes);
    assert!(from_config(&awq, "").assumptions[0].contains("not applied"));
    assert!(from_config(&quantised(json!({"quant_method": "aqlm"})), "").unknowns[0].contains("aqlm"));
}

#[test]
fn chunks_and_flash_attention_shrink_only_their_own_tensors() {
    let saved = |query| bytes(&from_config(&model("Gemma-2-2B"), query), "activations");
    assert_eq!(saved("") - saved("loss_chunks=4"), 1024 * 256_000 * 8 * 3 / 4);
    assert_eq!(saved("") - saved("flash_attention=true"), 1024 * 26 * (8 * 1024 * 8 + 2048 * 4));
}

#[test]
fn a_config_is_read_as_people_write_it() {
    let count = |text: &str| {
        let form = EstimateForm { config: Some(text.to_owned()), ..EstimateForm::default() };
        form.plan().map(|plan| plan.parameters).map_err(|mut errors| errors.remove(0).message)
    };
    let mistral = count(r#"{"model_type": "mistral"}"#);
    assert_eq!(
        count(
            "\u{feff}{\"model_type\": \"llama\",\r\n\"intermediate_size\": 14336.0, \"num_key_value_heads\": 8}"
        ),
        mistral
    );
    for (text, complaint) in [
        (r#"{"model_type": "llama", "hidden_size": "big"}"#, "Its hidden_size is not"),
        (r#"{"model_type": "gpt2", "n_layer": 2.5}"#, "Its n_layer is not"),
        (r#"{"hidden_size": 64, "num_hidden_layers": 2, "vocab_size": 9}"#, "no model_type"),
        (r#"{"model_type": "llava", "text_config": {"model_type": "jamba"}}"#, "\"jamba\""),
        (r#"{"model_type": "clip_vision_model"}"#, "\"clip_vision_model\""),
    ] {
        assert!(count(text).unwrap_err().contains(complaint), "{text}");
    }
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
        ("parameters=1B&zero_stage=4", &["zero_stage"]),
        ("parameters=1B&zero_stage=2", &["ranks"]),
        ("parameters=1B&bytes=0.5", &["bytes"]),
        ("parameters=1B&precision=mixed&weights=bfloat16", &["weights"]),
        ("layers=2", &["hidden"]),
        ("layers=2&hidden=100&vocabulary=5&heads=3", &["heads"]),
        ("layers=2&hidden=96&vocabulary=5&heads=3&kv_heads=2", &["kv_heads"]),
        ("config={", &["config"]),
        ("config=[]", &["config"]),
    ] {
        let errors = form(&Value::Null, query).plan().unwrap_err();
        assert_eq!(errors.iter().map(|error| error.field).collect::<Vec<_>>(), fields, "{query}");
    }
}
