//! Keeping, sharing and removing files, on both back ends.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use object_store::ObjectStoreExt;
use reqwest::Method;

use super::back_ends::{BackEnd, Shared, on_both_back_ends};
use super::{as_owner, distinct_file, eventually, route, status};
use crate::harness::{SMALL, Server, created, fixture, refusal, vramscope};

on_both_back_ends! {
    a_file_is_stored_once_and_goes_with_its_last_upload,
    deleting_never_takes_a_file_from_an_upload_beside_it,
    old_uploads_expire_and_their_links_say_so,
    the_quota_refuses_new_files_until_some_are_deleted,
    a_damaged_file_is_reported_and_repaired_by_sending_it_again,
    a_stale_summary_is_renewed_when_its_file_is_opened,
    a_file_of_several_parts_comes_back_whole,
}

async fn a_file_is_stored_once_and_goes_with_its_last_upload(back_end: BackEnd) {
    let mut server = back_end.start(&[]);
    let first = created(server.post_file("", fixture(SMALL))).await;
    let second = created(server.post_file("", fixture(SMALL))).await;
    assert_ne!(first["id"], second["id"]);
    assert_eq!(back_end.files(&server).await.len(), 1);

    assert_eq!(status(as_owner(&server, Method::DELETE, &first)).await, 204);
    server.restart();
    assert_eq!(refusal(server.request(Method::GET, &route(&first))).await, "410 deleted");
    server.json(&route(&second)).await;

    assert_eq!(status(as_owner(&server, Method::DELETE, &second)).await, 204);
    assert_eq!(refusal(server.request(Method::GET, &route(&second))).await, "410 deleted");
    assert_eq!(back_end.files(&server).await, []);
    assert!(server.text("/metrics").await.contains("\nvramscope_cache_bytes 0\n"));
}

async fn deleting_never_takes_a_file_from_an_upload_beside_it(back_end: BackEnd) {
    let server = back_end.start(&[]);
    let churn = async || {
        for _ in 0..10 {
            let upload = created(server.post_file("", distinct_file(0))).await;
            assert_eq!(back_end.files(&server).await.len(), 1);
            assert_eq!(status(as_owner(&server, Method::DELETE, &upload)).await, 204);
        }
    };
    join_all([churn(), churn(), churn()]).await;
    assert_eq!(back_end.files(&server).await, []);
}

async fn old_uploads_expire_and_their_links_say_so(back_end: BackEnd) {
    let mut server = back_end.start(&["--retention", "30d"]);
    let old = created(server.post_file("?name=old", distinct_file(1))).await;
    let young = created(server.post_file("?name=young", distinct_file(2))).await;
    for (name, days) in [("old", 31_i64), ("young", 29)] {
        let age = days * 24 * 3600 * 1000;
        back_end
            .execute(
                &server,
                &format!("UPDATE uploads SET created_at = created_at - {age} WHERE name = '{name}'"),
            )
            .await;
    }
    server.restart();
    eventually("the old file goes", async || back_end.files(&server).await.len() == 1).await;
    assert_eq!(refusal(server.request(Method::GET, &route(&old))).await, "410 expired");
    server.json(&route(&young)).await;
    assert!(server.text("/").await.contains("keeps uploads for 30 days"));
    assert!(server.log().contains(&format!("expired id={} name=\"old\"", old["id"])), "{}", server.log());
}

async fn the_quota_refuses_new_files_until_some_are_deleted(back_end: BackEnd) {
    // A gzipped file does not shrink further, so there is room for one.
    let (file, other) = (fixture("resnet18.python-whole"), fixture("resnet18-amp.python-whole"));
    let server = back_end.start(&["--quota", &(file.len().max(other.len()) + 1000).to_string()]);
    let first = created(server.post_file("", file.clone())).await;
    assert_eq!(refusal(server.post_file("", other.clone())).await, "507 over_quota");
    let again = created(server.post_file("", file)).await;
    for upload in [first, again] {
        assert_eq!(status(as_owner(&server, Method::DELETE, &upload)).await, 204);
    }
    created(server.post_file("", other)).await;
    assert_eq!(back_end.files(&server).await.len(), 1);
}

async fn a_damaged_file_is_reported_and_repaired_by_sending_it_again(back_end: BackEnd) {
    let mut server = back_end.start(&["--disk-cache=0"]);
    let upload = created(server.post_file("", fixture(SMALL))).await;
    let (objects, name) = (back_end.objects(&server), back_end.files(&server).await.remove(0));
    let whole = objects.get(&name).await.unwrap().bytes().await.unwrap().to_vec();
    let flipped = |index: usize| [&whole[..index], &[!whole[index]], &whole[index + 1..]].concat();
    let another = zstd::encode_all(&distinct_file(0)[..], 1).unwrap();
    let wrong = [flipped(whole.len() / 2), flipped(whole.len() - 1), whole[..100].to_vec(), vec![], another];
    for damage in wrong.into_iter().map(Some).chain([None]) {
        match damage {
            Some(bytes) => drop(objects.put(&name, bytes.into()).await.unwrap()),
            None => objects.delete(&name).await.unwrap(),
        }
        server.restart();
        for route in [route(&upload), route(&upload) + "/original"] {
            assert_eq!(refusal(server.request(Method::GET, &route)).await, "500 stored_file_damaged");
        }
    }
    created(server.post_file("", fixture(SMALL))).await;
    server.restart();
    server.json(&route(&upload)).await;
}

