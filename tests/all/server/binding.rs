//! A storage belongs to one catalogue: volumes that are away, second catalogues, restores and moves.

use std::fs;
use std::path::Path;

use reqwest::Method;
use serde_json::Value;
use tempfile::TempDir;

use super::back_ends::{BackEnd, Shared};
use super::stored::copy;
use super::{as_owner, distinct_file, route, status};
use crate::harness::{Server, created, refusal, vramscope};

fn url(folder: &Path) -> String {
    format!("file://{}", folder.display())
}

async fn backup_of(server: &Server) -> TempDir {
    let backup = TempDir::new().unwrap();
    BackEnd::Embedded
        .execute(server, &format!("VACUUM INTO '{}/catalogue.db'", backup.path().display()))
        .await;
    backup
}

#[tokio::test]
async fn a_volume_that_is_away_at_the_start_takes_no_upload() {
    // An unmounted volume leaves an empty folder, or none. A library may be empty, or older than marks.
    for (leaves_folder, uploads, is_marked) in
        [(true, 1, true), (false, 1, true), (true, 0, true), (false, 1, false)]
    {
        let volume = TempDir::new().unwrap();
        let [here, away] = ["here", "away"].map(|name| volume.path().join(name));
        let mut server = Server::with(&["--storage-url", &url(&here), "--disk-cache=0"]);
        let mut links = Vec::new();
        for number in 0..uploads {
            links.push(route(&created(server.post_file("", distinct_file(number))).await));
        }
        if !is_marked {
            fs::remove_file(here.join("vramscope-storage.json")).unwrap();
            BackEnd::Embedded.execute(&server, "DELETE FROM facts").await;
        }
        fs::rename(&here, &away).unwrap();
        if leaves_folder {
            fs::create_dir(&here).unwrap();
        }
        server.restart();
        assert!(server.log().contains("Is its volume mounted?"));
        assert_eq!(refusal(server.post_file("", distinct_file(9))).await, "503 storage_unavailable");
        for link in links.iter().map(String::as_str).chain(["/readyz"]) {
            assert_eq!(refusal(server.request(Method::GET, link)).await, "503 storage_unavailable");
        }
        assert_eq!(fs::read_dir(&here).ok().map(Iterator::count), leaves_folder.then_some(0));

        fs::rename(&away, &here).unwrap();
        links.push(route(&created(server.post_file("", distinct_file(9))).await));
        for link in links {
            server.text(&format!("{link}/original")).await;
        }
    }
}

#[tokio::test]
async fn a_new_catalogue_is_refused_a_storage_that_is_in_use() {
    let (storage, data) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let server = Server::with(&["--storage-url", &url(storage.path())]);
    created(server.post_file("", distinct_file(0))).await;
    for _with_and_without_a_mark in 0..2 {
        let mut second = vramscope();
        second.args(["--listen", "127.0.0.1:0", "--storage-url", &url(storage.path()), "--data-dir"]);
        let output = second.arg(data.path()).output().unwrap();
        assert!(
            String::from_utf8_lossy(&output.stderr).contains("belongs to another catalogue"),
            "{output:?}"
        );
        fs::remove_file(storage.path().join("vramscope-storage.json")).ok();
    }
}

async fn a_copy_only_reads_until_it_adopts(mut original: Server, copy: Server, upload: &Value) {
    copy.json(&route(upload)).await;
    assert_eq!(refusal(copy.post_file("", distinct_file(1))).await, "409 foreign_storage");
    assert_eq!(status(as_owner(&copy, Method::DELETE, upload)).await, 202);
    original.restart();
    original.json(&route(upload)).await;

    assert!(copy.run_once("--adopt-storage").status.success());
    created(copy.post_file("", distinct_file(1))).await;
    assert_eq!(refusal(original.post_file("", distinct_file(2))).await, "409 foreign_storage");
}

#[tokio::test]
async fn a_trial_restore_takes_no_file_from_the_original() {
    let storage = TempDir::new().unwrap();
    let options = ["--storage-url", &url(storage.path())];
    let original = Server::with(&options);
    let upload = created(original.post_file("", distinct_file(0))).await;
    let copy = Server::in_folder(backup_of(&original).await, &options);
    a_copy_only_reads_until_it_adopts(original, copy, &upload).await;
}

#[tokio::test]
#[ignore = "needs scripts/with-servers"]
async fn a_trial_restore_takes_no_file_from_the_original_on_postgres_and_s3() {
    let shared = Shared::new().await;
    let mut original = shared.start(&[]);
    let upload = created(original.post_file("", distinct_file(0))).await;
    original.kill();
    let copy = shared.with_copied_database().await.start(&[]);
    a_copy_only_reads_until_it_adopts(original, copy, &upload).await;
}

#[tokio::test]
async fn a_copy_of_both_is_a_library_of_its_own() {
    let mut original = Server::start();
    let upload = created(original.post_file("?title=Kept", distinct_file(0))).await;
    let backup = backup_of(&original).await;
    copy(&original.data_dir.path().join("files"), &backup.path().join("files"));
    let restored = Server::in_folder(backup, &[]);
    assert_eq!(restored.json(&route(&upload)).await, original.json(&route(&upload)).await);
    created(restored.post_file("", distinct_file(1))).await;
    assert_eq!(status(as_owner(&restored, Method::DELETE, &upload)).await, 204);
    original.restart();
    original.json(&route(&upload)).await;
    created(original.post_file("", distinct_file(2))).await;
}

/// Only a disk of this machine is known to be safe for it, and the tests can mount no NFS. So ramfs stands in.
#[cfg(target_os = "linux")]
#[test]
fn an_unknown_file_system_gets_no_write_ahead_log() {
    let folder = TempDir::new().unwrap();
    let journal_on = |kind: &str| {
        // Bytes 18 and 19 of a database are 2 with the log, and 1 without.
        let script = r#"mount -t "$1" none "$2" && "$0" --data-dir "$2" --adopt-storage && od -An -j18 -N1 -tu1 "$2/catalogue.db""#;
        let mut command = std::process::Command::new("unshare");
        command.args([
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            script,
            env!("CARGO_BIN_EXE_vramscope"),
            kind,
        ]);
        String::from_utf8(command.arg(folder.path()).env_clear().output().unwrap().stdout)
            .unwrap()
            .trim()
            .to_owned()
    };
    if !std::process::Command::new("unshare")
        .args(["--map-root-user", "--mount", "true"])
        .status()
        .is_ok_and(|status| status.success())
    {
        return eprintln!("This needs user namespaces.");
    }
    assert_eq!([journal_on("tmpfs"), journal_on("ramfs")], ["2", "1"]);
}
