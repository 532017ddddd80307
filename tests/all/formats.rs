//! Every form and layout of a snapshot, and the profiler's formats.

use serde_json::{Value, json};

use crate::samples::{clean, editable, files, gzip, pickled, report, sample, tar, zip, zstd};

const MIB: u64 = 1 << 20;

#[track_caller]
fn assert_reads_as_clean(file: &[u8]) {
    assert_eq!(report(file), report(&clean()));
}

/// The figures that every layout holds: device, events, peak, its event, and reserved bytes at the end.
fn figures(report: &Value) -> Value {
    let keys = ["device", "events", "peak_bytes", "peak_event", "final_reserved_bytes"];
    let row = |device: &Value| keys.iter().map(|key| device[key].clone()).collect::<Value>();
    report["devices"].as_array().unwrap().iter().map(row).collect()
}

fn clean_figures() -> Value {
    json!([[0, 7, 12 * MIB - 100, 1, 20 * MIB], [2, 3, 12 * MIB - 8, 1, 12 * MIB]])
}

/// The report of the clean snapshot after `edit` has seen each of its dicts.
fn report_with(edit: impl Fn(&mut serde_json::Map<String, Value>)) -> Value {
    fn walk(value: &mut Value, edit: &dyn Fn(&mut serde_json::Map<String, Value>)) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| walk(item, edit)),
            Value::Object(dict) => {
                dict.values_mut().for_each(|item| walk(item, edit));
                edit(dict);
            }
            _ => {}
        }
    }
    let mut snapshot = editable();
    walk(&mut snapshot, &edit);
    report(&pickled(&snapshot))
}

#[test]
fn the_clean_pickle_has_these_figures() {
    let report = report(&clean());
    assert_eq!(figures(&report), clean_figures());
    assert_eq!((&report["default_device"], &report["warnings"]), (&json!(2), &json!([])));
    assert_eq!(report["devices"][1]["peak_lines"][0]["location"], "训练.py:30");
}

#[test]
fn what_python_and_pytorch_write_reads_alike() {
    let files = files("fixtures/formats/same", "");
    assert!(files.len() >= 15);
    for path in files {
        assert_eq!(report(&std::fs::read(&path).unwrap()), report(&clean()), "{path:?}");
    }
}

