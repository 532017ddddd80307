//! What the operators, shapes and paths of the profiler's files tell.

use serde_json::{Value, json};

use crate::samples::{gzip, report, try_report};

const MIB: i64 = 1 << 20;

/// A Chrome trace of one thread and one GPU, written call by call.
#[derive(Default)]
struct Profile {
    events: Vec<Value>,
    clock: u64,
    allocated_bytes: i64,
}

impl Profile {
    fn beside(allocated_bytes: i64) -> Self {
        Self { allocated_bytes, ..Self::default() }
    }

    fn span(&mut self, cat: &str, name: &str, args: Value, inside: impl FnOnce(&mut Self)) {
        let start = self.tick();
        inside(self);
        let dur = self.tick() - start;
        self.events.push(json!({"ph": "X", "cat": cat, "name": name, "ts": start, "dur": dur, "args": args}));
    }

    fn python(&mut self, name: &str, inside: impl FnOnce(&mut Self)) {
        self.span("python_function", name, json!({}), inside);
    }

    fn op(&mut self, name: &str, sizes: &[&[i64]], inside: impl FnOnce(&mut Self)) {
        let args = json!({"Input Dims": sizes, "Input type": vec!["c10::BFloat16"; sizes.len()]});
        self.span("cpu_op", name, args, inside);
    }

    /// A block is known by its address. Negative bytes free it.
    fn memory(&mut self, address: i64, bytes: i64) {
        self.allocated_bytes += bytes;
        let args = json!({
            "Addr": (1 << 46) + (address << 30), "Bytes": bytes, "Total Allocated": self.allocated_bytes,
            "Device Type": 1, "Device Id": 0,
        });
        let ts = self.tick();
        self.events.push(json!({"ph": "i", "name": "[memory]", "ts": ts, "args": args}));
    }

    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    fn file(&self) -> Vec<u8> {
        json!({"traceEvents": self.events}).to_string().into_bytes()
    }

    fn device(&self) -> Value {
        report(&self.file())["devices"][0].take()
    }
}

/// Each layer keeps its output, with temporaries that nest as a backward's would.
fn forward(profile: &mut Profile) {
    for layer in 0..12 {
        profile.op("aten::linear", &[], |profile| profile.memory(layer, 4 * MIB));
        for change in [1, -1] {
            let order = (0..12).map(|depth| if change > 0 { depth } else { 11 - depth });
            for depth in order {
                profile
                    .op("aten::mul", &[], |profile| profile.memory(100 + depth, change * 512 * (depth + 1)));
                profile.op("aten::add", &[], |profile| {
                    [512, -512].into_iter().for_each(|bytes| profile.memory(99, bytes))
                });
            }
        }
    }
}

#[test]
fn without_a_backward_operator_there_is_no_backward() {
    let mut profile = Profile::beside(MIB);
    forward(&mut profile);
    let device = profile.device();
    let categories = &device["peak_categories"];
    assert_eq!((&device["steps"], &device["peak_phase"]), (&json!(1), &json!("forward")));
    assert_eq!(["parameters", "backward_temporaries", "other"].map(|key| &categories[key]), [0, 0, MIB]);
}

#[test]
fn operators_and_ranges_alone_give_the_phases() {
    let mut profile = Profile::beside(0);
    for step in 0..3 {
        forward(&mut profile);
        for layer in (0..12).rev() {
            profile.op("autograd::engine::evaluate_function: MmBackward0", &[], |profile| {
                profile.op("aten::mm", &[], |profile| profile.memory(200 + layer, MIB));
                profile.memory(layer, -4 * MIB);
            });
        }
        profile.span("user_annotation", "Optimizer.step#Muon.step", json!({}), |profile| {
            (0..if step == 0 { 12 } else { 0 }).for_each(|layer| profile.memory(300 + layer, MIB));
            profile.op("aten::mm", &[], |profile| profile.memory(400, 90 * MIB));
            profile.memory(400, -90 * MIB);
        });
        profile.span("user_annotation", "Optimizer.zero_grad#Muon.zero_grad", json!({}), |profile| {
            (0..12).for_each(|layer| profile.memory(200 + layer, -MIB));
        });
    }
    let device = profile.device();
    let at_peak =
        ["gradients", "optimizer_state", "optimizer_temporaries"].map(|key| &device["peak_categories"][key]);
    assert_eq!(
        (&device["steps"], at_peak),
        (&json!(3), [&json!(12 * MIB), &json!(12 * MIB), &json!(90 * MIB)])
    );
}

#[test]
fn arguments_name_the_cache_and_the_weights_from_before_the_profile() {
    let (cache, matrix, table) = ([51_200, 8, 128], [2048, 1024], [4096, 1024]);
    let mut profile = Profile::beside(1000 * MIB);
    for _ in 0..3 {
        profile.op("aten::embedding", &[&table], |profile| profile.memory(1, 2048));
        for layer in 0..4 {
            profile.python(&format!("nn.Module: Linear_{layer}"), |profile| {
                profile.op("aten::linear", &[&[1, 1024], &matrix], |_| ())
            });
            profile.op(
                "_C_cache_ops::reshape_and_cache_flash",
                &[&[1, 8, 128], &[1, 8, 128], &cache, &cache],
                |_| (),
            );
        }
        profile.op("aten::linear", &[&[1, 1024], &table], |profile| profile.memory(1, -2048));
    }
    let device = profile.device();
    let at_peak = ["kv_cache", "parameters", "other"].map(|key| &device["peak_categories"][key]);
    assert_eq!(at_peak, [800 * MIB, 24 * MIB, 176 * MIB]);
    assert!(
        device["headline"]
            .as_str()
            .unwrap()
            .ends_with("80% of it, and 18% was allocated before the profile.")
    );
}

