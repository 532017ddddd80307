//! Each kind where it fires and where it must not: on recordings, and on sketches of what none of them shows.

mod causes;
mod waste;

use super::{Finding, Kind, Severity};
use crate::Analysis;
use crate::analysis::fixtures::{analyse, open};
use crate::model::{Action, Block, Details, Device, DeviceId, MIB, PoolId, Segment, StackId};
use crate::timeline::sketch::Sketch;

const FORWARD: &str = "torch/nn/modules/module.py:_call_impl < train.py:20:main";
const BACKWARD: &str = "torch/autograd/graph.py:_engine_run_backward < train.py:21:main";

fn all(analysis: &Analysis, kind: Kind) -> Vec<Finding> {
    super::of(analysis.default_device()).iter().filter(|finding| finding.kind == kind).cloned().collect()
}

/// Each finding of the kind as `verdict MiB location`.
fn told(analysis: &Analysis, kind: Kind) -> String {
    let tell = |finding: &Finding| {
        let place = finding.line.map_or("-".to_owned(), |line| analysis.location(line));
        format!("{} {} {place}", finding.verdict.unwrap_or("-"), finding.bytes / MIB)
    };
    all(analysis, kind).iter().map(tell).collect::<Vec<_>>().join(", ")
}

#[track_caller]
fn check(kind: Kind, cases: &[(&str, &str)]) {
    let found: Vec<_> = cases.iter().map(|&(name, _)| told(&open(name), kind)).collect();
    assert_eq!(cases.iter().zip(&found).map(|(case, found)| (case.0, &**found)).collect::<Vec<_>>(), cases);
}

fn figure(finding: &Finding, name: &str) -> u64 {
    finding.figures.iter().find(|(key, _)| *key == name).unwrap().1
}

/// Training steps, each with `habit` after its backward.
fn training(steps: u64, mut habit: impl FnMut(&mut Sketch, u64)) -> Analysis {
    let mut sketch = Sketch::default();
    sketch.alloc(10 * MIB, "torch/nn/modules/linear.py:__init__ < train.py:5:main");
    for step in 0..steps {
        let activation = sketch.alloc(30 * MIB, &format!("net.py:7:forward < {FORWARD}"));
        let gradient = sketch.alloc(10 * MIB, BACKWARD);
        sketch.free(activation, BACKWARD);
        sketch.free(gradient, "torch/optim/optimizer.py:zero_grad < train.py:23:main");
        habit(&mut sketch, step);
    }
    analyse(sketch.finish())
}

/// Eight segments of 100 MiB with a block in each, and then a request that fails.
fn failure(block_mib: u64, request_mib: u64, device_free_mib: u64) -> Analysis {
    let mut sketch = Sketch::default();
    for _ in 0..8 {
        let block = sketch.alloc(block_mib * MIB, "data.py:9:load");
        let filler = sketch.alloc((100 - block_mib) * MIB, "data.py:10:load");
        sketch.free(filler, "data.py:11:load");
        assert_eq!(filler - block, block_mib * MIB);
    }
    sketch.event(Action::Oom, 0, request_mib * MIB, "train.py:30:main");
    let mut snapshot = sketch.finish();
    let details = Details { device_free_bytes: Some(device_free_mib * MIB), ..Details::default() };
    let device = &mut snapshot.devices[0];
    *device.events.details.last_mut().unwrap() = snapshot.details.intern(details);
    let whole = device.segments.remove(0);
    device.segments.extend(whole.blocks.iter().map(|&block| Segment {
        address: block.address,
        size_bytes: 100 * MIB,
        is_expandable: false,
        blocks: vec![block],
        ..whole.clone()
    }));
    analyse(snapshot)
}

#[test]
fn an_oom_is_full_or_fragmented() {
    assert_eq!(told(&failure(10, 200, 5), Kind::Oom), "fragmented 200 train.py:30");
    assert_eq!(told(&failure(98, 200, 5), Kind::Oom), "full 200 train.py:30");
    assert_eq!(told(&failure(10, 750, 5), Kind::Oom), "full 750 train.py:30");
    check(
        Kind::Oom,
        &[
            ("oom-device-full.python-whole", "full 3342 models.py:40"),
            ("oom-device-fragmented.all-whole", "fragmented 53485 device.py:125"),
            ("oom-full.all-whole", "full 18 models.py:40"),
            ("oom-fragmented.all-whole", "fragmented 768 device.py:125"),
            ("gpt2.python-whole", ""),
        ],
    );
}

