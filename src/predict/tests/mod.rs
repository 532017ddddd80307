mod failed;
mod levers;
mod ranges;
mod unusual;

use std::collections::HashMap;

use clap::Parser;

use super::changes::Status;
use super::curves::Curves;
use super::fit::Fit;
use super::reserved::Reserved;
use super::*;
use crate::Analysis;
use crate::analysis::fixtures::{analyse, open};
use crate::capacity::CapacityChoice;
use crate::model::{Action, Category, MIB, Phase};
use crate::timeline::sketch::Sketch;

fn scenario(flags: &str) -> Scenario {
    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        scenario: Scenario,
    }
    Flags::parse_from(["predict"].into_iter().chain(flags.split_whitespace())).scenario
}

fn predict(analysis: &Analysis, flags: &str) -> Prediction {
    Prediction::new(&Forecast::new(analysis.default_device(), &scenario(flags)))
}

fn peak(analysis: &Analysis) -> u64 {
    analysis.default_device().timeline.peak().bytes
}

fn error(predicted: u64, measured: u64) -> f64 {
    (predicted as f64 / measured as f64 - 1.0).abs()
}

fn fit(analysis: &Analysis, flags: &str, usable_bytes: u64) -> Fit {
    let choice =
        CapacityChoice { capacity: Some(usable_bytes.to_string()), context: Some("0".into()), gpu: None };
    Fit::new(analysis.default_device(), &scenario(flags), choice.resolve().unwrap(), None)
}

#[test]
fn other_forms_of_a_recording_predict_the_same() {
    for (from, flags, to) in [
        ("qwen-adamw-b16.all-late", "--amp", "qwen-amp-b16"),
        ("qwen-adamw-b16.python-wrapped", "--checkpoint", "qwen-checkpointed-b16"),
        ("qwen-adamw-b16.none-whole", "--checkpoint", "qwen-checkpointed-b16"),
        ("qwen-adamw-b2.none-whole", "--batch-scale 8", "qwen-adamw-b16"),
        ("resnet50.all-late", "--checkpoint", "resnet50-checkpointed"),
        ("gpt2.all-late", "--optimizer sgd", "gpt2-sgd"),
    ] {
        assert!(error(predict(&open(from), flags).peak_bytes, peak(&open(to))) < 0.05, "{from} {flags}");
    }
}

#[test]
fn no_change_gives_the_recording_back() {
    let analysis = open("gan");
    let forecast = Forecast::new(analysis.default_device(), &scenario("--batch-scale 1"));
    let prediction = Prediction::new(&forecast);
    assert_eq!([prediction.low_bytes, prediction.peak_bytes, prediction.high_bytes], [peak(&analysis); 3]);
    assert_eq!(prediction.peak_categories, prediction.recorded_peak_categories);
    let reserved = Reserved::new(forecast.view, &Scenario::default()).unwrap();
    assert_eq!(reserved.settings[0].reserved_bytes, reserved.replay.recorded_reserved_bytes);
}

#[test]
fn the_peak_moves_to_another_phase_and_the_chart_reaches_it() {
    let analysis = open("qwen-sgd-b2");
    let forecast = Forecast::new(analysis.default_device(), &scenario("--optimizer adamw"));
    let prediction = Prediction::new(&forecast);
    assert_eq!(
        (prediction.recorded_peak_phase, prediction.peak_phase),
        (Some(Phase::Backward), Some(Phase::Optimizer))
    );
    let curves = Curves::new(&forecast, 50);
    let totals = (0..50).map(|column| curves.bands.iter().map(|band| band.bytes[column]).sum());
    assert_eq!(totals.max(), Some(prediction.peak_bytes));
    assert_eq!(curves.recorded_bytes.iter().max(), Some(&prediction.recorded_peak_bytes));
}

