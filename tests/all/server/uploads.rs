//! Uploading one snapshot, and getting it back.

use reqwest::Method;

use super::back_ends::BackEnd;
use super::{distinct_file, eventually, post_form, route};
use crate::harness::{SMALL, Server, created, fixture, refusal};

#[tokio::test]
async fn an_upload_opens_after_a_kill() {
    let mut server = Server::start();
    let answer = created(server.post_file("?name=a%20b.pickle", fixture(SMALL))).await;
    let id = answer["id"].as_str().unwrap();
    assert_eq!(answer["peak_url"], format!("{}/s/{id}/peak", server.url));
    let report = server.json(&format!("/api/v1/snapshots/{id}")).await;
    assert_eq!(report["name"], "a b.pickle");
    assert!(report["devices"][0]["peak_bytes"].as_u64().unwrap() > 0);

    server.restart();
    assert_eq!(server.json(&format!("/api/v1/snapshots/{id}")).await, report);
    assert!(server.text(&format!("/s/{id}/peak")).await.contains("a b.pickle"));
}

#[tokio::test]
async fn a_bad_file_is_refused_by_its_cause_and_leaves_nothing() {
    let server = Server::start();
    let cut = fixture(SMALL)[..500].to_vec();
    let cases =
        [(vec![], "422 empty_file"), (cut, "422 truncated"), (b"hello".to_vec(), "422 not_a_snapshot")];
    for (bytes, expected) in cases {
        assert_eq!(refusal(server.post_file("", bytes)).await, expected);
    }
    assert_eq!(BackEnd::Embedded.files(&server).await, []);
}

#[tokio::test]
async fn every_failure_is_json_for_a_program_and_a_page_for_a_browser() {
    let server = Server::start();
    assert_eq!(refusal(server.request(Method::GET, "/nowhere")).await, "404 not_found");
    assert_eq!(refusal(server.request(Method::GET, "/api/v1/snapshots/a%00b")).await, "404 not_found");
    assert_eq!(refusal(server.request(Method::PUT, "/")).await, "405 method_not_allowed");
    assert_eq!(refusal(server.post_file("?unlisted=maybe", vec![])).await, "400 bad_request");

    let page = server.request(Method::GET, "/s/abc").header("accept", "text/html").send().await.unwrap();
    assert_eq!(page.status(), 404);
    assert!(page.text().await.unwrap().contains("<h1>Not found</h1>"));
}

#[tokio::test]
async fn a_form_gives_what_a_raw_body_gives() {
    let server = Server::start();
    let file = fixture(SMALL);
    let raw = created(server.post_file("", file.clone())).await;
    let parts =
        [("other", None, &b"ignored"[..]), ("file", Some("größe.pkl"), &file), ("unlisted", None, b"on")];
    let form = server.json(&route(&created(post_form(&server, &parts)).await)).await;
    assert_eq!(form["devices"], server.json(&route(&raw)).await["devices"]);
    assert_eq!((form["name"].as_str(), form["unlisted"].as_bool()), (Some("größe.pkl"), Some(true)));

    let link =
        post_form(&server, &parts).header("accept", "text/plain").send().await.unwrap().text().await.unwrap();
    assert!(link.starts_with(&server.url) && link.ends_with("/peak\n"), "{link}");
    assert_eq!(refusal(post_form(&server, &[("file", Some(""), b"")])).await, "400 bad_request");
}

#[tokio::test]
async fn a_form_that_is_cut_off_leaves_none_of_its_files() {
    let server = Server::start();
    let file = distinct_file(0);
    let whole = post_form(&server, &[("file", Some("a"), &file), ("file", Some("b"), &file)]);
    let body = whole.try_clone().unwrap().build().unwrap().body().unwrap().as_bytes().unwrap().to_vec();
    assert_eq!(refusal(whole.body(body[..body.len() - 100].to_vec())).await, "400 interrupted");
    let is_empty = async || BackEnd::Embedded.files(&server).await.is_empty();
    eventually("the first file goes", is_empty).await;
    assert_eq!(server.json("/api/v1/snapshots").await["uploads"], serde_json::json!([]));
}

#[tokio::test]
async fn a_file_past_the_limit_is_refused_whether_or_not_it_states_its_size() {
    let server = Server::with(&["--max-upload-size", "1KiB"]);
    let file = [distinct_file(0), vec![0; 8 << 20]].concat();
    assert_eq!(refusal(server.post_file("", file.clone())).await, "413 upload_too_large");
    let chunks = futures_util::stream::iter([Ok::<_, std::io::Error>(file)]);
    let unstated = server.post_file("", vec![]).body(reqwest::Body::wrap_stream(chunks));
    assert_eq!(refusal(unstated).await, "413 upload_too_large");
}