#[test]
fn an_oom_gives_its_figures_and_the_capacity() {
    let analysis = failure(10, 200, 5);
    let view = analysis.default_device();
    let oom = &super::of(view)[0];
    let names = ["device_free_bytes", "reserved_bytes", "live_bytes", "largest_free_block_bytes"];
    assert_eq!(names.map(|name| figure(oom, name) / MIB), [5, 800, 80, 90]);
    assert_eq!((view.focus(), view.capacity_bytes()), (oom.moment, Some(805 * MIB)));
    let fix = |analysis: &Analysis| all(analysis, Kind::Oom)[0].words.fix.clone();
    assert!(fix(&open("oom-fragmented.all-whole")).contains("the request fits."));
    assert!(!fix(&analysis).contains("replay"), "no allocator lays blocks out as the sketch does");
}

#[test]
fn what_the_device_has_free_is_no_capacity_under_a_limit() {
    let analysis = failure(98, 200, 60_000);
    assert_eq!(analysis.default_device().capacity_bytes(), Some(800 * MIB));
    assert!(all(&analysis, Kind::Oom)[0].words.evidence.contains("a limit on this process"));
}

#[test]
fn an_oom_says_where_far_less_was_needed() {
    let evidence = |analysis: &Analysis| all(analysis, Kind::Oom)[0].words.evidence.clone();
    assert!(evidence(&open("oom-full.all-whole")).contains("The steps before needed only 1.3"));

    let beside = |other_mib| {
        let mut snapshot = failure(98, 200, 5).snapshot;
        let mut other = Sketch::default();
        other.alloc(other_mib * MIB, "");
        snapshot.devices.push(Device { id: DeviceId(1), ..other.finish().devices.remove(0) });
        evidence(&analyse(snapshot)).contains("No other GPU")
    };
    assert_eq!([100, 700].map(beside), [true, false]);
}

#[test]
fn fragmentation_names_the_blocks_that_pin_segments() {
    let analysis = failure(10, 200, 5);
    assert_eq!(told(&analysis, Kind::Fragmentation), "- 720 data.py:9");
    let finding = &all(&analysis, Kind::Fragmentation)[0];
    assert_eq!(
        ["pinned_segment_bytes", "empty_cache_bytes"].map(|name| figure(finding, name) / MIB),
        [800, 0]
    );
    assert_eq!(told(&failure(98, 200, 5), Kind::Fragmentation), "");
    check(Kind::Fragmentation, &[("gpt2-ragged.python-whole", ""), ("gpt-cuda-graph.all-whole", "")]);
}

#[test]
fn a_kept_graph_leaks_at_the_line_that_keeps_it() {
    check(
        Kind::Leak,
        &[
            ("resnet18-leak.all-whole", "graph 6 train.py:160"),
            ("resnet18-leak.python-whole", "graph 6 train.py:160"),
            ("gpt-leak-graph.python-whole", "graph 133 habits.py:67"),
        ],
    );
}

#[test]
fn each_leaking_line_has_its_own_rate() {
    let analysis = training(9, |sketch, step| {
        sketch.alloc(4 * MIB, "train.py:25:main");
        if step % 2 == 0 {
            sketch.alloc(6 * MIB, "train.py:27:main");
        }
    });
    assert_eq!(told(&analysis, Kind::Leak), "tensors 4 train.py:25, tensors 3 train.py:27");
}

#[test]
fn a_tensor_that_is_concatenated_onto_leaks() {
    let concatenating = |sizes: [u64; 5]| {
        let mut all = None;
        training(5, |sketch, step| {
            let longer = sketch.alloc(sizes[step as usize] * MIB, "train.py:25:main");
            all.replace(longer).into_iter().for_each(|shorter| sketch.free(shorter, "train.py:25:main"));
        })
    };
    assert_eq!(told(&concatenating([2, 4, 6, 8, 10]), Kind::Leak), "tensors 2 train.py:25");
    assert_eq!(told(&concatenating([2, 3, 7, 9, 14]), Kind::Leak), "");
}

