//! Several files as one run, on both back ends.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

use super::back_ends::{BackEnd, on_both_back_ends};
use super::{LARGER, as_owner, distinct_file, post_form, route, status};
use crate::harness::{SMALL, Server, created, fixture, refusal};
use crate::samples;

on_both_back_ends! {
    an_archive_is_a_run_and_one_bad_file_loses_no_other,
    uploads_with_one_key_make_one_run,
    a_run_follows_the_deletion_of_its_snapshots,
    a_run_says_what_it_lacks_until_that_is_added,
    each_attempt_of_a_job_is_a_run_of_its_own,
}

const KEY: &str = "a-key-of-sixteen-or-more";

async fn run_report(server: &Server, created: &Value) -> Value {
    server.json(&format!("/api/v1/runs/{}", created["id"].as_str().unwrap())).await
}

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

async fn an_archive_is_a_run_and_one_bad_file_loses_no_other(back_end: BackEnd) {
    let server = back_end.start(&["--workers", "1"]);
    let (small, large) = (distinct_file(0), fixture(LARGER));
    let files = [
        ("job/rank0.pickle", &small[..200]),
        ("job/rank10.pickle.gz", &large),
        ("job/rank2.pickle", &small),
        ("job/rank3.pickle", &small),
    ];
    for archive in [samples::zip(&files), samples::gzip(&samples::tar(&files))] {
        let answer = created(server.post_file("?name=job.archive", archive)).await;
        assert_eq!(column(&answer["rejected"], "name"), json!(["job/rank0.pickle"]));
        let run = run_report(&server, &answer).await;
        assert_eq!((&run["name"], &run["rejected"]), (&json!("job.archive"), &answer["rejected"]));
        assert_eq!(column(&run["ranks"], "rank"), json!([2, 3, 10]));
        assert_eq!(column(&run["ranks"], "stands_out"), json!([false, false, true]));

        let peak = server.get(answer["peak_url"].as_str().unwrap().strip_prefix(&server.url).unwrap()).await;
        assert_eq!(
            peak.headers()["location"],
            format!("/s/{}/peak", run["ranks"][2]["id"].as_str().unwrap())
        );
    }
    assert_eq!(back_end.files(&server).await.len(), 2);
    assert_eq!(column(&server.json("/api/v1/snapshots").await["uploads"], "kind"), json!(["run", "run"]));
}

async fn uploads_with_one_key_make_one_run(back_end: BackEnd) {
    let server = back_end.start(&[]);
    let send =
        |name: &str, file| server.post_file(&format!("?name={name}"), file).header("vramscope-run", KEY);
    assert_eq!(refusal(send("README", b"hello".to_vec())).await, "422 not_a_snapshot");
    assert_eq!(server.json("/api/v1/snapshots").await["uploads"], json!([]));

    let answers =
        join_all((0..8).map(|rank| created(send(&format!("job_rank{rank}.pkl"), distinct_file(rank))))).await;
    assert!(answers.iter().all(|answer| answer["id"] == answers[0]["id"] && answer["delete_token"] == KEY));
    let run = run_report(&server, &answers[0]).await;
    assert_eq!(run["name"], "job_rank*.pkl");
    assert_eq!(column(&run["ranks"], "rank"), json!([0, 1, 2, 3, 4, 5, 6, 7]));
    assert_eq!(column(&run["rejected"], "name"), json!(["README"]));
    assert!(server.text("/").await.contains("8 files"));

    assert_eq!(status(as_owner(&server, Method::DELETE, &answers[0])).await, 204);
    assert_eq!(refusal(server.request(Method::GET, &route(&run["ranks"][3]))).await, "410 deleted");
    assert_eq!(back_end.files(&server).await, []);
    assert_ne!(created(send("rank0", distinct_file(0))).await["id"], answers[0]["id"]);
}

