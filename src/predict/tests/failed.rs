//! Runs that an OOM cut short, and the plans that make a run fit.

use super::*;

#[test]
fn a_change_applies_to_the_forward_that_failed() {
    let analysis = open("oom-device-full");
    for (flags, gib) in [("--checkpoint", 59), ("--inference", 35)] {
        let prediction = predict(&analysis, flags);
        assert!(error(prediction.peak_bytes, gib * 1024 * MIB) < 0.15, "{flags}: {prediction:?}");
    }
}

/// The peaks are those that `fixtures/record/failing/check.py` measures.
#[test]
fn the_first_plan_is_the_cheapest_and_its_range_holds_the_truth() {
    for (name, title, mib) in [
        ("first-forward", "8 micro-batches", 2766),
        ("first-loss", "4 micro-batches", 2220),
        ("llama", "8 micro-batches", 2282),
        ("second-step", "Checkpointing", 3195),
        ("first-update", "A fused optimizer", 3520),
        ("long-batch", "Checkpointing", 2170),
        ("kept-graph", "Fixing the leak", 759),
        ("kept-outputs", "Fixing the leak", 1136),
        ("evaluation", "Fixing the leak", 813),
        ("cycles", "Freeing the garbage", 1149),
        ("neighbour", "Checkpointing", 1723),
    ] {
        let analysis = open(name);
        let first = &plan_after_oom(analysis.default_device())[0];
        assert_eq!(first.title, title, "{name}");
        assert!((first.low_bytes..=first.high_bytes).contains(&(mib * MIB)), "{name}: {first:?}");
    }
}

#[test]
fn a_first_forward_is_completed_by_stated_assumptions() {
    let prediction = predict(&open("first-forward"), "--checkpoint");
    assert_eq!((prediction.changes[0].effect.status, prediction.is_lower_bound), (Status::Applied, false));
    let note = prediction.assumptions.last().unwrap();
    assert!(note.contains("more of the 16 blocks") && note.contains("AdamW"), "{note}");
    assert!(prediction.peak_categories["optimizer_state"] > 0);
}

#[test]
fn a_forward_whose_rest_is_unknown_gets_no_plan() {
    let mut sketch = Sketch::default();
    for line in 1..12 {
        sketch.alloc(line * MIB, &format!("net.py:{line}:forward < torch/nn/modules/module.py:_call_impl"));
    }
    sketch.event(Action::Oom, 0, MIB, "net.py:12:forward < torch/nn/modules/module.py:_call_impl");
    let analysis = analyse(sketch.finish());
    let prediction = predict(&analysis, "");
    assert!(
        prediction.is_lower_bound && prediction.assumptions[0].contains("does not show how much of forward")
    );
    assert!(plan_after_oom(analysis.default_device()).is_empty());
}

#[test]
fn a_plan_leaves_out_what_the_run_does_and_each_of_its_scenarios_fits() {
    let analysis = open("gpt2-checkpointed");
    let usable = peak(&analysis) * 9 / 10;
    let plan = fit(&analysis, "", usable).plan;
    assert!(!plan.is_empty() && plan.iter().all(|remedy| !remedy.scenario.checkpoint));
    for remedy in &plan {
        let flags = format!("--{}", remedy.query.replace("=true", "").replace('_', "-").replace('&', " --"));
        assert!(fit(&analysis, &flags, usable).verdict.unwrap().fits, "{flags}");
    }
    assert!(fit(&analysis, "", 4 * usable).plan.is_empty());
}

#[test]
fn under_trainer_a_plan_names_its_arguments() {
    let analysis = open("trainer-llama.all-late");
    let plan = fit(&analysis, "", peak(&analysis) * 9 / 10).plan;
    assert!(
        plan[0].edits.iter().any(|edit| edit.starts_with("Set `") || edit.contains("per_device")),
        "{plan:?}"
    );
}

#[test]
fn the_first_plan_suits_what_failed() {
    let first = |name| plan_after_oom(open(name).default_device()).first().cloned();
    let frozen = first("frozen-base").unwrap();
    assert!(frozen.title == "Checkpointing" && frozen.assumes.unwrap().contains("frozen"), "{frozen:?}");
    assert!(first("checkpointed").unwrap().title.contains("micro-batches"));
    let evaluation = first("large-evaluation").unwrap();
    assert_eq!((evaluation.cost, evaluation.scenario.accumulate), ("time", None));
    assert!(first("perceptron").is_none());
}