#[test]
fn the_longest_zstd_window_and_pythons_odd_numbers_read_alike() {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(31).unwrap();
    std::io::Write::write_all(&mut encoder, &clean()).unwrap();
    assert_reads_as_clean(&encoder.finish().unwrap());
    let json = editable().to_string().replacen('{', r#"{"loss": [NaN, Infinity, -Infinity], "#, 1);
    assert_reads_as_clean(json.as_bytes());
}

#[test]
fn the_order_of_keys_breaks_no_tie() {
    let frames = |line| json!([{"name": "f", "filename": "a.py", "line": line}]);
    let block = |line| json!({"size": 512, "state": "active_allocated", "frames": frames(line)});
    let alloc =
        |address, line| json!({"action": "alloc", "addr": address, "size": 512, "frames": frames(line)});
    let segments = json!([{"address": 0, "total_size": 1024, "blocks": [block(1), block(2)]}]);
    let traces = json!([[alloc(512, 2), alloc(0, 1)]]);
    assert_eq!(
        report(format!(r#"{{"segments": {segments}, "device_traces": {traces}}}"#).as_bytes()),
        report(format!(r#"{{"device_traces": {traces}, "segments": {segments}}}"#).as_bytes()),
    );
}

#[test]
fn bytes_after_the_end_are_ignored() {
    assert_reads_as_clean(&[&clean()[..], b"\0\0\0"].concat());
    assert_reads_as_clean(&[&clean()[..], b"\r\nanything"].concat());
}

#[test]
fn json_may_have_a_byte_order_mark_and_any_line_ending() {
    let text = serde_json::to_string_pretty(&editable()).unwrap().replace('\n', "\r\n");
    assert_reads_as_clean(format!("\u{feff}\r\n{text}\r\n").as_bytes());
}

#[test]
fn wrappers_come_off_in_any_order() {
    let (clean, page) = (clean(), sample("same/trace-plot.html"));
    let (front, back) = clean.split_at(700);
    assert_reads_as_clean(&gzip(&clean));
    assert_reads_as_clean(&zstd(&clean));
    assert_reads_as_clean(&[gzip(front), gzip(back)].concat());
    assert_reads_as_clean(&[zstd(front), zstd(back)].concat());
    assert_reads_as_clean(&gzip(&gzip(&page)));
    assert_reads_as_clean(&zip(&[("run/snapshot.pickle.gz", &gzip(&clean))]));
    assert_reads_as_clean(&zstd(&tar(&[("[rank0].pt", &sample("same/torch-save.pt"))])));
}

#[test]
fn an_archive_may_hold_other_files_beside_the_snapshot() {
    let files: [(&str, &[u8]); 7] = [
        ("run/README.md", b"# Notes"),
        ("run/train.log", b"[12:00] step 1"),
        ("run/config.json", br#"{"name": "run", "size": 3}"#),
        ("run/model.pt", &sample("refused/state-dict.pt")),
        ("run/snapshot", &clean()),
        ("run/empty", b""),
        ("__MACOSX/run/._snapshot", &clean()),
    ];
    assert_reads_as_clean(&zip(&files));
    assert_reads_as_clean(&gzip(&tar(&files)));
}

#[test]
fn unknown_keys_and_another_tools_categories_change_nothing() {
    let report_of_edited = report_with(|dict| {
        dict.insert("added_in_3.0".into(), json!({"action": 7, "nested": [[], {"size": -1}, 0.5, null]}));
        dict.insert("category".into(), json!("gradient"));
    });
    assert_eq!(report_of_edited["devices"], report(&clean())["devices"]);
}

#[test]
fn times_and_frames_may_be_missing() {
    for key in ["time_us", "frames", "line", "stream", "segment_type", "segment_pool_id"] {
        assert_eq!(figures(&report_with(|dict| drop(dict.remove(key)))), clean_figures(), "{key}");
    }
}

#[test]
fn xpu_addresses_lie_above_two_to_the_63() {
    let moved = report_with(|dict| {
        for (_, address) in dict.iter_mut().filter(|(key, _)| key.starts_with("addr")) {
            *address = json!(address.as_u64().unwrap() | 0xff << 56);
        }
    });
    assert_eq!(moved, report(&clean()));
}

#[test]
fn blocks_of_pytorch_2_0_have_a_history_and_no_address() {
    let legacy = report_with(|dict| {
        if dict.contains_key("state") {
            let [address, requested, frames] =
                ["address", "requested_size", "frames"].map(|key| dict.remove(key));
            let dead = json!({"addr": address, "real_size": 77, "frames": []});
            dict.insert(
                "history".into(),
                json!([{"addr": address, "real_size": requested, "frames": frames}, dead]),
            );
        }
    });
    assert_eq!(legacy, report(&clean()));
}

#[test]
fn a_bare_list_of_segments_is_one_state() {
    let segments = &editable()["segments"];
    let report_of_pickle = report(&pickled(segments));
    assert_eq!(
        figures(&report_of_pickle),
        json!([[0, 0, 8 * MIB, null, 20 * MIB], [2, 0, 12 * MIB - 8, null, 12 * MIB]])
    );
    assert_eq!(report(segments.to_string().as_bytes()), report_of_pickle);
}

#[test]
fn unknown_actions_keep_their_place_and_are_named() {
    let mut snapshot = editable();
    let trace = snapshot["device_traces"][0].as_array_mut().unwrap();
    trace.insert(0, json!({"action": "workspace_snapshot", "addr": 512, "size": 1u64 << 40}));
    trace.insert(0, json!({"action": "not_invented_yet"}));
    trace.push(json!({"action": "Alloc", "addr": 512, "size": 512}));
    let report = report(&pickled(&snapshot));
    assert_eq!(figures(&report)[0], json!([0, 10, 12 * MIB - 100, 3, 20 * MIB]));
    let [warning] = &report["warnings"].as_array().unwrap()[..] else { panic!("{}", report["warnings"]) };
    assert!(warning.as_str().unwrap().contains(r#"2 of the trace's entries, such as "not_invented_yet""#));
}

#[test]
fn an_npu_pads_each_request_by_32_bytes() {
    let block = json!({"size": 1024, "requested_size": 512, "state": "active_allocated"});
    let rest = json!({"size": 2 * MIB - 1024, "state": "inactive"});
    let event = |action| json!({"action": action, "addr": 1024, "size": 2048});
    let snapshot = json!({
        "segments": [{"address": 0, "total_size": 2 * MIB, "blocks": [block, rest]}],
        "device_traces": [[event("alloc"), event("free_requested"), event("free_completed")]],
    });
    assert_eq!(report(&pickled(&snapshot))["devices"][0]["peak_allocated_bytes"], 1024 + 2560);
}

#[test]
fn a_device_with_only_annotations_is_not_listed() {
    let mut snapshot = editable();
    snapshot["device_traces"][1] = json!([
        {"action": "user_defined", "size": 0, "time_us": 5, "frames": [{"name": "START", "filename": "step", "line": 0}]},
        {"action": "snapshot", "addr": 0, "size": 0},
    ]);
    let notes = snapshot["external_annotations"].as_array_mut().unwrap();
    notes.push(json!({"name": "step", "stage": "START", "device": 5, "time_us": 5}));
    assert_reads_as_clean(&pickled(&snapshot));
}

#[test]
fn pinned_host_memory_is_a_device_of_its_own() {
    let mut snapshot = editable();
    let block = json!({"size": 64 * MIB, "requested_size": 60 * MIB, "state": "active_allocated"});
    snapshot["host_segments"] =
        json!([{"device": 0, "address": 4096, "total_size": 64 * MIB, "blocks": [block]}]);
    snapshot["host_traces"] = json!([
        {"action": "segment_alloc", "addr": 4096, "size": 64 * MIB},
        {"action": "alloc", "addr": 4096, "size": 60 * MIB},
    ]);
    let mut expected = clean_figures();
    expected.as_array_mut().unwrap().push(json!([-1, 2, 60 * MIB, 1, 64 * MIB]));
    assert_eq!(figures(&report(&pickled(&snapshot))), expected);
}

#[test]
fn a_trace_without_frees_shows_the_final_state_and_says_why() {
    let mut snapshot = editable();
    snapshot["device_traces"][0].as_array_mut().unwrap().retain(|entry| entry["action"] == "alloc");
    let report = report(&pickled(&snapshot));
    assert_eq!(figures(&report)[0], json!([0, 3, 8 * MIB, null, 20 * MIB]));
    assert_eq!(report["devices"][0]["has_history"], false);
    assert!(report["warnings"][0].as_str().unwrap().contains("skip_actions"));
}

#[test]
fn a_contradiction_is_named() {
    let cases = [
        ("/segments/0/blocks/2/size", json!(MIB), "do not add up to total_size"),
        ("/segments/0/blocks/0/requested_size", json!(5 * MIB), "smaller than the size that was requested"),
        ("/segments/0/blocks/0/address", json!(512), "outside its segment"),
        ("/segments/0/blocks/1/state", json!("inactive"), "never freed in the trace"),
        ("/device_traces/0/4/action", json!("alloc"), "never freed in the trace"),
    ];
    for (pointer, value, words) in cases {
        let mut snapshot = editable();
        *snapshot.pointer_mut(pointer).unwrap() = value;
        let warnings = report(&pickled(&snapshot))["warnings"].to_string();
        assert!(warnings.contains("contradicts itself") && warnings.contains(words), "{pointer}: {warnings}");
    }
}

/// The fullest row of `profiler/timeline.json`.
#[test]
fn the_profilers_categories_are_kept() {
    let expected = json!({
        "parameters": 37408, "optimizer_state": 37408, "inputs": 65536, "activations": 131080,
        "gradients": 4128, "backward_temporaries": 262144,
    });
    for (name, device) in [("timeline.json", 0), ("timeline.raw.json.gz", 0), ("profile-plot.html.gz", -1)] {
        let mut report = report(&sample(&format!("profiler/{name}")));
        assert_eq!((&report["default_device"], &report["warnings"]), (&json!(device), &json!([])), "{name}");
        let categories = report["devices"][0]["peak_categories"].as_object_mut().unwrap();
        categories.retain(|_, bytes| bytes != 0);
        assert_eq!(json!(categories), expected, "{name}");
    }
}

#[test]
fn a_timeline_has_the_phases_that_its_categories_show() {
    for name in ["timeline.json", "timeline.raw.json.gz"] {
        let device = &report(&sample(&format!("profiler/{name}")))["devices"][0];
        assert_eq!((&device["steps"], &device["peak_phase"]), (&json!(3), &json!("backward")), "{name}");
    }
}

#[test]
fn a_timeline_of_levels_never_rises_above_its_rows() {
    let rows = "[[5, 5, 6, 7], [[0,8,0,0,0,0,0,0,0], [0,8,0,0,0,50,0,0,0], [0,8,0,0,0,20,35,0,0], [0,0,0,0,0,0,35,0,0]]]";
    let device = &report(rows.as_bytes())["devices"][0];
    assert_eq!((&device["peak_bytes"], &device["final_requested_bytes"]), (&json!(63), &json!(35)));
}

#[test]
fn a_chrome_trace_gets_stacks_from_the_calls_around_each_event() {
    let device = &report(&sample("profiler/chrome-trace.json.gz"))["devices"][0];
    assert_eq!(
        (&device["device"], &device["events"], &device["steps"]),
        (&json!(-1), &json!(120), &json!(3))
    );
    assert_eq!(device["peak_bytes"], 500_296, "the highest Total Allocated");
    assert_eq!(device["peak_categories"]["optimizer_state"], 37408);
    assert_eq!(device["peak_lines"][0]["function"], "write_profiler");
}

#[test]
fn a_chrome_trace_says_how_many_memory_events_it_left_out() {
    let event = |args| json!({"name": "[memory]", "ph": "i", "ts": 1, "args": args});
    let events = [json!({"Addr": 64, "Bytes": 8, "Device Type": 0}), json!({"Bytes": 8, "Device Type": 0})];
    let report = report(json!(events.map(event)).to_string().as_bytes());
    assert!(report["warnings"][0].as_str().unwrap().starts_with("1 of the memory events lack"), "{report}");
}

#[test]
fn a_chrome_trace_of_a_gpu_keeps_its_totals_and_failures() {
    let event = |name, ts, address: Option<u64>, bytes: i64, allocated, reserved| {
        let args = json!({
            "Addr": address, "Bytes": bytes, "Total Allocated": allocated, "Total Reserved": reserved,
            "Device Type": 1, "Device Id": 3,
        });
        json!({"name": name, "ph": "i", "ts": ts, "pid": 1, "tid": "main", "args": args})
    };
    let events = json!([
        event("[memory]", 3.5, Some(4096), -1024, 9512, 40_000),
        event("[memory]", 1.0, Some(4096), 1024, 11_048, 20_000),
        event("[memory]", 2.0, Some(8192), -512, 10_536, 20_000),
        event("[OutOfMemory]", 4.0, None, 1 << 30, 9512, 30_000),
    ]);
    for file in [json!({"traceEvents": events}), events] {
        let report = report(file.to_string().as_bytes());
        assert_eq!(figures(&report), json!([[3, 4, 11_048, 0, 30_000]]));
        let device = &report["devices"][0];
        assert_eq!((&device["ooms"], &device["peak_reserved_bytes"]), (&json!(1), &json!(40_000)));
    }
}