async fn a_stale_summary_is_renewed_when_its_file_is_opened(back_end: BackEnd) {
    let mut server = back_end.start(&[]);
    let upload = created(server.post_file("", fixture(SMALL))).await;
    let listed = server.json("/api/v1/snapshots").await["uploads"][0]["peak_categories"].clone();
    back_end
        .execute(&server, r#"UPDATE files SET summary = '{"unknown": 1}', summary_stamp = 'older'"#)
        .await;
    server.restart();
    assert_ne!(server.json("/api/v1/snapshots").await["uploads"][0]["peak_categories"], listed);
    server.json(&route(&upload)).await;
    assert_eq!(server.json("/api/v1/snapshots").await["uploads"][0]["peak_categories"], listed);
}

async fn a_file_of_several_parts_comes_back_whole(back_end: BackEnd) {
    let mut noise = vec![0; 25 << 20];
    blake3::Hasher::new().finalize_xof().fill(&mut noise);
    let mut server = back_end.start(&[]);
    let file = [distinct_file(0), noise].concat();
    let upload = created(server.post_file("", file.clone())).await;
    server.restart();
    assert_eq!(server.json(&route(&upload)).await["size_bytes"], file.len());
    let stored = back_end
        .objects(&server)
        .get(&back_end.files(&server).await[0])
        .await
        .unwrap()
        .bytes()
        .await
        .unwrap();
    assert!(zstd::decode_all(&stored[..]).unwrap() == file);
}

#[tokio::test]
#[ignore = "needs scripts/with-servers"]
async fn replicas_serve_the_same_links_on_postgres_and_s3() {
    let shared = Shared::new().await;
    let (mut first, second) = (shared.start(&[]), shared.start(&[]));
    let seen_by_both = created(first.post_file("", distinct_file(1))).await;
    assert_eq!(second.json(&route(&seen_by_both)).await, first.json(&route(&seen_by_both)).await);
    assert_eq!(status(as_owner(&first, Method::DELETE, &seen_by_both)).await, 204);
    assert_eq!(refusal(second.request(Method::GET, &route(&seen_by_both))).await, "410 deleted");

    let upload = created(first.post_file("", fixture(SMALL))).await;
    let report = first.json(&route(&upload)).await;
    first.kill();
    assert_eq!(second.json(&route(&upload)).await, report);
    second.text(&format!("/s/{}/peak", upload["id"].as_str().unwrap())).await;
}

#[tokio::test]
async fn a_restart_clears_what_a_kill_left_half_written() {
    let mut server = Server::start();
    let kept = created(server.post_file("?name=kept", distinct_file(1))).await;
    let files = server.data_dir.path().join("files");
    let names = || {
        std::fs::read_dir(&files).unwrap().map(|entry| entry.unwrap().file_name()).collect::<BTreeSet<_>>()
    };
    let before = names();
    created(server.post_file("?name=killed", distinct_file(2))).await;
    BackEnd::Embedded
        .execute(&server, "DELETE FROM words; UPDATE uploads SET state = 'pending' WHERE name = 'killed'")
        .await;
    std::fs::write(files.join("abc.zst#1"), "half").unwrap();

    server.restart();
    assert_eq!(names(), before);
    server.json(&route(&kept)).await;
}

#[tokio::test]
async fn a_newer_catalogue_is_refused() {
    let mut server = Server::start();
    server.kill();
    let insert = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
        VALUES (9999, 'from the future', true, x'00', 0)";
    BackEnd::Embedded.execute(&server, insert).await;
    let output = vramscope()
        .args(["--listen", "127.0.0.1:0", "--data-dir"])
        .arg(server.data_dir.path())
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("written by a newer vramscope"));
}

#[tokio::test]
async fn nothing_of_a_deleted_upload_stays_in_the_data_folder() {
    let server = Server::start();
    let upload =
        created(server.post_file("?name=zebra&title=zebra&note=zebra&tags=zebra", fixture(SMALL))).await;
    let is_anywhere = || {
        let entries = walkdir::WalkDir::new(server.data_dir.path()).into_iter();
        let mut files = entries.filter_map(|entry| std::fs::read(entry.unwrap().path()).ok());
        files.any(|file| memchr::memmem::find(&file, b"zebra").is_some())
    };
    assert!(is_anywhere());
    assert_eq!(status(as_owner(&server, Method::DELETE, &upload)).await, 204);
    assert!(!is_anywhere());
}

/// What an earlier release stored as one snapshot.
#[tokio::test]
async fn a_stored_file_of_several_snapshots_still_opens_and_says_so() {
    let mut server = Server::start();
    let upload = created(server.post_file("", distinct_file(0))).await;
    let joined = [fixture(SMALL), fixture(SMALL)].concat();
    let hash = blake3::hash(&joined);
    let file = server.data_dir.path().join(format!("files/{hash}.zst"));
    std::fs::write(file, zstd::encode_all(&joined[..], 1).unwrap()).unwrap();
    let statements =
        format!("INSERT INTO files VALUES ('{hash}', 1, '{{}}', ''); UPDATE uploads SET hash = '{hash}'");
    BackEnd::Embedded.execute(&server, &statements).await;
    server.restart();
    assert!(server.json(&route(&upload)).await["warnings"][0].as_str().unwrap().contains("only the first"));
}