#[test]
fn a_change_that_cannot_apply_says_why_and_changes_nothing() {
    use Status::*;
    for (name, flags, status) in [
        ("qwen-amp-b16", "--amp", Already),
        ("resnet50-bf16", "--amp", Already),
        ("llama-lora.python-late", "--amp", Already),
        ("llama-generate", "--amp", Already),
        ("vit-reentrant", "--checkpoint", Already),
        ("resnet18-checkpointed", "--checkpoint-segments 2", Already),
        ("qwen-adamw-b2", "--optimizer adam", Already),
        ("resnet18", "--optimizer momentum", Already),
        ("resnet18.none-whole", "--optimizer momentum", Already),
        ("gpt2-fsdp2.all-whole", "--optimizer adamw", Already),
        ("vit-fused", "--fused", Already),
        ("vit-accumulate", "--accumulate 2", Already),
        ("gpt2-fsdp2.python-late", "--ranks 4", Already),
        ("vit-inference", "--inference", Already),
        ("qwen-generate", "--optimizer sgd", Unsupported),
        ("linear-loop", "--checkpoint", Unsupported),
        ("resnet18", "--checkpoint-segments 99", Unsupported),
        ("resnet18.none-whole", "--amp", Unsupported),
    ] {
        let prediction = predict(&open(name), flags);
        assert_eq!(prediction.changes[0].effect.status, status, "{name} {flags}");
        assert_eq!(prediction.peak_bytes, prediction.recorded_peak_bytes, "{name} {flags}");
    }
}

#[test]
fn each_stage_shards_one_more_category() {
    let analysis = open("qwen-adamw-b2");
    let whole = predict(&analysis, "").peak_categories["parameters"];
    let sizes = |stage| {
        let forecast =
            Forecast::new(analysis.default_device(), &scenario(&format!("--ranks 4 --zero-stage {stage}")));
        let after_backward = schedule::time(forecast.view.training.typical_pass().unwrap().end());
        [Category::OptimizerState, Category::Gradients, Category::Parameters].map(|category| {
            let alive = forecast.schedule.of(category).filter(|tensor| tensor.is_alive_at(after_backward));
            (4.0 * alive.map(|tensor| tensor.bytes).sum::<u64>() as f64 / whole as f64).round() as u64
        })
    };
    assert_eq!([1, 2, 3].map(sizes), [[2, 4, 4], [2, 1, 4], [2, 1, 1]]);
}

#[test]
fn eight_bit_state_takes_two_bytes_a_weight() {
    let sizes = predict(&open("qwen-adamw-b16"), "--optimizer adamw-8bit").peak_categories;
    assert!(error(sizes["optimizer_state"], sizes["parameters"] / 2) < 0.02, "{sizes:?}");
}

#[test]
fn the_optimizer_state_of_a_trace_without_backward_can_be_replaced() {
    let mut sketch = Sketch::default();
    sketch.alloc(4 * MIB, "torch/nn/modules/module.py:_apply < train.py:main");
    for _ in 0..2 {
        sketch.alloc(4 * MIB, "torch/optim/adam.py:_init_group < torch/optim/adam.py:step < train.py:main");
    }
    sketch.alloc(MIB, "model.py:forward < torch/nn/modules/module.py:_call_impl < train.py:main");
    let analysis = analyse(sketch.finish());
    let peaks = ["sgd", "momentum", "adamw"]
        .map(|name| predict(&analysis, &format!("--optimizer {name}")).peak_bytes);
    assert_eq!(peaks, [5 * MIB, 9 * MIB, 13 * MIB]);
}

#[test]
fn a_forward_that_ran_out_of_memory_can_be_predicted_without_its_graph() {
    let mut sketch = Sketch::default();
    let forward =
        |line| format!("model.py:{line}:forward < torch/nn/modules/module.py:_call_impl < train.py:main");
    (1..=20).for_each(|line| _ = sketch.alloc(MIB, &forward(line)));
    sketch.event(Action::Oom, 0, MIB, &forward(21));
    assert_eq!(predict(&analyse(sketch.finish()), "--inference").peak_bytes, 3 * MIB);
}

#[test]
fn the_copies_of_autocast_are_not_taken_for_a_graph() {
    let changes = predict(&open("vit-inference"), "--amp --inference").changes;
    assert_eq!(
        changes.iter().map(|change| change.effect.status).collect::<Vec<_>>(),
        [Status::Applied, Status::Already]
    );
}

#[test]
fn a_forgotten_no_grad_is_predicted() {
    let prediction = predict(&open("vit-no-backward"), "--inference");
    assert!(
        prediction.peak_categories["activations"] < prediction.recorded_peak_categories["activations"] / 4
    );
}

