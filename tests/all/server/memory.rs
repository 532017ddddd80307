//! The budget of memory, and work that nobody waits for.

use futures_util::future::join_all;
use reqwest::Method;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::back_ends::BackEnd;
use super::{eventually, post_form, route};
use crate::harness::{SMALL, Server, created, fixture, refusal};
use crate::samples::{long_trace, zstd};

/// It holds one analysis of [`EVENTS`], but not two, and no prediction beside it.
const BUDGET: &str = "--memory=12MiB";
const EVENTS: usize = 40_000;

#[tokio::test]
async fn what_can_never_fit_is_refused_by_name_and_harms_nothing() {
    let server = Server::with(&[BUDGET, "--disk-cache=0"]);
    assert_eq!(
        refusal(server.post_file("", zstd(&long_trace(10 * EVENTS, 0)))).await,
        "413 too_large_for_memory"
    );
    let [one, other] = [
        created(server.post_file("", long_trace(EVENTS, 1))).await,
        created(server.post_file("", long_trace(EVENTS, 2))).await,
    ];
    let comparison =
        format!("/api/v1/compare?s={}&s={}", one["id"].as_str().unwrap(), other["id"].as_str().unwrap());
    for route in [comparison, route(&one) + "/predict?batch_scale=2"] {
        assert_eq!(refusal(server.request(Method::GET, &route)).await, "413 too_large_for_memory", "{route}");
    }
    server.json(&route(&one)).await;
    server.json(&route(&created(server.post_file("", fixture(SMALL))).await)).await;
}

#[tokio::test]
async fn ranks_that_fit_only_alone_are_read_and_renewed_in_turn() {
    let mut server = Server::with(&[BUDGET, "--workers=4", "--disk-cache=0"]);
    let files: Vec<_> = (0..4).map(|rank| (format!("rank{rank}.pkl"), long_trace(EVENTS, rank))).collect();
    let parts: Vec<_> = files.iter().map(|(name, file)| ("file", Some(&**name), &file[..])).collect();
    let run = created(post_form(&server, &parts)).await;
    assert_eq!(run["snapshot_ids"].as_array().unwrap().len(), 4, "{run}");

    BackEnd::Embedded.execute(&server, "UPDATE files SET summary = '{}', summary_stamp = 'older'").await;
    server.restart();
    let route = format!("/api/v1/runs/{}", run["id"].as_str().unwrap());
    for report in join_all([server.json(&route), server.json(&route)]).await {
        assert!(report["ranks"].as_array().unwrap().iter().all(|rank| rank["peak_bytes"] != 0), "{report}");
    }
    assert!(server.metric("memory_leased_bytes").await <= server.metric("memory_budget_bytes").await);
}

#[tokio::test]
async fn the_cache_gives_back_what_a_comparison_held_above_its_budget() {
    let server = Server::with(&["--cache=4MiB", "--disk-cache=0"]);
    let mut comparison = "/api/v1/compare?at=peak".to_owned();
    for variant in 0..4 {
        let upload = created(server.post_file("", long_trace(EVENTS, variant))).await;
        comparison += &format!("&s={}", upload["id"].as_str().unwrap());
    }
    server.json(&comparison).await;
    eventually("it is within its budget", async || server.metric("memory_leased_bytes").await <= 4 << 20)
        .await;
}

#[tokio::test]
async fn a_saved_analysis_counts_as_little_until_a_view_builds_an_index() {
    let server = Server::start();
    let upload = created(server.post_file("", long_trace(EVENTS, 0))).await;
    server.json(&(route(&upload) + "/chart")).await;
    let at_first = server.metric("cache_bytes").await;
    assert!(at_first < server.metric("disk_cache_bytes").await / 10, "{at_first}");
    server.json(&(route(&upload) + "/allocations?scope=all")).await;
    assert!(server.metric("cache_bytes").await >= at_first + 2 * EVENTS as u64);
}

#[tokio::test]
async fn an_upload_whose_client_has_gone_is_not_read_to_its_end() {
    let server = Server::with(&["--memory=64GiB"]);
    // Reading all of its 95 million events would lease 10 GiB.
    let [start, laps] = [long_trace(2, 0), b"}(h\x01h\x02h\x03K\x01h\x04K\x01ua".repeat(1_000_000)];
    let file = [zstd(&start[..start.len() - 3]), zstd(&laps).repeat(95)].concat();
    let head = format!(
        "POST /api/v1/snapshots HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n",
        file.len()
    );
    let mut connection = TcpStream::connect(server.url.trim_start_matches("http://")).await.unwrap();
    connection.write_all(&[head.as_bytes(), &file].concat()).await.unwrap();
    eventually("the reading is under way", async || server.metric("memory_leased_bytes").await > 10 << 20)
        .await;
    drop(connection);
    eventually("the reading stops", async || {
        let leased_bytes = server.metric("memory_leased_bytes").await;
        assert!(leased_bytes < 1 << 30, "it reads on");
        leased_bytes == 0
    })
    .await;
    assert_eq!(server.metric("analyses_running").await, 0);
}