#[test]
fn libraries_are_not_the_users_code() {
    let mut profile = Profile::default();
    profile.python("src/train.py(7): main", |profile| {
        profile.python("contextlib.py(78): inner", |profile| {
            profile.python("transformers/modeling.py(50): forward", |profile| profile.memory(1, MIB));
        });
    });
    assert_eq!(profile.device()["peak_lines"][0]["location"], "train.py:7");
}

#[test]
fn events_without_addresses_are_paired_by_size() {
    let mut profile = Profile::default();
    [3, 5, 3, -3, -5, 4, -7].into_iter().for_each(|mebibytes| profile.memory(0, mebibytes * MIB));
    for event in &mut profile.events {
        event["args"].as_object_mut().unwrap().retain(|key, _| key != "Addr" && key != "Total Allocated");
    }
    let device = profile.device();
    assert_eq!([&device["peak_bytes"], &device["final_requested_bytes"]], [18 * MIB, 7 * MIB]);
    assert!(device["headline"].as_str().unwrap().contains("without what was allocated before the profile"));
}

#[test]
fn kernels_without_the_gpus_memory_events_are_pointed_out() {
    let file = |bytes: i64| {
        let on_host =
            json!({"name": "[memory]", "ts": 1, "args": {"Addr": 64, "Bytes": bytes, "Device Type": 0}});
        json!({"traceEvents": [on_host, {"cat": "kernel", "name": "gemm", "ts": 2, "dur": 1}]}).to_string()
    };
    let missing = "the GPU's memory events are missing";
    assert!(try_report(file(8).as_bytes()).unwrap_err().to_string().contains(missing));
    assert!(report(file(50 * MIB).as_bytes())["warnings"][0].as_str().unwrap().contains(missing));
}

#[test]
fn other_frameworks_profiles_are_named() {
    let pprof = gzip(b"\x0a\x04\x08\x01\x10\x02\x0a\x04\x08\x03\x10\x04\x12\x2b\x0a\x1d");
    for (file, name) in [
        (&pprof[..], "JAX's device memory profile"),
        (b"\x0a\x9c\x02\x12\x0d/device:TPU:0\x1a", ".xplane.pb"),
    ] {
        assert!(try_report(file).unwrap_err().to_string().contains(name), "{name}");
    }
}

/// Rows of `[time, action, bytes, category]` for a model of twelve layers. PyTorch calls some activations
/// gradients, as it does on a CPU, and knows nothing of the update's scratch or of a workspace.
#[test]
fn a_timelines_own_categories_count_only_where_they_suit_a_blocks_life() {
    const PARAMETER: i64 = 0;
    const STATE: i64 = 1;
    const GRADIENT: i64 = 5;
    const BACKWARD: i64 = 6;
    const UNKNOWN: i64 = 7;
    let timeline = |workspace_bytes: i64| {
        let weights = || (0..12).map(|layer| (20 + layer) * MIB);
        let mut rows: Vec<_> = weights().map(|bytes| [1, bytes, PARAMETER]).collect();
        let mut change = |bytes: i64, category| rows.push([if bytes > 0 { 2 } else { 4 }, bytes, category]);
        for step in 0..4 {
            let saved = |layer: i64| (MIB + 512 * layer, if layer % 2 == 0 { GRADIENT } else { UNKNOWN });
            (0..12).map(saved).for_each(|(bytes, category)| change(bytes, category));
            for (layer, bytes) in
                (0..12).zip(weights().collect::<Vec<_>>()).collect::<Vec<_>>().into_iter().rev()
            {
                change(MIB / 2, BACKWARD);
                change(bytes, GRADIENT);
                if (step, layer) == (0, 6) && workspace_bytes > 0 {
                    [workspace_bytes, -workspace_bytes].into_iter().for_each(|bytes| change(bytes, UNKNOWN));
                }
                change(-saved(layer).0, saved(layer).1);
                change(-MIB / 2, BACKWARD);
            }
            weights().filter(|_| step == 0).for_each(|bytes| change(bytes + 512, STATE));
            weights().chain(weights().map(|bytes| -bytes)).for_each(|bytes| change(bytes, UNKNOWN));
            weights().for_each(|bytes| change(-bytes, GRADIENT));
        }
        let rows =
            (0..).zip(rows).map(|(time, [action, bytes, category])| [1000 * time, action, bytes, category]);
        let device = report(json!(rows.collect::<Vec<_>>()).to_string().as_bytes())["devices"][0].take();
        let kinds = device["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|finding| finding["kind"].clone())
            .collect::<Value>();
        (device, kinds)
    };
    let (device, kinds) = timeline(0);
    assert_eq!(
        (&device["steps"], &device["peak_step"], kinds),
        (&json!(4), &json!(1), json!(["optimizer_peak"]))
    );
    assert_eq!(device["peak_categories"]["optimizer_temporaries"], 306 * MIB);
    let (device, kinds) = timeline(2304 * MIB);
    assert_eq!(
        (&device["peak_categories"]["workspace"], kinds),
        (&json!(2304 * MIB), json!(["warmup_spike"]))
    );
}
