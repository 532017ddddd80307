//! Programs that are no plain loop, and allocators that differ from the usual one.

use super::*;
use crate::predict::words::VerdictWords;

fn sentences(fit: &Fit) -> (bool, String) {
    let VerdictWords { fits, answer, details, .. } = VerdictWords::new(fit).unwrap();
    (fits, details.iter().fold(answer, |text, phrase| text + &phrase.text))
}

#[test]
fn what_does_not_follow_a_change_is_left_alone() {
    for (from, flags, to) in [
        ("llama-py", "--batch-scale 6", "llama-py-x6"),
        ("preloaded", "--batch-scale 2", "preloaded-batch-x2"),
        ("preloaded.python-late", "--batch-scale 2", "preloaded-batch-x2"),
        ("vlm", "--checkpoint", "vlm-checkpointed"),
        ("dpo", "--batch-scale 2", "dpo-batch-x2"),
        ("moe", "--batch-scale 2", "moe-batch-x2"),
    ] {
        let (prediction, truth) = (predict(&open(from), flags), peak(&open(to)));
        assert!(error(prediction.peak_bytes, truth) < 0.01, "{from} {flags}: {prediction:?} for {truth}");
    }
}

#[test]
fn adam_is_known_however_its_state_is_kept_and_master_weights_outlast_it() {
    for name in ["deepspeed-zero3", "wgan-gp", "offload", "master-weights"] {
        for form in ["python-whole", "python-late", "python-wrapped"] {
            let prediction = predict(&open(&format!("{name}.{form}")), "--optimizer adamw");
            assert_eq!(prediction.changes[0].effect.status, Status::Already, "{name}.{form}");
        }
    }
    for name in ["deepspeed-zero3", "master-weights"] {
        let Prediction { peak_categories: after, recorded_peak_categories: before, .. } =
            predict(&open(name), "--optimizer sgd");
        assert!(error(3 * after["optimizer_state"], before["optimizer_state"]) < 0.01, "{name}");
    }
}

#[test]
fn inference_drops_the_activations_from_before_the_recording() {
    let forward = "model.py:forward < torch/nn/modules/module.py:_call_impl";
    let mut sketch = Sketch::default();
    let mut previous = sketch.old(100 * MIB);
    for _ in 0..2 {
        let saved = sketch.alloc(MIB, forward);
        sketch.free(std::mem::replace(&mut previous, saved), forward);
        sketch.alloc(512, "");
    }
    assert!(predict(&analyse(sketch.finish()), "--inference").peak_bytes < 3 * MIB);
}

#[test]
fn the_step_that_a_change_makes_highest_decides_in_a_long_trace() {
    let mut sketch = Sketch::default();
    let scratch = "torch/optim/adam.py:step < torch/optim/optimizer.py:wrapper";
    for step in 0..400 {
        // The recorded peak is an update's, and one step in the middle has a longer batch.
        let saved = sketch.alloc(if step == 300 { 8 * MIB } else { MIB }, "model.py:forward");
        for _ in 0..200 {
            let small = sketch.alloc(512, "model.py:forward");
            sketch.free(small, "model.py:forward");
        }
        let gradient = sketch.alloc(4096, "");
        sketch.free(saved, "");
        let temporary = sketch.alloc(if step == 0 { 20 * MIB } else { 4096 }, scratch);
        sketch.free(temporary, scratch);
        sketch.free(gradient, "torch/optim/optimizer.py:zero_grad");
    }
    let analysis = analyse(sketch.finish());
    assert!(Reserved::new(analysis.default_device(), &Scenario::default()).unwrap().is_abridged);
    let verdict = fit(&analysis, "--batch-scale 100", 500 * MIB).verdict.unwrap();
    assert!(!verdict.fits && verdict.largest_batch_scale.unwrap() <= 500.0 / 8.0, "{verdict:?}");
}

#[test]
fn with_the_recorded_batch_whole_sizes_are_searched() {
    let choice = CapacityChoice { capacity: Some("3.2GiB".into()), ..CapacityChoice::default() };
    let analysis = open("gpt2");
    let fit = Fit::new(
        analysis.default_device(),
        &scenario("--batch-scale 1.125"),
        choice.resolve().unwrap(),
        Some(8),
    );
    let (fits, text) = sentences(&Fit { recorded_batch: Some(8), ..fit.clone() });
    assert!(fits && text.contains("The largest batch that fits is 9"), "{text}");
}

#[test]
fn the_largest_batch_is_never_rounded_up_to_one_that_does_not_fit() {
    let analysis = open("gpt2.python-whole");
    let mut fit = fit(&analysis, "", 80_000 * MIB);
    let verdict = fit.verdict.as_mut().unwrap();
    (verdict.largest_batch_scale, verdict.cautious_batch_scale) = (Some(1.19), None);
    assert!(sentences(&Fit { recorded_batch: Some(8), ..fit.clone() }).1.ends_with("that fits is 9."));
}

#[test]
fn a_servers_pool_need_not_grow_with_the_batch() {
    let analysis = open("continuous-batching");
    assert!(predict(&analysis, "--batch-scale 4").low_bytes < 2 * peak(&analysis));
}

#[test]
fn a_leak_that_leaves_room_for_a_long_job_keeps_the_largest_batch() {
    let (fits, text) = sentences(&fit(&open("gpt-leak-graph"), "", 20_000_000 * MIB));
    assert!(
        fits && text.contains("a step, which fills the GPU within 1") && text.contains("largest"),
        "{text}"
    );
}

#[test]
fn a_leak_is_named_in_place_of_a_largest_batch() {
    let (fits, text) = sentences(&fit(&open("gpt-leak-graph"), "", 80_000 * MIB));
    assert!(
        !fits && text.starts_with("As recorded it leaks 134 MiB a step") && !text.contains("largest"),
        "{text}"
    );
}

#[test]
fn predictions_reserve_what_was_recorded_under_recent_rules() {
    for (name, mebibytes) in
        [("llama-py-cached", 376), ("div4", 3708), ("seg64-split", 4062), ("pool-dropped", 1024)]
    {
        let reserved = Reserved::new(open(name).default_device(), &Scenario::default()).unwrap();
        assert_eq!(reserved.replay.matching_addresses, reserved.replay.allocations, "{name}");
        assert_eq!(reserved.settings[0].reserved_bytes, mebibytes * MIB, "{name}");
    }
    assert!(fit(&open("pool-dropped"), "", 1100 * MIB).verdict.unwrap().fits);
}

#[test]
fn pinned_memory_is_rounded_to_powers_of_two() {
    let analysis = open("pinned");
    let host = analysis.device(crate::model::DeviceId::HOST).unwrap();
    assert_eq!(host.timeline.allocated().peak().bytes, 256 * MIB);
    assert_eq!(Reserved::new(host, &Scenario::default()).unwrap().settings[0].reserved_bytes, 256 * MIB);
}

#[test]
fn no_verdict_rests_on_a_poor_replay() {
    for name in ["gc", "pool-nosplit", "scoped"] {
        let analysis = open(name);
        let reserved_bytes = analysis.default_device().timeline.reserved.peak().bytes;
        let [enough, less] =
            [reserved_bytes, reserved_bytes / 20 * 19].map(|bytes| fit(&analysis, "", bytes));
        let (fits, text) = sentences(&enough);
        assert!(
            fits && text.contains("replays this run poorly") && !less.verdict.unwrap().fits,
            "{name}: {text}"
        );
    }
}
