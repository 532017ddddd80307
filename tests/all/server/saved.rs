//! Analyses that are saved on disk.

use std::fs;
use std::path::PathBuf;

use reqwest::Method;
use serde_json::Value;
use tempfile::TempDir;

use super::back_ends::{BackEnd, Shared};
use super::{HalfSent, as_owner, distinct_file, eventually, route, status};
use crate::harness::{Server, created, refusal};
use crate::samples::long_trace;

fn saved_files(server: &Server) -> Vec<PathBuf> {
    let entries = fs::read_dir(server.data_dir.path().join("analyses")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// Afterwards a link can open only from its saved analysis.
async fn remove_stored_files(server: &Server) {
    for name in BackEnd::Embedded.files(server).await {
        fs::remove_file(server.data_dir.path().join("files").join(name.as_ref())).unwrap();
    }
}

async fn answers(server: &Server, upload: &Value) -> [Value; 2] {
    [server.json(&route(upload)).await, server.json(&(route(upload) + "/chart")).await]
}

#[tokio::test]
async fn a_link_opens_after_a_restart_without_reading_its_file() {
    let mut server = Server::start();
    let upload = created(server.post_file("", distinct_file(0))).await;
    let before = answers(&server, &upload).await;
    remove_stored_files(&server).await;
    server.restart();
    assert_eq!(answers(&server, &upload).await, before);
    #[cfg(unix)]
    for path in [server.data_dir.path().join("analyses"), saved_files(&server).remove(0)] {
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o077, 0);
    }
}

#[tokio::test]
async fn a_damaged_analysis_is_rebuilt_also_while_it_is_mapped() {
    let mut server = Server::start();
    created(server.post_file("", long_trace(100, 0))).await;
    let another = saved_files(&server).remove(0);
    let upload = created(server.post_file("", distinct_file(0))).await;
    let file = saved_files(&server).into_iter().find(|file| *file != another).unwrap();
    let (before, whole) = (answers(&server, &upload).await, fs::read(&file).unwrap());
    let flipped = |index: usize| [&whole[..index], &[!whole[index]], &whole[index + 1..]].concat();
    let wrong =
        [flipped(0), flipped(whole.len() / 2), whole[..100].to_vec(), vec![], fs::read(another).unwrap()];
    for (bytes, restarts) in wrong.iter().flat_map(|bytes| [(bytes, false), (bytes, true)]) {
        fs::write(&file, bytes).unwrap();
        if restarts {
            server.restart();
        }
        assert_eq!(answers(&server, &upload).await, before);
        assert!(fs::read(&file).unwrap() == whole);
    }
}

#[tokio::test]
async fn an_analysis_under_other_rules_is_stale() {
    let (mut server, folder) = (Server::start(), TempDir::new().unwrap());
    let upload = created(server.post_file("", distinct_file(0))).await;
    server.kill();
    let rules = folder.path().join("rules.toml");
    fs::write(&rules, "[[rule]]\nfunction = 'forward'\nlabel = 'changed'").unwrap();
    let data_dir = std::mem::replace(&mut server.data_dir, TempDir::new().unwrap());
    let changed = Server::in_folder(data_dir, &["--rules", rules.to_str().unwrap()]);
    let report = changed.json(&route(&upload)).await;
    assert!(report["devices"][0]["peak_categories"]["changed"].as_u64() > Some(0), "{report}");
    assert_eq!(saved_files(&changed).len(), 1);
}

#[tokio::test]
async fn a_saved_analysis_goes_with_a_deleted_or_an_expired_upload() {
    let mut server = Server::with(&["--retention", "30d"]);
    let deleted = created(server.post_file("", distinct_file(0))).await;
    created(server.post_file("", distinct_file(1))).await;
    assert_eq!(saved_files(&server).len(), 2);
    assert_eq!(status(as_owner(&server, Method::DELETE, &deleted)).await, 204);
    assert_eq!(saved_files(&server).len(), 1);
    BackEnd::Embedded.execute(&server, "UPDATE uploads SET created_at = 0").await;
    server.restart();
    eventually("it expires", async || saved_files(&server).is_empty()).await;
}

#[tokio::test]
#[ignore = "needs scripts/with-servers"]
async fn a_replica_removes_the_analysis_of_what_another_deleted_on_postgres_and_s3() {
    let shared = Shared::new().await;
    let (first, mut second) = (shared.start(&[]), shared.start(&[]));
    let upload = created(first.post_file("", distinct_file(0))).await;
    second.json(&route(&upload)).await;
    assert_eq!(status(as_owner(&first, Method::DELETE, &upload)).await, 204);
    assert_eq!((saved_files(&first).len(), saved_files(&second).len()), (0, 1));
    // A sweep comes at the start, and then only once a minute.
    second.restart();
    eventually("the sweep removes it", async || saved_files(&second).is_empty()).await;
}

#[tokio::test]
async fn the_disk_cache_keeps_to_its_budget_and_every_link_opens() {
    let server = Server::with(&["--disk-cache=2MiB"]);
    let mut uploads = Vec::new();
    for (variant, events) in (0..).zip([8_000, 8_000, 8_000, 8_000, 40_000]) {
        uploads.push(created(server.post_file("", long_trace(events, variant))).await);
    }
    for upload in &uploads {
        server.json(&route(upload)).await;
        let bytes: u64 = saved_files(&server).iter().map(|file| file.metadata().unwrap().len()).sum();
        assert!((1 << 20..=2 << 20).contains(&bytes), "{bytes}");
        assert_eq!(server.metric("disk_cache_bytes").await, bytes);
    }
}

#[tokio::test]
async fn a_disk_cache_of_nothing_saves_nothing() {
    let mut server = Server::with(&["--disk-cache=0"]);
    let upload = created(server.post_file("", distinct_file(0))).await;
    remove_stored_files(&server).await;
    server.restart();
    assert_eq!(refusal(server.request(Method::GET, &route(&upload))).await, "500 stored_file_damaged");
    assert_eq!(saved_files(&server).len(), 0);
}

#[tokio::test]
async fn a_small_link_takes_no_worker_from_an_upload_and_waits_for_none() {
    let mut server = Server::with(&["--workers=1", "--disk-cache=0"]);
    let upload = created(server.post_file("", distinct_file(0))).await;
    server.restart();
    let slow = HalfSent::start(&server, &distinct_file(1)).await;
    server.json(&route(&upload)).await;
    assert_eq!(server.metric("analyses_running").await, 1);
    assert!(slow.finish().await.starts_with("HTTP/1.1 201"));
}
