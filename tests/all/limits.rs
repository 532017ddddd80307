//! Each limit, tried on the real program under a cap on memory and processor time.

#![cfg(target_os = "linux")]

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::samples::{clean, editable, gzip, pickled, sample, tar, zip, zstd};

const CAPS: &str = "ulimit -d 262144 && ulimit -t 20 && exec \"$@\"";
/// A lower limit than the default shows the same in an unoptimised build's time.
const FEW_VALUES: &str = "--max-extra-values=100000";

/// An event whose dict is in memo slot 0.
const EVENT: &[u8] = b"}q\0(\x8c\x06action\x8c\x05alloc\x8c\x04addrK\x01\x8c\x04sizeK\x01u";
const FRAME: &[u8] = b"}q\0(\x8c\x04name\x8c\x01f\x8c\x08filename\x8c\x04a.py\x8c\x04lineK\x01u";
const TRACES: &[u8] = b"\x80\x04}\x8c\x0ddevice_traces]";

/// Feeds `start`, then `again` for as long as the program reads. Gives its exit code and message.
fn feed(option: &str, start: &[u8], again: &[u8]) -> (Option<i32>, String) {
    let mut child = Command::new("sh")
        .args(["-c", CAPS, "sh", env!("CARGO_BIN_EXE_vramscope"), "report", "-", option])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = child.stdin.take().unwrap();
    let chunk = again.repeat(1 + 65536 / again.len().max(1));
    if input.write_all(start).is_ok() {
        while !chunk.is_empty() && input.write_all(&chunk).is_ok() {}
    }
    drop(input);
    let output = child.wait_with_output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[track_caller]
fn assert_refused(option: &str, start: &[u8], again: &[u8], words: &str) {
    let (code, message) = feed(option, start, again);
    assert!(code == Some(1) && message.contains(words), "{code:?}: {message}");
}

#[test]
fn unpacked_size() {
    let (option, words) = ("--max-unpacked-size=2MiB", "2.00 MiB on unpacked size");
    let (endless_bytes, zeros) = (b"\x80\x04\x8e\xff\xff\xff\xff\xff\xff\xff\x7f", vec![0; 1 << 20]);
    assert_refused(option, endless_bytes, b"\0", words);
    assert_refused(option, &gzip(endless_bytes), &gzip(&zeros), words);
    assert_refused(option, &zstd(endless_bytes), &zstd(&zeros), words);
    let member = [endless_bytes, &zeros[..]].concat();
    let inner = zip(&[("a", &member)]);
    assert_refused(
        option,
        &zip(&[("a", &zeros), ("b", &zip(&[("c", &member.repeat(3))])), ("d", &inner)]),
        b"",
        words,
    );
}

#[test]
fn events() {
    let (option, words) = ("--max-events=1000", "limit of 1000 events");
    assert_refused(option, &[TRACES, b"]("].concat(), EVENT, words);
    assert_refused(option, br#"{"device_traces": [["#, br#"{"action": "alloc"},"#, words);
    assert_refused(option, b"[", b"[1, 2, 512, 0],", words);
    assert_refused(option, b"[[", b"1,", words);
    let memory = br#"{"name": "[memory]", "ts": 1, "args": {"Addr": 1, "Bytes": 1, "Device Type": 0}},"#;
    assert_refused(option, br#"{"traceEvents": ["#, memory, words);
    let one_event_shared = [TRACES, b"](", EVENT, &b"h\0".repeat(1000), b"eas."].concat();
    assert_refused(option, &one_event_shared, b"", words);
}

#[test]
fn a_file_at_the_limits_opens() {
    assert_eq!(feed("--max-events=10", &clean(), b"").0, Some(0));
    assert_eq!(feed("--max-events=9", &clean(), b"").0, Some(1));
    assert_eq!(feed(&format!("--max-unpacked-size={}", clean().len()), &gzip(&clean()), b"").0, Some(0));
    assert_eq!(feed("--max-extra-values=0", &sample("same/unshared.pickle"), b"").0, Some(0));
}

#[test]
fn events_pay_for_long_tracebacks_and_metadata() {
    let mut snapshot = editable();
    let entry = |number: usize| {
        let lines: Vec<_> =
            (0..100).map(|line| format!("  File \"model.py\", line {line}, in forward\n")).collect();
        json!({"action": "annotate", "user_metadata": format!("{number:2000}"), "forward_frames": lines})
    };
    snapshot["device_traces"][0].as_array_mut().unwrap().extend((0..200).map(entry));
    assert_eq!(feed("--max-extra-values=0", &pickled(&snapshot), b""), (Some(0), String::new()));
}

#[test]
fn a_stack_may_be_deeper_than_a_batch() {
    let batch = [b"(", &b"h\0".repeat(1000)[..], b"e"].concat();
    let event = [b"}(\x8c\x06action\x8c\x03oom\x8c\x06frames]", &batch.repeat(5)[..], b"u"].concat();
    let file = [b"\x80\x04", FRAME, b"0", &TRACES[2..], b"](", &event.repeat(100), b"eas."].concat();
    assert_eq!(feed("--max-extra-values=2000", &file, b""), (Some(0), String::new()));
}

/// A JSON trace of `turns` times the entries `(action, address, size)`.
fn repeated(turns: usize, entries: &[(&str, u64, u64)]) -> Vec<u8> {
    let entry = |(action, at, size): &(&str, u64, u64)| {
        format!(r#"{{"action":"{action}","addr":{at},"size":{size}}}"#)
    };
    let trace = vec![entries.iter().map(entry).collect::<Vec<_>>().join(","); turns];
    format!(r#"{{"device_traces": [[{}]]}}"#, trace.join(",")).into_bytes()
}

#[test]
fn long_inference_without_stacks_is_not_searched_again_for_each_call() {
    let allocs = [1, 2, 3].map(|depth| ("alloc", depth << 20, 1000));
    let returns = [3, 2, 1].map(|depth| [("free", depth << 20, 1000), ("alloc", 0, 77), ("free", 0, 77)]);
    let file = repeated(20_000, &[&allocs, returns.as_flattened()].concat());
    assert_eq!(feed(FEW_VALUES, &file, b""), (Some(0), String::new()));
}

#[test]
fn nesting() {
    let (option, words) = ("--max-nesting=64", "64 levels of nesting");
    assert_refused(option, b"\x80\x04", b"](", words);
    assert_refused(option, b"\x80\x04)", b"\x85", words);
    assert_refused(option, b"", br#"{"a":"#, words);
    assert_refused(option, b"", b"[", words);
    assert_refused(option, &(0..70).fold(clean(), |file, _| gzip(&file)), b"", words);
}

#[test]
fn values_that_are_no_snapshot() {
    for again in [&b"]"[..], b"\x94", b"K\x01", b"K\x01a", b"]K\x01a0", b"N0"] {
        assert_refused(FEW_VALUES, b"\x80\x04]", again, "100000 extra values");
    }
    for again in [&b"0,"[..], br#"{"name": "f", "line": 1},"#] {
        assert_refused(FEW_VALUES, b"[", again, "100000 extra values");
    }
    assert_refused("--max-extra-values=1000", br#"{"traceEvents": ["#, b"{},", "extra values");
    assert_refused(FEW_VALUES, b"<html>", b"text", "a web page");
}

#[test]
fn work_multiplied_through_shared_references() {
    let words = "shared references";
    let trace = [b"]q\x01(", EVENT, &b"h\0".repeat(5000), b"e"].concat();
    assert_refused(FEW_VALUES, &[TRACES, b"(", &trace, &b"h\x01".repeat(5000), b"es."].concat(), b"", words);

    let block = b"}q\0(\x8c\x04sizeK\x01\x8c\x05state\x8c\x10active_allocatedu";
    let segment = b"}q\x01(\x8c\x07addressK\x01\x8c\x0atotal_sizeK\x01\x8c\x06blocks](";
    let segments =
        [b"\x80\x04](", &segment[..], block, &b"h\0".repeat(5000), b"eu", &b"h\x01".repeat(5000), b"e."];
    assert_refused(FEW_VALUES, &segments.concat(), b"", words);

    assert_refused(FEW_VALUES, &[b"\x80\x04]", FRAME, b"a"].concat(), b"h\0a", words);
}

#[test]
fn one_long_name_shared_by_many_frames() {
    let name = [&b"\x80\x04X\0\0\x10\0"[..], &vec![b'a'; 1 << 20], b"q\0]("].concat();
    let frame = |line: u8| [&b"}(\x8c\x04nameh\0\x8c\x04lineK"[..], &[line], b"u"].concat();
    assert_refused(
        FEW_VALUES,
        &[name, (0..=255).flat_map(frame).collect()].concat(),
        b"",
        "shared references",
    );
}

#[test]
fn a_cycle_is_never_followed() {
    assert_refused(FEW_VALUES, b"\x80\x04}q\0\x8c\x08segments]h\0as.", b"", "malformed");
    assert_refused(FEW_VALUES, b"\x80\x04]q\0K\x01ah\0a.", b"", "other than segments");
    let beside_a_snapshot =
        [&clean()[..clean().len() - 1], b"\x8c\x04self]r\xff\xff\0\0K\x01aj\xff\xff\0\0as."].concat();
    assert_eq!(feed(FEW_VALUES, &beside_a_snapshot, b"").0, Some(0));
}

#[test]
fn a_length_field_reserves_nothing() {
    for opcode in
        [&b"X"[..], b"B", b"\x8b", b"\x8d\xff\xff\xff\xff", b"\x96\xff\xff\xff\xff", b"\x95\xff\xff\xff\xff"]
    {
        assert_refused(FEW_VALUES, &[b"\x80\x04", opcode, b"\xff\xff\xff\x7fN"].concat(), b"", "truncated");
    }
    assert_refused(FEW_VALUES, b"\x80\x04]r\xff\xff\xff\xff.", b"", "extra values");
}

#[test]
fn text_and_headers_that_never_end() {
    assert_refused(FEW_VALUES, b"\x80\x02c", b"a", "never ends");
    assert_refused(FEW_VALUES, b"{\"", b"a", "over the limit of 16.0 MiB");
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::GNULongName);
    header.set_size(1 << 32);
    header.set_cksum();
    assert_refused(FEW_VALUES, header.as_bytes(), b"a", "never ends");
}

#[test]
fn files_in_an_archive() {
    let header_alone = &tar(&[(".hidden", b"")])[..512];
    assert_refused(FEW_VALUES, b"", header_alone, "100000 files");
}

#[test]
fn events_past_the_memory_of_the_process() {
    assert_refused(FEW_VALUES, &[TRACES, b"]"].concat(), &[EVENT, b"a"].concat(), "needs more memory");
}

#[test]
fn the_windows_of_decompressors_count_as_memory() {
    let long = |content: Vec<u8>| {
        let mut encoder = ::zstd::Encoder::new(Vec::new(), 1).unwrap();
        encoder.window_log(27).unwrap();
        encoder.write_all(&content).unwrap();
        encoder.finish().unwrap()
    };
    assert_eq!(feed("--memory=200MiB", &long(clean()), b"").0, Some(0));
    assert_refused("--memory=200MiB", &long(long(clean())), b"", "needs more memory");
}
