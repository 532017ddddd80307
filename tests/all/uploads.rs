//! Uploading one snapshot, and getting it back.

use reqwest::Method;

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
    assert_eq!(std::fs::read_dir(server.data_dir.path().join("files")).unwrap().count(), 0);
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
