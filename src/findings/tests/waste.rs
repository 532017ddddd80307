//! Memory that cannot be used though nothing leaks, and what only looks like a fault.

use super::*;
use crate::report::headline;

#[test]
fn a_healthy_run_has_only_notes() {
    let analysis = open("control");
    let findings = super::super::of(analysis.default_device());
    assert_eq!(findings.iter().map(|finding| finding.kind).collect::<Vec<_>>(), [Kind::WarmupSpike]);
}

#[test]
fn a_cache_lies_idle_on_a_stream_or_in_pools() {
    check(
        Kind::IdleCache,
        &[
            ("side-stream", "stream 8192 -"),
            ("graph-pools", "private_pools 10528 -"),
            ("vllm-sleep", "may_sleep 51200 train.py:10"),
            ("gpt-cuda-graph.all-whole", ""),
            ("gpt2-fsdp1.python-late", ""),
        ],
    );
    assert!(headline(open("vllm-sleep").default_device()).contains("asleep, 52.6 GiB"));
}

#[test]
fn memory_waits_for_a_stream_the_collector_or_the_end_of_the_step() {
    check(Kind::PendingFrees, &[("record-stream", "- 3072 model.py:31"), ("gpt2-fsdp1.python-late", "")]);
    check(
        Kind::Garbage,
        &[("gc-sawtooth", "- 3072 metrics.py:17"), ("save-leak", ""), ("llama-generate", "")],
    );
    check(Kind::Leak, &[("gc-sawtooth", ""), ("cycles", "")]);
    check(Kind::HeldOver, &[("pipeline", "micro_batches 2976 MmBackward0"), ("qwen-accumulate", "")]);
}

#[test]
fn retries_are_counted_and_an_emptied_cache_is_none() {
    assert_eq!(figure(&all(&open("retries"), Kind::AllocatorRetries)[0], "retries"), 28);
    check(Kind::AllocatorRetries, &[("resnet50-benchmark.all-whole", ""), ("gc", "")]);
}

#[test]
fn an_outlier_has_a_larger_batch_and_not_other_code() {
    check(
        Kind::OutlierStep,
        &[("varlen", "- 50 train.py:61"), ("gan", ""), ("wgan-gp", ""), ("save-leak", "")],
    );
}

#[test]
fn a_leak_has_its_own_pace_and_fix() {
    let leak = |name| all(&open(name), Kind::Leak).remove(0);
    assert_eq!(leak("save-leak").pace.unwrap(), "1.00 GiB every 8 steps");
    assert_eq!(leak("eval-concat").pace.unwrap(), "512 MiB a batch");
    assert!(leak("cublas-streams").words.fix.contains("reuse them"));
}

#[test]
fn a_slow_leak_counts_once_it_has_grown() {
    let after =
        |steps| told(&training(steps, |sketch, _| _ = sketch.alloc(4096, "train.py:25:main")), Kind::Leak);
    assert_eq!([after(100), after(2000)], ["", "tensors 0 train.py:25"]);
}

/// Forwards without a backward, each with `habit` before it. `habit` gives the blocks to free at the very end.
fn inference(mut habit: impl FnMut(&mut Sketch) -> Vec<u64>) -> Analysis {
    let (mut sketch, mut kept) = (Sketch::default(), Vec::new());
    for _ in 0..6 {
        kept.extend(habit(&mut sketch));
        let activation = sketch.alloc(30 * MIB, &format!("net.py:7:forward < {FORWARD}"));
        sketch.free(activation, FORWARD);
    }
    kept.into_iter().for_each(|block| sketch.free(block, "train.py:30:main"));
    analyse(sketch.finish())
}

#[test]
fn what_inference_collects_and_returns_is_no_leak() {
    let collecting = |is_freed| {
        let analysis = inference(|sketch| {
            Vec::from_iter(Some(sketch.alloc(4 * MIB, "train.py:19:main")).filter(|_| is_freed))
        });
        all(&analysis, Kind::Leak).len()
    };
    assert_eq!([true, false].map(collecting), [0, 1]);
}

#[test]
fn the_input_of_a_running_call_is_not_held_over() {
    let made_in = |function: &str| {
        let mut sketch = Sketch::default();
        let call = "torch/nn/modules/module.py:_call_impl";
        let input = sketch.alloc(30 * MIB, &format!("{call} < run.py:10:{function}"));
        let batch = sketch.alloc(MIB, "run.py:19:main");
        let output = sketch.alloc(60 * MIB, &format!("{call} < run.py:20:main"));
        [input, batch, output].into_iter().for_each(|block| sketch.free(block, "run.py:21:main"));
        sketch.alloc(MIB, "run.py:19:main");
        told(&analyse(sketch.finish()), Kind::HeldOver)
    };
    assert_eq!(["main", "earlier"].map(made_in), ["", "outputs 30 run.py:10"]);
}

#[test]
fn one_forward_at_the_end_of_a_trace_is_a_note() {
    let mut sketch = Sketch::default();
    for line in 0..12 {
        sketch.alloc(20 * MIB, &format!("net.py:{line}:forward < {FORWARD}"));
    }
    assert_eq!(all(&analyse(sketch.finish()), Kind::GraphWithoutBackward)[0].severity, Severity::Note);
}

#[test]
fn a_tensor_is_named_by_its_own_shape_or_by_the_loss_that_reads_it() {
    let square = |op: &str| {
        let mut sketch = Sketch::default();
        sketch.alloc(100 * MIB, &format!("net.py:7:forward < {FORWARD}"));
        let mut snapshot = sketch.finish();
        let [shape, op] = ["16x5185x5185", op].map(|text| snapshot.stacks.strings.intern(text.into()));
        let note = snapshot.notes.intern(crate::model::TensorNote { shape, op, ..Default::default() });
        snapshot.devices[0].events.details[0] =
            snapshot.details.intern(Details { note, ..Details::default() });
        all(&analyse(snapshot), Kind::LargeTensor)[0].verdict.unwrap()
    };
    assert_eq!(["aten::bmm", "aten::conv2d"].map(square), ["attention_scores", "other"]);
    let read_by = |loss: &str| {
        let mut sketch = Sketch::default();
        sketch.alloc(100 * MIB, &format!("torch/nn/modules/linear.py:forward < {FORWARD}"));
        sketch.alloc(MIB, &format!("site-packages/fast/loss.py:{loss} < {FORWARD}"));
        all(&analyse(sketch.finish()), Kind::LargeTensor)[0].verdict.unwrap()
    };
    assert_eq!(["cross_entropy_forward", "mse_forward"].map(read_by), ["logits", "other"]);
}