#[test]
fn queues_warm_up_and_scalars_are_no_leak() {
    let mut queue = std::collections::VecDeque::new();
    let bounded = training(12, |sketch, _| {
        if queue.len() == 4 {
            sketch.free(queue.pop_front().unwrap(), "train.py:25:main");
        }
        queue.push_back(sketch.alloc(4 * MIB, "train.py:25:main"));
    });
    let warming = training(12, |sketch, step| {
        if step < 4 {
            sketch.alloc(4 * MIB, "train.py:25:main");
        }
    });
    let scalars = training(12, |sketch, _| _ = sketch.alloc(4, "train.py:25:main"));
    assert_eq!([bounded, warming, scalars].map(|analysis| told(&analysis, Kind::Leak)), ["", "", ""]);
}

#[test]
fn warm_up_lies_above_or_below_the_steady_state() {
    check(
        Kind::WarmupSpike,
        &[
            ("resnet50-benchmark.all-whole", "autotuning 4385 ConvolutionBackward0"),
            ("qwen-adamw-b16.python-whole", "optimizer_state 145 train.py:39"),
            ("qwen-adamw-b16.python-wrapped", ""),
            ("qwen-amp-b16.python-whole", "optimizer_state 145 train.py:39"),
            ("qwen-sgd-b2.python-whole", ""),
            ("qwen-generate.python-whole", ""),
            ("gpt2-ragged.python-whole", ""),
        ],
    );
}

#[test]
fn a_first_step_that_a_cuda_graph_replays_is_no_spike() {
    let autotuned = |pool| {
        let mut sketch = Sketch::default();
        for step in 0..3 {
            let activation = sketch.alloc(30 * MIB, FORWARD);
            let scratch = sketch.alloc(if step == 0 { 100 * MIB } else { MIB }, FORWARD);
            sketch.free(scratch, FORWARD);
            let gradient = sketch.alloc(MIB / 2, BACKWARD);
            sketch.free(activation, BACKWARD);
            sketch.free(gradient, "torch/optim/optimizer.py:zero_grad < train.py:23:main");
        }
        let mut snapshot = sketch.finish();
        snapshot.devices[0].segments[0].pool = pool;
        told(&analyse(snapshot), Kind::WarmupSpike)
    };
    assert_eq!([PoolId::default(), PoolId(1, 0)].map(autotuned), ["autotuning 99 train.py:20", ""]);
}

#[test]
fn the_peak_may_lie_in_the_optimizer() {
    check(
        Kind::OptimizerPeak,
        &[
            ("qwen-adamw-b2.python-whole", "- 72 train.py:39"),
            ("qwen-adamw-b2.none-whole", "- 72 -"),
            ("qwen-adamw-b16.python-whole", ""),
            ("gpt2-batch-1-fused.python-whole", ""),
            ("gpt-step-in-backward.python-whole", ""),
        ],
    );
}

#[test]
fn gradients_are_stale_unless_they_accumulate() {
    check(
        Kind::StaleGradients,
        &[
            ("seq2seq-adam.python-whole", "never_dropped 18 train.py:39"),
            ("seq2seq-adam.python-late", "never_dropped 18 train.py:39"),
            ("vit-zero-grad-middle.python-wrapped", "dropped_late 165 train.py:80"),
            ("gan.python-whole", "dropped_late 42 habits.py:104"),
            ("qwen-accumulate.python-whole", ""),
            ("qwen-accumulate.python-late", ""),
            ("trainer-llama.all-late", ""),
            ("gpt-zero-grad-top.python-late", ""),
        ],
    );
}

#[test]
fn gradients_that_are_a_guess_are_stale_only_if_the_sizes_add_up() {
    let with_unknown_block = |mib| {
        let mut snapshot = open("llama-zero-grad-kept.python-late").snapshot;
        let device = &mut snapshot.devices[0];
        device.events.stack.fill(StackId::EMPTY);
        let blocks = device.segments.iter_mut().flat_map(|segment| &mut segment.blocks);
        blocks.for_each(|block| block.stack = StackId::EMPTY);
        let (address, size_bytes) = (MIB, mib * MIB);
        let blocks = vec![Block { address, size_bytes, requested_bytes: size_bytes, ..Block::default() }];
        device.segments.insert(0, Segment { address, size_bytes, blocks, ..Segment::default() });
        told(&analyse(snapshot), Kind::StaleGradients)
    };
    assert_eq!([1, 300].map(with_unknown_block), ["never_dropped 305 -", ""]);
}

