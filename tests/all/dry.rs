//! What a dry run lets any program do to files. `tests/recorder/test_dry.py` has the tests that need PyTorch.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::vramscope;

const SET_UP: &str = "mkdir -p out/old/deep empty; echo real > out/last.pt; echo older > out/old/deep/a.pt; \
    echo one > log; ln -s out alias; ln -s out/last.pt latest";
const LOOK: &str = "find . | sort; find . -xtype f | sort | xargs grep -H ''";
const CHANGES: [&str; 17] = [
    "touch out/lock; find out -type f | sort; find . -type l | sort",
    "chmod +x out/last.pt; test -x out/last.pt && echo > out/last.pt; stat -c %a out/last.pt",
    "ln out/last.pt second; rm out/last.pt; echo new >> second",
    "echo new > out/last.pt; echo newer >> latest",
    "echo new > alias/fresh; cat out/fresh",
    "rm -r out/old; mkdir out/old; echo new > out/old/b.pt",
    "rm out/last.pt; cat latest; echo again > latest",
    "mv out/last.pt out/previous.pt; echo new > out/last.pt; echo more >> out/previous.pt",
    "mv out moved; echo new > moved/old/deep/a.pt; rm moved/last.pt",
    "echo new > out/partial; mv out/partial out/last.pt",
    "rmdir out; rmdir empty; mkdir out; rm out; echo > missing/file",
    "truncate -s 2 out/last.pt; chmod 400 log; touch -d 2001-01-01 out/old/deep/a.pt",
    "mkdir -p a/b; cd a/b; echo new > ../../out/last.pt; cat ../../log; cd \"$(pwd -P)/../..\"",
    "ln -s \"$PWD/out/last.pt\" \"$TMPDIR/link\"; echo new > \"$TMPDIR/link\"; rm \"$TMPDIR/link\"",
    "echo new > /proc/self/cwd/out/last.pt; exec 7< out/old/deep/a.pt; echo new > /proc/self/fd/7",
    "cp -a out copy; tar cf saved.tar copy; rm -r copy out/old; tar xf saved.tar; rm saved.tar",
    "printf '#!/bin/sh\\necho ran' > tool; chmod +x tool; ./tool; sed -i s/real/edited/ out/last.pt",
];

/// For each file, when anything about it last changed, its mode and its content.
fn state(folder: &Path) -> BTreeMap<PathBuf, impl PartialEq + use<>> {
    let entries = walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap);
    let state = |path: &Path| {
        let found = fs::symlink_metadata(path).unwrap();
        (found.ctime(), found.ctime_nsec(), found.mode(), fs::read(path).ok())
    };
    entries.map(|entry| (entry.path().to_owned(), state(entry.path()))).collect()
}

#[test]
fn a_job_sees_its_changes_to_files_and_nobody_else_does() {
    let elsewhere = tempfile::tempdir().unwrap();
    for change in CHANGES {
        let [real, dry] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let script = format!("{change}; {LOOK}");
        let run = |command: &mut Command, folder: &Path| {
            let output = command
                .current_dir(folder)
                .env("TMPDIR", elsewhere.path())
                .env("XDG_CACHE_HOME", elsewhere.path())
                .output();
            String::from_utf8(output.unwrap().stdout).unwrap()
        };
        for folder in [&real, &dry] {
            run(Command::new("sh").args(["-c", SET_UP]), folder.path());
        }
        let before = state(dry.path());
        let seen = run(vramscope().args(["run", "--dry", "--", "sh", "-c", &script]), dry.path());
        assert_eq!(seen, run(Command::new("sh").args(["-c", &script]), real.path()), "{change}");
        assert!(seen.contains("./log:one") && state(dry.path()) == before, "{change}");
    }
}

#[test]
fn a_job_reaches_no_other_process() {
    let folder = tempfile::tempdir().unwrap();
    let socket = std::os::unix::net::UnixListener::bind(folder.path().join("socket")).unwrap();
    socket.set_nonblocking(true).unwrap();
    let mut neighbour = Command::new("sleep").arg("60").spawn().unwrap();
    let connect = "import socket; socket.socket(socket.AF_UNIX).connect('socket')";
    let script =
        format!("kill -9 {}; sleep 60 & kill $!; wait $!; echo $?; python3 -c \"{connect}\"", neighbour.id());
    let mut job = vramscope();
    job.args(["run", "--dry", "--", "sh", "-c", &script])
        .current_dir(&folder)
        .env("XDG_CACHE_HOME", folder.path());
    let output = job.output().unwrap();
    let is_alive = neighbour.try_wait().unwrap().is_none();
    neighbour.kill().unwrap();
    neighbour.wait().unwrap();
    assert!(is_alive && socket.accept().is_err());
    assert_eq!(output.stdout, b"143\n", "it can still end its own child");
    assert!(String::from_utf8_lossy(&output.stderr).contains("could not use"));
}

#[test]
fn options_that_make_no_dry_run_are_refused() {
    for (flags, words) in [
        ("--gpu h100", "Add --dry"),
        ("--ranks 8", "--dry"),
        ("--dry --gpu mi300x", "stands in for an NVIDIA GPU"),
        ("--dry --gpu a100", "a100-40gb, a100-80gb"),
    ] {
        let output = vramscope().arg("run").args(flags.split(' ')).args(["--", "true"]).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{flags}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(words), "{flags}");
    }
}
