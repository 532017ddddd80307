//! `vramscope run` as a launcher, and the recorder's notes in a file. `tests/recorder` has the tests with PyTorch.

use std::path::Path;
use std::process::Output;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::vramscope;

fn run(folder: &Path, arguments: &[&str]) -> Output {
    vramscope().args(arguments).current_dir(folder).env("XDG_CACHE_HOME", folder).output().unwrap()
}

fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_job_keeps_its_arguments_exit_code_and_own_sitecustomize() {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("sitecustomize.py"), "print('its own')").unwrap();
    let script = "import sys; print(sys.argv[1:], 'vramscope._session' in sys.modules); sys.exit(7)";
    let mut command = vramscope();
    command.args(["run", "--steps=2", "--", "python3", "-c", script, "--skip", "a b"]);
    let output =
        command.env("XDG_CACHE_HOME", folder.path()).env("PYTHONPATH", folder.path()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "its own\n['--skip', 'a b'] True\n");
    assert_eq!(output.status.code(), Some(7));
}

#[test]
fn a_mistake_in_the_options_shows_before_the_job_starts() {
    let folder = TempDir::new().unwrap();
    for option in ["--output=absent/profile.pkl", "--output=.", "--server=lab-host", "--steps=0"] {
        let output = run(folder.path(), &["run", option, "--", "echo", "started"]);
        assert!(!output.status.success() && output.stdout.is_empty(), "{option}: {output:?}");
    }
}

/// A weight that only the final state has, an old block whose address is used again, and two new blocks.
fn noted() -> Value {
    let frames = json!([{"filename": "/home/someone/train.py", "line": 3, "name": "main"}]);
    let entry = |action, address| json!({"action": action, "addr": address, "size": 512, "frames": frames});
    let block = |address| json!({"address": address, "size": 512, "requested_size": 512, "state": "active_allocated"});
    json!({
        "segments": [{"device": 0, "address": 512, "total_size": 1536, "segment_type": "small",
            "blocks": [block(512), block(1024), block(1536)]}],
        "device_traces": [[entry("free_completed", 1024), entry("alloc", 1024), entry("alloc", 1536)]],
        "vramscope": {
            "version": 1,
            "tensors": [
                {"module": "=head", "model": "ema", "name": "weight", "shape": [16, 8], "dtype": "float32",
                    "category": "parameters", "trained": false},
                {"module": "head", "name": "exp_avg", "shape": [], "category": "optimizer_state"},
                {"module": "body", "shape": [2, 8, 16], "dtype": "bfloat16", "op": "aten::mm", "category": "inputs"},
            ],
            "devices": [{"index": 0, "allocations": [2, -1], "older_addresses": [512, 1024], "older": [0, 1]}],
            "sources": [["/home/someone/train.py", 3, "loss = model(batch)"]],
        },
    })
}

/// The category and the recorder's columns of each row.
fn rows(folder: &Path, arguments: &[&str]) -> Vec<String> {
    let csv = stdout(run(folder, &[&["export", "--format=csv"], arguments].concat()));
    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    let rows = reader.deserialize::<std::collections::HashMap<String, String>>().map(Result::unwrap);
    let columns = ["category", "module", "model", "name", "shape", "dtype", "op"];
    let mut rows: Vec<_> =
        rows.map(|row| columns.map(|key| row[key].as_str()).join(" ").trim().to_owned()).collect();
    rows.sort();
    rows
}