#[test]
fn outputs_and_checkpoints_are_held_over() {
    check(
        Kind::HeldOver,
        &[
            ("linear-loop.python-whole", "outputs 9 train.py:78"),
            ("gpt-resumed.python-whole", "checkpoint 172 habits.py:56"),
            ("convnext-ema.python-late", ""),
            ("embed-corpus.python-late", ""),
            ("gan.python-whole", ""),
            ("qwen-generate.python-whole", ""),
        ],
    );
}

#[test]
fn a_graph_needs_a_backward() {
    check(
        Kind::GraphWithoutBackward,
        &[
            ("vit-no-backward.python-whole", "- 1360 models.py:36"),
            ("linear-loop.all-whole", "- 1 train.py:78"),
            ("linear-loop.python-whole", "- 1 train.py:78"),
            ("qwen-generate.all-whole", ""),
            ("vit-inference.python-whole", ""),
            ("resnet50-validation.python-late", ""),
            ("oom-device-full.python-whole", ""),
        ],
    );
}

#[test]
fn ddp_copies_gradients_unless_they_are_views() {
    check(
        Kind::GradientBuckets,
        &[
            ("qwen-ddp.python-whole", "- 72 train.py:111"),
            ("gpt2-ddp.python-late", "- 209 models.py:40"),
            ("gpt2-ddp-bucket-view.all-whole", ""),
            ("gpt2-fsdp2.python-late", ""),
        ],
    );
}

#[test]
fn logits_and_attention_scores_are_large() {
    check(
        Kind::LargeTensor,
        &[
            ("seq2seq-adam.python-whole", "logits 131 train.py:189"),
            ("dpo.python-whole", "logits 62 train.py:74"),
            ("resnet18.python-whole", ""),
            ("vit-inference.python-whole", ""),
        ],
    );
    let mut sketch = Sketch::default();
    for _ in 0..12 {
        sketch.alloc(3 * MIB, &format!("net.py:6:forward < {FORWARD}"));
        sketch.alloc(20 * MIB, &format!("net.py:7:forward < {FORWARD}"));
        sketch.alloc(20 * MIB, &format!("torch/nn/functional.py:softmax < net.py:8:forward < {FORWARD}"));
    }
    assert_eq!(told(&analyse(sketch.finish()), Kind::LargeTensor), "attention_scores 240 net.py:8");
}

#[test]
fn only_the_workloads_with_a_fault_get_more_than_notes() {
    let mut alarms = std::collections::BTreeSet::new();
    for folder in ["labelled", "cuda"] {
        for entry in std::fs::read_dir(format!("fixtures/{folder}")).unwrap() {
            let file = entry.unwrap().file_name().into_string().unwrap();
            let Some(name) = file.strip_suffix(".pickle.gz") else { continue };
            let analysis = open(name);
            let findings = super::of(analysis.default_device());
            let faults = findings.iter().filter(|finding| finding.severity != Severity::Note);
            let workload = name.split('.').next().unwrap();
            alarms.extend(faults.map(|finding| format!("{workload} {}", finding.kind.key())));
        }
    }
    let expected = [
        "gan stale_gradients",
        "gpt-leak-graph leak",
        "gpt-resumed held_over",
        "gpt2-ddp gradient_buckets",
        "lightning-convnext stale_gradients",
        "linear-loop graph_without_backward",
        "linear-loop held_over",
        "llama-zero-grad-kept stale_gradients",
        "oom-device-fragmented fragmentation",
        "oom-device-fragmented leak",
        "oom-device-fragmented oom",
        "oom-device-full oom",
        "oom-fragmented fragmentation",
        "oom-fragmented leak",
        "oom-fragmented oom",
        "oom-full oom",
        "qwen-ddp gradient_buckets",
        "resnet18-leak leak",
        "seq2seq-adam stale_gradients",
        "vit-no-backward graph_without_backward",
        "vit-zero-grad-middle stale_gradients",
    ];
    assert_eq!(Vec::from_iter(alarms), expected);
}
