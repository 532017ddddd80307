//! Files that are no snapshot, or no whole one, and what each is told.

use std::io::{self, Read};

use serde_json::json;
use vramscope::{Analysis, Limits, Rules};

use crate::samples::{clean, editable, gzip, pickled, sample, tar, try_report, zip, zstd};

#[track_caller]
fn assert_refused(file: &[u8], code: &str, words: &str) {
    let error = try_report(file).unwrap_err();
    assert!(error.code() == code && error.to_string().contains(words), "{}: {error}", error.code());
}

#[test]
fn an_empty_file_or_snapshot() {
    assert_refused(b"", "empty_file", "0 bytes");
    assert_refused(&gzip(b""), "empty_file", "0 bytes");
    for nothing in [json!({"segments": [], "device_traces": [[], []]}), json!([])] {
        assert_refused(&pickled(&nothing), "empty_snapshot", "_record_memory_history()");
    }
}

#[test]
fn a_cut_off_file_in_any_wrapper() {
    let clean = clean();
    let member = [("snapshot.pickle", &clean[..])];
    let samples = ["snapshot.json", "trace-plot.html", "torch-save.pt", "protocol-0.pickle"];
    let samples = samples.map(|name| sample(&format!("same/{name}")));
    for file in
        [gzip(&clean), zstd(&clean), zip(&member), tar(&member), gzip(&tar(&member))].iter().chain(&samples)
    {
        assert_refused(&file[..file.len() / 2], "truncated", "cut off");
    }
    for length in 1..clean.len() {
        assert_refused(&clean[..length], "truncated", "cut off");
    }
}

#[test]
fn a_wrong_checksum_or_a_pickle_saved_as_text() {
    let mut file = gzip(&clean());
    let checksum = file.len() - 8;
    file[checksum] ^= 1;
    assert_refused(&file, "damaged", "checksum");
    assert_refused(String::from_utf8_lossy(&clean()).as_bytes(), "damaged", "saved as text");
}

#[test]
fn a_model_checkpoint() {
    for name in ["state-dict.pt", "state-dict-legacy.pt", "module.pt", "tensors.pickle"] {
        let file = sample(&format!("refused/{name}"));
        assert_refused(&file, "checkpoint", "model checkpoint");
        assert_refused(&tar(&[("README", b"weights"), (name, &file)]), "checkpoint", "_dump_snapshot");
    }
    assert_refused(b"\x80\x02\0\0\0\0\0\0{\"weight\":{\"dtype\":\"F32\"}}", "checkpoint", "model checkpoint");
}

#[test]
fn a_pickle_that_would_import_or_call_something() {
    assert_refused(b"cbuiltins\nprint\n(S'hello'\ntR.", "runs_code", "builtins.print");
    assert_refused(b"\x80\x04\x8c\x08builtins\x8c\x05print\x93)R.", "runs_code", "builtins.print");
    assert_refused(b"\x80\x02(ibuiltins\nobject\n.", "runs_code", "builtins.object");
    assert_refused(b"\x80\x02\x82\x01.", "runs_code", "Nothing in it was run");
    assert_refused(b"\x80\x02c\x1b[2J\nx\n.", "runs_code", "\u{fffd}[2J.x");
}

#[test]
fn a_git_lfs_pointer() {
    let pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12345\n";
    assert_refused(pointer, "lfs_pointer", "git lfs pull");
}

#[test]
fn profiler_exports_without_memory_data() {
    let page = b"<html><body><img src='data:image/png;base64,iVBORw0KGgo='></body></html>";
    assert_refused(page, "picture_only", ".raw.json.gz");
    let trace = br#"{"traceEvents": [{"ph": "X", "cat": "cpu_op", "name": "aten::mm", "ts": 1, "dur": 2}]}"#;
    assert_refused(trace, "no_memory_events", "profile_memory=True");
    assert_refused(b"[[], []]", "no_memory_events", "profile_memory=True");
}

#[test]
fn other_files_are_named() {
    let cases: [(&[u8], &str); 9] = [
        (b"step,loss\n1,0.5\n", "plain text"),
        (b"[12:00] step 1", "not valid JSON"),
        (b"[[1, 2], [3, 4]]", "JSON of another kind"),
        (b"\x89PNG\r\n\x1a\n", "a PNG picture"),
        (&[0; 600], "zero bytes"),
        (b"<!DOCTYPE html><title>Sign in</title>", "a web page"),
        (&pickled(&json!({"epoch": 3})), "\"epoch\""),
        (&pickled(&json!([1, 2, 3])), "a list of something other than segments"),
        (&zip(&[("notes.txt", b"notes")]), "no snapshot in it"),
    ];
    for (file, words) in cases {
        assert_refused(file, "not_a_snapshot", words);
    }
    assert_refused(b"\xfd7zXZ\0\0", "unsupported", "xz");
    let mut bzip2_in_zip = zip(&[("snapshot", &clean())]);
    let directory = bzip2_in_zip.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap();
    (bzip2_in_zip[8], bzip2_in_zip[directory + 10]) = (12, 12);
    assert_refused(&bzip2_in_zip, "unsupported", "other than Deflate");
}

#[test]
fn several_snapshots_in_one_archive_even_if_one_is_cut_off() {
    let clean = clean();
    let files = [("rank0.pickle", &clean[..100]), ("rank1.pickle", &clean)];
    assert_refused(&zip(&files), "several_snapshots", "rank0.pickle and rank1.pickle");
    assert_refused(&gzip(&tar(&files)), "several_snapshots", "rank0.pickle and rank1.pickle");
}

#[test]
fn joined_files_that_cannot_be_taken_apart() {
    let one = zip(&[("a", &clean())]);
    assert_refused(&one.repeat(2), "unsupported", "joined end to end");
    assert_refused(&[clean(), gzip(&clean())].concat(), "unsupported", "joined end to end");
}

#[test]
fn fields_that_no_allocator_writes() {
    let cases = [
        ("/device_traces/0/1/size", json!(-5), "event 1 of GPU 0"),
        ("/device_traces/0/1/size", json!(1u64 << 62), "event 1 of GPU 0"),
        ("/device_traces/2/1/addr", json!("0x10"), "event 1 of GPU 2"),
        ("/device_traces/0/1", json!("alloc"), "the trace of GPU 0"),
        ("/segments/0/address", json!(u64::MAX - 9), "the segment at"),
        ("/segments", json!(3), "\"segments\" is not a list"),
    ];
    for (pointer, value, words) in cases {
        let mut snapshot = editable();
        *snapshot.pointer_mut(pointer).unwrap() = value;
        assert_refused(&pickled(&snapshot), "malformed", words);
    }
}

#[test]
fn a_failing_reader_is_not_blamed_on_the_file() {
    struct Reset;
    impl Read for Reset {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
    }
    let large = crate::harness::fixture("resnet18.python-whole");
    for file in [&large, &tar(&[("a", &large)]), &zip(&[("a", &large)])] {
        let input = file[..file.len() / 2].chain(Reset);
        assert!(Analysis::read(input, &Limits::default(), &Rules::default()).unwrap_err().is_io());
    }
}
