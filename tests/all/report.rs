//! `vramscope report` on the folders, pipes and names that people really give it.

use std::io::Write;
use std::process::{Output, Stdio};

use serde_json::{Value, json};

use crate::harness::{SMALL, fixture, fixture_path, vramscope};
use crate::samples::{clean, editable, gzip, long_trace, pickled, sample, tar, try_report, zip, zstd};

fn rank_count(output: &Output) -> usize {
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["ranks"].as_array().unwrap().len()
}

#[test]
fn an_archive_of_ranks_on_standard_input_is_a_run() {
    let snapshot = fixture(SMALL);
    let archive = zip(&[("rank0.pickle", &snapshot), ("README", b"notes"), ("rank1.pickle", &snapshot)]);
    let mut command = vramscope();
    command.args(["report", "-", "--format", "json"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(&archive).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), rank_count(&output)), (Some(0), 2));
}

#[test]
fn other_files_in_a_folder_fail_nothing_but_a_lost_rank_does() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| std::fs::write(folder.path().join(name), bytes).unwrap();
    let report = |names: &[&str]| {
        let paths = names.iter().map(|name| folder.path().join(name));
        vramscope().args(["report", "--format", "json"]).args(paths).output().unwrap()
    };
    write("README.md", b"notes");
    assert_eq!(report(&[""]).status.code(), Some(1));

    write("rank0.pickle", &fixture(SMALL));
    write("rank0.err", b"");
    #[cfg(unix)]
    std::os::unix::fs::symlink("gone", folder.path().join("latest")).unwrap();
    assert_eq!((report(&[""]).status.code(), rank_count(&report(&[""]))), (Some(0), 1));
    assert_eq!(report(&["rank0.pickle", "README.md"]).status.code(), Some(1));

    write("rank1.pickle", b"");
    assert_eq!(report(&[""]).status.code(), Some(1));
}

#[test]
fn a_file_without_a_command_gets_a_tip() {
    let output = vramscope().arg(fixture_path(SMALL)).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("'vramscope open FILE'"));
}

#[test]
fn a_line_break_in_a_name_begins_no_line_of_an_error() {
    let output = vramscope().args(["report", "one\ntwo"]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr).lines().count(), 1);
}

#[test]
fn a_second_snapshot_in_a_file_cannot_slip_under_max_peak() {
    let folder = tempfile::tempdir().unwrap();
    let mut larger = editable();
    larger["device_traces"][0]
        .as_array_mut()
        .unwrap()
        .push(json!({"action": "alloc", "addr": 1u64 << 40, "size": 1u64 << 35}));
    larger["segments"].as_array_mut().unwrap().push(json!({"address": 1u64 << 40, "total_size": 1u64 << 35, "blocks": [{"size": 1u64 << 35, "state": "active_allocated"}]}));
    let (first, second, notes) = (clean(), pickled(&larger), pickled(&json!({"step": 3})));
    let files = [
        [&first[..], &second].concat(),
        [&notes[..], &first, &notes, &second].concat(),
        [&first[..], &notes.repeat(40), &second].concat(),
        [gzip(&first), gzip(&second)].concat(),
        [zstd(&first), zstd(&second)].concat(),
        format!("{}\r\n{larger}\r\n", editable()).into_bytes(),
        [sample("same/torch-save.pt"), second.clone()].concat(),
        [sample("same/torch-save-legacy.pt"), second.clone()].concat(),
        [tar(&[("a", &first)]), tar(&[("b", &second)])].concat(),
    ];
    for (index, file) in files.iter().enumerate() {
        let path = folder.path().join("profile");
        std::fs::write(&path, file).unwrap();
        let mut command = vramscope();
        command
            .args(["report", "-", "--format=json", "--max-peak=1GiB"])
            .stdin(std::fs::File::open(&path).unwrap());
        let output = command.output().unwrap();
        assert_eq!((output.status.code(), rank_count(&output)), (Some(3), 2), "{index}");
        assert_eq!(try_report(file).unwrap_err().code(), "several_snapshots", "{index}");
    }
}

#[test]
fn a_snapshot_that_is_cut_off_or_empty_beside_a_whole_one_is_named_first() {
    let folder = tempfile::tempdir().unwrap();
    let cases = [
        ([&clean()[..], &clean()[..100]].concat(), "Incomplete: job #2 cannot be read."),
        ([&clean()[..], b"step 2\n", &clean()].concat(), "Incomplete: job #2 cannot be read."),
        (format!("{0}\n[12:00] step 2\n{0}", editable()).into_bytes(), "Incomplete: job #2 cannot be read."),
        (zip(&[("rank0.pkl", &clean()), ("rank1.pkl", b"")]), "Incomplete: rank 1 cannot be read."),
    ];
    for (file, gaps) in cases {
        std::fs::write(folder.path().join("job"), file).unwrap();
        let output =
            vramscope().args(["report", "--format=json"]).arg(folder.path().join("job")).output().unwrap();
        let run: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert!(
            output.status.code() == Some(1) && run["headline"].as_str().unwrap().starts_with(gaps),
            "{run}"
        );
    }
}

#[test]
fn a_run_with_a_gap_does_not_pass_max_peak() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["rank0.pkl", "rank2.pkl"] {
        std::fs::write(folder.path().join(name), clean()).unwrap();
    }
    let code = |options: &[&str]| {
        vramscope().arg("report").arg(folder.path()).args(options).output().unwrap().status.code()
    };
    assert_eq!([code(&[]), code(&["--max-peak=1TiB"]), code(&["--max-peak=1"])], [Some(0), Some(1), Some(3)]);
}

#[test]
fn files_that_fit_the_memory_only_alone_are_read_in_turn() {
    let folder = tempfile::tempdir().unwrap();
    for rank in 0..4 {
        std::fs::write(folder.path().join(format!("rank{rank}")), long_trace(40_000, rank)).unwrap();
    }
    let report =
        |memory| vramscope().args(["report", "--format=json", memory]).arg(folder.path()).output().unwrap();
    assert_eq!(rank_count(&report("--memory=12MiB")), 4);
    assert!(
        String::from_utf8_lossy(&report("--memory=2MiB").stderr).contains("more memory than the 2.00 MiB")
    );
}

#[test]
fn export_never_writes_over_its_input() {
    let folder = tempfile::tempdir().unwrap();
    let [input, link] = ["input", "link"].map(|name| folder.path().join(name));
    std::fs::write(&input, clean()).unwrap();
    std::fs::hard_link(&input, &link).unwrap();
    for source in [input.as_os_str(), "-".as_ref()] {
        let mut command = vramscope();
        command.args(["export", "--format=csv"]).arg(source).arg("-o").arg(&link);
        assert_eq!(
            command.stdin(std::fs::File::open(&input).unwrap()).output().unwrap().status.code(),
            Some(2)
        );
        assert_eq!(std::fs::read(&input).unwrap(), clean());
    }
}