async fn a_run_follows_the_deletion_of_its_snapshots(back_end: BackEnd) {
    let server = back_end.start(&[]);
    let (small, large) = (distinct_file(0), fixture(LARGER));
    let form = [
        ("file", Some("rank0.pkl"), &small[..]),
        ("file", Some("rank1.pkl"), &large),
        ("title", None, b"Job"),
    ];
    let answer = created(post_form(&server, &form)).await;
    let run = run_report(&server, &answer).await;
    assert_eq!(run["title"], "Job");
    for (left, rank) in [(1, &run["ranks"][1]), (0, &run["ranks"][0])] {
        assert_eq!(server.json("/api/v1/snapshots").await["uploads"][0]["peak_bytes"], rank["peak_bytes"]);
        let owned = json!({"id": rank["id"], "delete_token": answer["delete_token"]});
        assert_eq!(status(as_owner(&server, Method::DELETE, &owned)).await, 204);
        assert_eq!(back_end.files(&server).await.len(), left);
    }
    assert_eq!(refusal(server.request(Method::GET, &route(&answer))).await, "410 deleted");
}

#[tokio::test]
async fn an_archive_that_is_cut_off_keeps_the_files_before_the_cut() {
    let server = Server::start();
    let file = distinct_file(0);
    let archive = samples::tar(&[("rank0", &file), ("rank1", &file), ("rank2", &file)]);
    let cut = archive.len() - 2048;
    let answer = created(server.post_file("", archive[..cut].to_vec())).await;
    assert_eq!(answer["snapshot_ids"].as_array().unwrap().len(), 2);
    assert!(answer["rejected"][0]["message"].as_str().unwrap().contains("truncated"), "{answer}");
}

#[tokio::test]
async fn a_run_key_that_is_easy_to_guess_is_refused() {
    let server = Server::start();
    assert_eq!(
        refusal(server.post_file("", distinct_file(0)).header("vramscope-run", "job7")).await,
        "400 bad_request"
    );
}

async fn a_run_says_what_it_lacks_until_that_is_added(back_end: BackEnd) {
    let server = back_end.start(&[]);
    let files = json!({"files": Vec::from_iter((0..4).map(|rank| format!("job/rank{rank}.pkl")))});
    let announce = server.request(Method::POST, "/api/v1/runs").header("vramscope-run", KEY).json(&files);
    assert_eq!(status(announce).await, 200);
    assert_eq!(server.json("/api/v1/snapshots").await["uploads"], json!([]));
    let send = |rank, file| {
        server.post_file(&format!("?name=job/rank{rank}.pkl&title="), file).header("vramscope-run", KEY)
    };
    let answer = created(send(0, distinct_file(0))).await;
    assert_eq!(refusal(send(1, vec![])).await, "422 empty_file");
    assert_eq!(
        status(server.request(Method::PATCH, &route(&answer)).json(&json!({"title": "Kept"}))).await,
        200
    );
    assert_eq!(created(send(0, distinct_file(0))).await["snapshot_ids"], answer["snapshot_ids"]);

    let gaps = "Incomplete: ranks 2–3 are missing, and rank 1 cannot be read.";
    let run = run_report(&server, &answer).await;
    assert!(run["headline"].as_str().unwrap().starts_with(gaps), "{run}");
    assert_eq!((&run["missing_ranks"], &run["title"]), (&json!([[1, 3]]), &json!("Kept")));
    assert_eq!(server.json("/api/v1/snapshots").await["uploads"][0]["incomplete"], gaps);
    assert!(server.text(&format!("/s/{}", run["ranks"][0]["id"].as_str().unwrap())).await.contains(gaps));

    let add = |rank| {
        server.post_file(
            &format!("?name=rank{rank}.pkl&run={}", answer["id"].as_str().unwrap()),
            distinct_file(rank),
        )
    };
    assert_eq!(refusal(add(1)).await, "403 not_owner");
    for rank in [0, 1] {
        created(add(rank).header("vramscope-delete-token", KEY)).await;
    }
    assert_eq!(
        refusal(add(0).body(distinct_file(7)).header("vramscope-delete-token", KEY)).await,
        "400 bad_request"
    );
    created(send(2, distinct_file(2))).await;
    created(server.post_file("?name=rank3.pkl", fixture(LARGER)).header("vramscope-run", KEY)).await;
    let run = run_report(&server, &answer).await;
    assert_eq!(json!([run["incomplete"], run["rejected"], run["worst"]]), json!([null, [], 3]));

    let last = json!({"id": run["ranks"][3]["id"], "delete_token": KEY});
    assert_eq!(status(as_owner(&server, Method::DELETE, &last)).await, 204);
    assert_eq!(run_report(&server, &answer).await["incomplete"], "Incomplete: rank 3 is missing.");
}

