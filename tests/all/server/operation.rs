//! Slow clients, full queues, metrics and stopping.

use std::collections::BTreeSet;

use regex::Regex;
use reqwest::Method;
use serde_json::json;

use super::back_ends::BackEnd;
use super::{HalfSent, distinct_file, eventually, status};
use crate::harness::{Server, created};

#[tokio::test]
async fn a_stalled_upload_times_out() {
    let server = Server::with(&["--stall-timeout", "3s"]);
    let answer = HalfSent::start(&server, &distinct_file(0)).await.answer().await;
    assert!(answer.starts_with("HTTP/1.1 408") && answer.contains("stalled"), "{answer}");
    assert_eq!(BackEnd::Embedded.files(&server).await, []);
}

#[tokio::test]
async fn a_full_queue_asks_to_come_back_and_a_dropped_upload_makes_room() {
    let server = Server::with(&["--workers", "1", "--queue", "0"]);
    let slow = HalfSent::start(&server, &distinct_file(0)).await;
    let refused = server.post_file("", distinct_file(1)).send().await.unwrap();
    assert_eq!(refused.status(), 503);
    assert_eq!(refused.headers()["retry-after"], "3");
    assert!(server.text("/metrics").await.contains("\nvramscope_analyses_running 1\n"));

    drop(slow);
    eventually("there is room", async || status(server.post_file("", distinct_file(1))).await == 201).await;
    assert_eq!(BackEnd::Embedded.files(&server).await.len(), 1);
}

#[tokio::test]
async fn a_slow_upload_gives_its_worker_to_others_and_still_arrives() {
    let server = Server::with(&["--workers", "1"]);
    let slow = HalfSent::start(&server, &distinct_file(0)).await;
    created(server.post_file("", distinct_file(1))).await;
    assert!(slow.finish().await.starts_with("HTTP/1.1 201"));
}

#[tokio::test]
async fn an_upload_that_lingers_after_its_snapshot_gives_its_worker_to_others() {
    let server = Server::with(&["--workers", "1"]);
    let file = distinct_file(0);
    let slow = HalfSent::start(&server, &[&file[..], &vec![0; file.len()]].concat()).await;
    created(server.post_file("", distinct_file(1))).await;
    assert!(slow.finish().await.starts_with("HTTP/1.1 201"));
}

#[tokio::test]
async fn stopping_lets_an_upload_finish() {
    let mut server = Server::start();
    let upload = HalfSent::start(&server, &distinct_file(0)).await;
    server.terminate();
    eventually("no new request is taken", async || {
        server.request(Method::GET, "/healthz").send().await.is_err()
    })
    .await;
    assert!(upload.finish().await.starts_with("HTTP/1.1 201"));
    assert!(server.wait().success());
}

#[tokio::test]
async fn metrics_count_requests_by_route() {
    let server = Server::start();
    server.text("/readyz").await;
    server.get("/s/one").await;
    server.get("/s/two").await;
    let metrics = server.text("/metrics").await;
    assert!(
        metrics.contains("\nvramscope_http_requests_total{route=\"/s/{id}\",status=\"404\"} 2\n"),
        "{metrics}"
    );
}

#[tokio::test]
async fn the_openapi_document_is_whole() {
    let server = Server::start();
    let document = server.json("/api/v1/openapi.json").await;
    assert_eq!(document["servers"], json!([{"url": server.url}]));
    let text = document.to_string();
    for found in Regex::new(r##""\$ref":"#([^"]+)""##).unwrap().captures_iter(&text) {
        assert!(document.pointer(&found[1]).is_some(), "{} is missing", &found[1]);
    }
    let mut ids = BTreeSet::new();
    for found in Regex::new(r#""operationId":"([^"]+)""#).unwrap().captures_iter(&text) {
        assert!(ids.insert(found[1].to_owned()), "two handlers are called {}", &found[1]);
    }
    assert!(ids.contains("upload"));
    assert!(document["paths"]["/api/v1/snapshots/{id}/chart"]["get"].is_object());
}

#[tokio::test]
async fn every_example_opens_and_stays_out_of_the_library() {
    let server = Server::start();
    let home = server.text("/").await;
    let examples: Vec<_> =
        Regex::new("/examples/[a-z-]+").unwrap().find_iter(&home).map(|found| found.as_str()).collect();
    assert!(examples.len() > 2);
    for example in examples {
        let opened = server.request(Method::POST, example).send().await.unwrap();
        server.text(opened.headers()["location"].to_str().unwrap()).await;
    }
    assert_eq!(server.json("/api/v1/snapshots").await["uploads"], json!([]));
}