#[test]
fn the_largest_batch_is_the_one_whose_run_reserved_the_capacity() {
    let larger = open("gpt2-batch-x4");
    let reserved = larger.default_device().timeline.reserved.at(larger.default_device().timeline.end);
    let analysis = open("gpt2");
    let largest = fit(&analysis, "", reserved).verdict.unwrap().largest_batch_scale.unwrap();
    assert!((4.0..4.6).contains(&largest), "{largest}");
    let fits = |scale: f64| fit(&analysis, &format!("--batch-scale {scale}"), reserved).verdict.unwrap().fits;
    assert!(fits(largest) && !fits(largest + 0.1));
    assert_eq!(fit(&analysis, "", 100 * MIB).verdict.unwrap().largest_batch_scale, None);
}

#[test]
fn options_are_ranked_by_what_they_save_at_this_peak() {
    let in_optimizer = fit(&open("qwen-adamw-b2"), "", 320 * MIB).options;
    assert!(in_optimizer.is_sorted_by(|a, b| a.saved_bytes >= b.saved_bytes));
    assert!(in_optimizer.iter().any(|option| option.scenario.fused));
    assert!(
        in_optimizer
            .iter()
            .all(|option| !option.scenario.checkpoint && option.scenario.batch_scale.is_none())
    );
    assert_eq!(in_optimizer[0].fits, Some(true));
}

#[test]
fn an_oom_counts_its_failed_request_and_expandable_segments_cure_fragmentation() {
    let analysis = open("oom-fragmented.all-whole");
    assert!(predict(&analysis, "").is_lower_bound);
    assert!(!Fit::new(analysis.default_device(), &Scenario::default(), None, None).verdict.unwrap().fits);
    let stats: serde_json::Value =
        serde_json::from_slice(&std::fs::read("fixtures/cuda/oom-fragmented.stats.json").unwrap()).unwrap();
    let Fit { verdict, options, .. } = fit(&analysis, "", stats["capacity"].as_u64().unwrap());
    assert!(!verdict.unwrap().fits);
    assert!(options[0].scenario.expandable_segments && options[0].fits == Some(true));
}

#[test]
fn a_first_step_is_predicted_as_a_later_one() {
    let mut sketch = Sketch::default();
    sketch.alloc(MIB, "torch/nn/modules/module.py:convert < train.py:main");
    let activation =
        sketch.alloc(8 * MIB, "model.py:forward < torch/nn/modules/module.py:_call_impl < train.py:main");
    sketch.alloc(MIB, "");
    sketch.free(activation, "");
    for _ in 0..2 {
        sketch.alloc(MIB, "torch/optim/adam.py:_init_group < torch/optim/adam.py:step < train.py:main");
    }
    let analysis = analyse(sketch.finish());
    let state_at_peak = |flags| predict(&analysis, flags).peak_categories["optimizer_state"];
    assert_eq!(["", "--batch-scale 2"].map(state_at_peak), [0, 2 * MIB]);
}

#[test]
fn a_long_trace_is_searched_without_its_middle_but_with_its_peak_and_leaks() {
    let mut sketch = Sketch::default();
    let forward = "model.py:forward < torch/nn/modules/module.py:_call_impl < train.py:main";
    for step in 0..400 {
        let bytes = if step == 350 { 2 * MIB } else { MIB };
        let saved: Vec<_> = (0..100).map(|_| sketch.alloc(bytes, forward)).collect();
        sketch.alloc(1024, forward);
        let gradient = sketch.alloc(512, "");
        saved.into_iter().rev().for_each(|address| sketch.free(address, ""));
        sketch.free(gradient, "torch/optim/optimizer.py:zero_grad < train.py:main");
    }
    let analysis = analyse(sketch.finish());
    let view = analysis.default_device();
    let (whole, short) =
        (Forecast::new(view, &Scenario::default()), Forecast::abridged(view, &Scenario::default()));
    assert!(short.schedule.tensors.len() < whole.schedule.tensors.len());
    assert_eq!(short.peak(), whole.peak());
}

#[test]
fn nonsense_is_refused_at_its_key() {
    for (flags, field) in [
        ("--batch-scale 0", "batch_scale"),
        ("--batch-scale NaN", "batch_scale"),
        ("--accumulate 0", "accumulate"),
        ("--zero-stage 2", "ranks"),
        ("--ranks 2 --zero-stage 4", "zero_stage"),
        ("--checkpoint --checkpoint-segments 2", "checkpoint_segments"),
    ] {
        assert_eq!(scenario(flags).check().unwrap_err().field, field);
    }
}
