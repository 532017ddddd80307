//! `vramscope report` on the folders, pipes and names that people really give it.

use std::io::Write;
use std::process::{Output, Stdio};

use serde_json::Value;

use crate::harness::{SMALL, fixture, fixture_path, vramscope};
use crate::samples::zip;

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