async fn each_attempt_of_a_job_is_a_run_of_its_own(back_end: BackEnd) {
    let server = back_end.start(&[]);
    let send = |pid: usize, rank: usize, more: &str| {
        let request = server.post_file(&format!("?name=rank{rank}_pid{pid}.pkl{more}"), distinct_file(pid));
        created(request.header("vramscope-run", KEY))
    };
    // A job that is queued again counts its restarts from 0 again.
    for pid in [10, 20] {
        let answers = join_all([send(pid, 0, "&attempt=0"), send(pid + 1, 1, "&attempt=0")]).await;
        assert_eq!(answers[0]["id"], answers[1]["id"]);
        let names = json!([format!("rank0_pid{pid}.pkl"), format!("rank1_pid{}.pkl", pid + 1)]);
        assert_eq!(column(&run_report(&server, &answers[0]).await["ranks"], "name"), names);
    }
    let third = run_report(&server, &send(32, 2, "&attempt=1").await).await;
    assert_eq!(
        json!([third["name"], third["missing_ranks"]]),
        json!(["rank*_pid32.pkl (attempt 3)", [[0, 1]]])
    );
}

#[tokio::test]
async fn snapshots_that_follow_each_other_in_a_file_are_stored_one_by_one() {
    let server = Server::start();
    let joined = [fixture(SMALL), fixture(LARGER)].concat();
    let nested = samples::zip(&[("both.pkl", &joined), ("one.pkl", &fixture(SMALL))]);
    for (file, names) in [
        (joined, json!(["both.pkl #1", "both.pkl #2"])),
        (nested, json!(["both.pkl #1", "both.pkl #2", "one.pkl"])),
    ] {
        let run = run_report(&server, &created(server.post_file("?name=both.pkl", file)).await).await;
        assert_eq!((column(&run["ranks"], "label"), &run["worst"]), (names, &json!(1)));
        let second =
            server.get(&format!("{}/original", route(&run["ranks"][1]))).await.bytes().await.unwrap();
        assert_eq!(samples::report(&second), samples::report(&fixture(LARGER)));
    }
}

#[tokio::test]
async fn an_empty_rank_counts_and_a_picture_does_not() {
    let server = Server::start();
    let (file, picture) = (distinct_file(0), b"\x89PNG\r\n");
    let lost = created(server.post_file("", samples::zip(&[("rank0.pkl", &file), ("rank1.pkl", b"")]))).await;
    assert_eq!(run_report(&server, &lost).await["incomplete"], "Incomplete: rank 1 cannot be read.");

    let zip = server.post_file("", samples::zip(&[("a.pkl", &file), ("a.png", picture)]));
    for request in
        [zip, post_form(&server, &[("file", Some("a.pkl"), &file), ("file", Some("a.png"), picture)])]
    {
        assert_eq!(created(request).await["kind"], "snapshot");
    }
}

#[tokio::test]
async fn an_unreadable_file_is_replaced_by_one_of_its_name_with_or_without_folders() {
    let server = Server::start();
    for (names, sent) in [(["0.pkl", "1.pkl"], "1.pkl"), (["rank0/dump.pkl", "rank1/dump.pkl"], "dump.pkl")] {
        let answer =
            created(server.post_file("", samples::zip(&[(names[0], &distinct_file(0)), (names[1], b"")])))
                .await;
        let again = server.post_file(&format!("?name={sent}"), distinct_file(1));
        created(again.header("vramscope-run", answer["delete_token"].as_str().unwrap())).await;
        let run = run_report(&server, &answer).await;
        assert_eq!(
            json!([column(&run["ranks"], "rank"), run["incomplete"]]),
            json!([[0, 1], null]),
            "{sent}"
        );
    }
}