#[test]
fn notes_reach_the_tables_and_the_search_and_survive_an_export() {
    let folder = TempDir::new().unwrap();
    let folder = folder.path();
    std::fs::write(folder.join("noted.json"), noted().to_string()).unwrap();
    let expected = [
        "inputs body   2x8x16 bfloat16 aten::mm",
        "optimizer_state head  exp_avg scalar",
        "other",
        "parameters '=head ema weight 16x8 float32",
    ];
    assert_eq!(rows(folder, &["noted.json"]), expected);
    assert_eq!(rows(folder, &["noted.json", "--search=BFLOAT"]), expected[..1]);

    for (flags, has_source) in [(&[][..], true), (&["--blank-paths"], false)] {
        stdout(run(
            folder,
            &[&["export", "noted.json", "--format=pickle", "-o", "again.pkl"], flags].concat(),
        ));
        assert_eq!(rows(folder, &["again.pkl"]), expected);
        let file = String::from_utf8_lossy(&std::fs::read(folder.join("again.pkl")).unwrap()).into_owned();
        assert_eq!([file.contains("model(batch)"), file.contains("someone")], [has_source; 2]);
    }
}

#[test]
fn notes_that_do_not_fit_the_trace_are_left_out_with_a_warning() {
    let folder = TempDir::new().unwrap();
    for (place, value, cause) in [
        ("/vramscope/version", json!(2), "newer recorder"),
        ("/vramscope/devices/0/allocations", json!([2]), "was edited"),
    ] {
        let mut snapshot = noted();
        *snapshot.pointer_mut(place).unwrap() = value;
        std::fs::write(folder.path().join("odd.json"), snapshot.to_string()).unwrap();
        assert!(stdout(run(folder.path(), &["report", "--format=json", "odd.json"])).contains(cause));
        assert!(rows(folder.path(), &["odd.json"]).iter().all(|row| !row.contains(' ')));
    }
}

#[test]
fn an_annotate_entry_is_about_the_block_that_its_address_holds_then() {
    let folder = TempDir::new().unwrap();
    let entry = |action, text| json!({"action": action, "addr": 512, "size": 512, "user_metadata": text});
    let (alloc, free) = (|text| entry("alloc", text), || entry("free_completed", ""));
    let remark = |text| entry("annotate", text);
    let trace =
        [alloc("first"), remark("saved"), remark("saved"), free(), remark("stray"), alloc(""), free()];
    std::fs::write(
        folder.path().join("a.json"),
        json!({"segments": [], "device_traces": [trace]}).to_string(),
    )
    .unwrap();
    let metadata = |search| {
        let csv = stdout(run(folder.path(), &["export", "a.json", "--format=csv", "--search", search]));
        Vec::from_iter(csv.lines().skip(1).map(|line| line.rsplit(',').nth(1).unwrap().to_owned()))
    };
    assert_eq!(metadata("0x200"), ["first; saved", ""]);
    assert_eq!(metadata("saved"), ["first; saved"]);
    assert!(metadata("stray").is_empty());
}

#[test]
fn a_chrome_trace_names_the_modules_and_the_operator_around_an_allocation() {
    let folder = TempDir::new().unwrap();
    let span = |cat, name, ts: u32| json!({"cat": cat, "name": name, "ts": ts, "dur": 100 - 2 * ts});
    let memory = |address, bytes| json!({"name": "[memory]", "ts": 50, "args": {"Addr": address, "Bytes": bytes, "Device Type": 0}});
    let events = [
        span("python_function", "nn.Module: Net_0", 1),
        span("python_function", "nn.Module: Linear_3", 2),
        span("cpu_op", "aten::linear", 3),
        json!({"cat": "cpu_op", "name": "aten::empty", "ts": 4, "dur": 90, "args": {"Concrete Inputs": ["[4, 30]", "6"]}}),
        memory(512, 512),
        memory(1024, -512),
    ];
    std::fs::write(folder.path().join("trace.json"), json!({"traceEvents": events}).to_string()).unwrap();
    let mut names: Vec<_> = rows(folder.path(), &["trace.json"])
        .iter()
        .map(|row| row.split_whitespace().skip(1).collect::<Vec<_>>().join(" "))
        .collect();
    names.sort();
    assert_eq!(names, ["", "Net_0.Linear_3 4x30 float32 aten::linear"]);
}
