//! A job's history: which uploads are its points, and what becomes of them.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use serde_json::{Value, json};

use super::back_ends::{BackEnd, on_both_back_ends};
use super::{LARGER, as_owner, distinct_file, eventually, post_form, route, status};
use crate::harness::{SMALL, Server, created, fixture, fixture_path, refusal, vramscope};
use crate::samples::{editable, pickled};

const JOB: &str = "/api/v1/jobs/nightly";
const SMALL_BYTES: u64 = 44_020_000;
const LARGER_BYTES: u64 = 138_621_952;

on_both_back_ends!(
    points_follow_their_uploads,
    points_outlive_retention_until_they_are_deleted,
    a_run_is_one_point_of_its_fullest_rank,
    any_name_has_a_page,
    points_follow_a_renewed_summary,
    a_catalogue_from_before_jobs_is_migrated,
);

async fn add(server: &Server, commit: &str, file: Vec<u8>) -> Value {
    created(server.post_file(&format!("?job=nightly&commit={commit}"), file)).await
}

/// One key of each point.
async fn column(server: &Server, key: &str) -> Value {
    server.json(JOB).await["points"].as_array().unwrap().iter().map(|point| point[key].clone()).collect()
}

fn noting(commit: &str) -> Vec<u8> {
    let mut snapshot = editable();
    snapshot["vramscope"] = json!({"version": 1, "commit": commit});
    pickled(&snapshot)
}

fn case(path: &str) -> Vec<u8> {
    std::fs::read(format!("fixtures/{path}.pickle.gz")).unwrap()
}

async fn points_follow_their_uploads(back_end: BackEnd) {
    let server = back_end.start(&[]);
    assert_eq!(refusal(server.request(Method::GET, JOB)).await, "404 not_found");
    let first = add(&server, "a", distinct_file(0)).await;
    let hidden = created(server.post_file("?job=nightly&commit=h&unlisted=true", distinct_file(1))).await;
    let fields =
        [("job", None, &b"nightly"[..]), ("commit", None, b"b"), ("file", Some("b"), &fixture(LARGER))];
    let second = created(post_form(&server, &fields)).await;
    let later = created(server.post_file("", distinct_file(2))).await;
    assert_eq!(column(&server, "commit").await, json!(["a", "b"]));
    assert_eq!(column(&server, "peak_bytes").await, json!([SMALL_BYTES, LARGER_BYTES]));
    assert_eq!(column(&server, "is_jump").await, json!([false, true]));
    assert_eq!(
        (&first["job_url"], &hidden["job_url"]),
        (&json!(format!("{}/jobs/nightly", server.url)), &json!(null))
    );
    assert_eq!(server.json("/api/v1/snapshots?q=nightly").await["uploads"].as_array().unwrap().len(), 2);

    let edit = async |upload, edit: Value| status(as_owner(&server, Method::PATCH, upload).json(&edit)).await;
    assert_eq!(edit(&later, json!({"job": "nightly", "commit": "c"})).await, 200);
    assert_eq!(edit(&second, json!({"unlisted": true})).await, 200);
    assert_eq!(column(&server, "commit").await, json!(["a", "c"]));
    assert_eq!(edit(&hidden, json!({"unlisted": false})).await, 200);
    assert_eq!(edit(&later, json!({"job": ""})).await, 200);
    assert_eq!(status(as_owner(&server, Method::DELETE, &first)).await, 204);
    assert_eq!(column(&server, "commit").await, json!(["h"]));
    let lost = format!("/jobs/nightly?at={}", first["id"].as_str().unwrap());
    assert!(server.text(&lost).await.contains("is not in the job"));
}

async fn points_outlive_retention_until_they_are_deleted(back_end: BackEnd) {
    let mut server = back_end.start(&["--retention", "30d"]);
    let first = add(&server, "a", distinct_file(0)).await;
    add(&server, "b", fixture(LARGER)).await;
    created(server.post_file("?job=nightly&unlisted=true", distinct_file(1))).await;
    let categories = column(&server, "peak_categories").await;
    back_end.execute(&server, "UPDATE uploads SET created_at = created_at - 3000000000").await;
    server.restart();
    eventually("the files go", async || back_end.files(&server).await.is_empty()).await;

    assert_eq!(column(&server, "commit").await, json!(["a", "b"]));
    assert_eq!(column(&server, "peak_categories").await, categories);
    assert_eq!(column(&server, "snapshot_id").await, json!([null, null]));
    let page = server.text("/jobs/nightly").await;
    assert!(page.contains("rose by 90.2 MiB") && page.contains("is gone") && page.contains("By category"));
    assert!(!page.contains("/compare?"));
    assert!(
        server.text("/").await.contains("href=\"/jobs\"") && server.text("/jobs").await.contains("nightly")
    );

    assert_eq!(refusal(server.request(Method::DELETE, &route(&first))).await, "410 expired");
    assert_eq!(status(as_owner(&server, Method::DELETE, &first)).await, 204);
    assert_eq!(refusal(server.request(Method::GET, &route(&first))).await, "410 deleted");
    assert_eq!(column(&server, "commit").await, json!(["b"]));
}

async fn a_run_is_one_point_of_its_fullest_rank(back_end: BackEnd) {
    let server = back_end.start(&[]);
    let send = async |rank: usize, file| {
        let request = server.post_file(&format!("?job=nightly&ranks=3&name=rank{rank}.pkl"), file);
        created(request.header("vramscope-run", "a key of enough characters")).await
    };
    send(0, noting("noted")).await;
    let fullest = send(1, fixture("qwen-adamw-b16.python-whole")).await["snapshot_ids"][0].clone();
    assert_eq!(column(&server, "is_incomplete").await, json!([true]));
    send(2, distinct_file(0)).await;
    let points = server.json(JOB).await["points"].clone();
    let [point] = &points.as_array().unwrap()[..] else { panic!("{points}") };
    let found = ["commit", "ranks", "peak_bytes", "snapshot_id", "is_incomplete"].map(|key| &point[key]);
    assert_eq!(json!(found), json!(["noted", 3, 901_644_032, fullest, false]));

    let rank = format!("/api/v1/snapshots/{}", fullest.as_str().unwrap());
    assert_eq!(server.json(&format!("{rank}/labels")).await["job"], "nightly");
    assert_eq!(status(server.request(Method::PATCH, &rank).json(&json!({"job": "other"}))).await, 400);
    assert!(server.text("/?q=noted").await.contains(point["id"].as_str().unwrap()));
}

async fn any_name_has_a_page(back_end: BackEnd) {
    let server = back_end.start(&[]);
    let post = |name: &str| {
        server.post_file(&format!("?job={}", utf8_percent_encode(name, NON_ALPHANUMERIC)), fixture(SMALL))
    };
    let page = |route: &str| server.request(Method::GET, route).header("accept", "text/html").send();
    for name in ["llama/7b/nightly", "显存 100%?#", "<b>bold</b>", "vit (large)", "v1.", "/abs//path/"] {
        let link = created(post(name)).await["job_url"].as_str().unwrap().replace(&server.url, "");
        assert_eq!(server.json(&format!("/api/v1{link}")).await["name"], name);
        let answer = page(&link).await.unwrap();
        assert_eq!(answer.status(), 200, "{name}");
        assert!(!answer.text().await.unwrap().contains("<b>"));
        assert_eq!(page(&format!("{link}).")).await.unwrap().headers()["location"], link);
    }
    assert_eq!(server.json("/api/v1/jobs/llama/7b/nightly").await["name"], "llama/7b/nightly");
    assert!(!server.text("/jobs").await.contains("<b>"));
    assert_eq!(refusal(server.request(Method::GET, "/api/v1/jobs/a%00b")).await, "404 not_found");
    for name in ["..", "a/../b", &"x".repeat(201)] {
        assert_eq!(refusal(post(name)).await, "400 bad_request");
    }
}

async fn points_follow_a_renewed_summary(back_end: BackEnd) {
    let mut server = back_end.start(&[]);
    let first = add(&server, "a", distinct_file(0)).await;
    let older = json!({"peak_bytes": SMALL_BYTES, "peak_categories": {"other": SMALL_BYTES}});
    back_end
        .execute(&server, &format!("UPDATE files SET summary = '{older}', summary_stamp = 'older'"))
        .await;
    server.restart();
    add(&server, "b", fixture(LARGER)).await;
    let page = server.text("/jobs/nightly").await;
    assert!(page.contains("different versions") && !page.contains("mostly in"));

    let report = server.json(&route(&first)).await;
    assert_eq!(column(&server, "peak_categories").await[0], report["devices"][0]["peak_categories"]);
    let page = server.text("/jobs/nightly").await;
    assert!(!page.contains("different versions") && page.contains("mostly in"));
}

async fn a_catalogue_from_before_jobs_is_migrated(back_end: BackEnd) {
    let mut server = back_end.start(&[]);
    let upload = created(server.post_file("?title=kept", distinct_file(0))).await;
    server.kill();
    let undo = "DROP TABLE expired_points; DROP INDEX history_by_job; ALTER TABLE uploads DROP COLUMN job;
        ALTER TABLE uploads DROP COLUMN commit_id; DELETE FROM _sqlx_migrations WHERE version = 4";
    back_end.execute(&server, undo).await;
    server.restart();
    let edit = server.request(Method::PATCH, &route(&upload)).json(&json!({"job": "nightly"}));
    assert_eq!(edit.send().await.unwrap().json::<Value>().await.unwrap()["title"], "kept");
    assert_eq!(column(&server, "peak_bytes").await, json!([SMALL_BYTES]));
}

#[tokio::test]
async fn the_commit_is_the_given_one_or_else_the_noted_one() {
    let server = Server::start();
    add(&server, "", noting("noted")).await;
    add(&server, "given", noting("noted")).await;
    add(&server, "", noting(&"x".repeat(5000))).await;
    let mut upload = vramscope();
    upload.args(["upload", "--server", &server.url, "--job", "nightly", "--commit", "typed"]);
    let output = upload.arg(fixture_path(SMALL)).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("/jobs/nightly"), "{output:?}");
    assert_eq!(column(&server, "commit").await, json!(["noted", "given", null, "typed"]));
}

#[tokio::test]
async fn ooms_dry_runs_and_repeats_are_no_savings() {
    let server = Server::start();
    let uploads = [
        ("a", distinct_file(0)),
        ("b", case("cuda/resnet50-batch-x4.python-whole")),
        ("c", case("cuda/oom-full.all-whole")),
        ("d", case("cases/dry-run")),
        ("a", distinct_file(0)),
        ("e", case("cases/caught-oom")),
    ];
    for (commit, file) in uploads {
        add(&server, commit, file).await;
    }
    let expected = [
        ("is_cut_short", json!([false, false, true, false, false, false])),
        ("is_dry_run", json!([false, false, false, true, false, false])),
        ("is_repeat", json!([false, false, false, false, true, false])),
        ("is_jump", json!([false, true, false, false, false, true])),
        ("previous", json!([null, 0, 1, null, null, 1])),
    ];
    for (key, values) in expected {
        assert_eq!(column(&server, key).await, values, "{key}");
    }
}

#[tokio::test]
async fn the_page_of_thousands_of_points_is_small_and_keeps_the_jump() {
    let server = Server::start();
    let insert = r#"WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 5000)
        INSERT INTO uploads (id, kind, state, created_at) SELECT 'p' || n, 'snapshot', 'expired', n FROM numbers;
        INSERT INTO expired_points (id, job, created_at, hash, summary_stamp, measurement)
        SELECT id, 'nightly', created_at, id, '', json_object('commit', id, 'peak_bytes', bytes,
            'peak_categories', json_object('activations', bytes))
        FROM (SELECT *, CASE WHEN created_at < 1234 THEN 1 ELSE 4 END << 30 AS bytes FROM uploads)"#;
    BackEnd::Embedded.execute(&server, insert).await;
    assert_eq!(column(&server, "commit").await.as_array().unwrap().len(), 5000);
    assert!(server.text("/jobs/nightly").await.contains("<h1>The peak rose by 3.00 GiB (300%) at p1234"));
    let page = server.text("/jobs/nightly?list=all&at=p4000").await;
    assert!(page.contains(">+3.00 GiB</text>") && page.len() < 200_000, "{}", page.len());
}

#[tokio::test]
async fn a_baseline_can_be_a_link_to_a_snapshot_a_run_or_a_job() {
    let server = Server::with(&["--token", "secret"]);
    let send = async |query: &str, file| created(server.post_file(query, file).bearer_auth("secret")).await;
    let snapshot = send("?job=a/s/b&commit=main&name=small.pkl", fixture(SMALL)).await;
    send("?job=a/s/b", case("cuda/oom-full.all-whole")).await;
    let (small, larger) = (fixture(SMALL), fixture(LARGER));
    let ranks = [("file", Some("rank0.pkl"), &small[..]), ("file", Some("rank1.pkl"), &larger[..])];
    let run = created(post_form(&server, &ranks).bearer_auth("secret")).await;
    let check = |link: &Value, token: &str| {
        let mut command = vramscope();
        command.args(["report", "--max-growth", "5%", "--baseline", link.as_str().unwrap()]);
        let output = command.arg(fixture_path(LARGER)).env("VRAMSCOPE_TOKEN", token).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    let chosen = json!(format!("{}/jobs/a%2Fs%2Fb?list=all&at={}", server.url, run["id"].as_str().unwrap()));
    let cases = [
        ("chosen", (&chosen, "secret", 0, "A: rank1.pkl")),
        ("snapshot", (&snapshot["peak_url"], "secret", 3, "A: small.pkl at main")),
        ("job", (&snapshot["job_url"], "secret", 3, "A: small.pkl at main")),
        ("typed", (&json!(format!("{}/jobs/a/s/b/", server.url)), "secret", 3, "A: small.pkl at main")),
        ("run", (&run["url"], "secret", 0, "A: rank1.pkl")),
        ("refused", (&snapshot["url"], "wrong", 1, "refused this token")),
        ("empty", (&snapshot["url"], "", 1, "needs its token")),
    ];
    for (name, (link, token, code, expected)) in cases {
        let (found, text) = check(link, token);
        assert!(found == code && text.contains(expected), "{name}: {found} {text}");
    }
    assert_eq!(status(as_owner(&server, Method::DELETE, &snapshot).bearer_auth("secret")).await, 204);
    assert_eq!(
        check(&snapshot["url"], "secret"),
        (1, "vramscope: --baseline: This upload was deleted.\n".into())
    );
    assert_eq!(check(&snapshot["job_url"], "secret").0, 1);
}

#[tokio::test]
async fn a_rank_is_unlisted_with_its_run() {
    let server = Server::start();
    let small = fixture(SMALL);
    let ranks = [("file", Some("rank0.pkl"), &small[..]), ("file", Some("rank1.pkl"), &distinct_file(0)[..])];
    let run = created(post_form(&server, &ranks)).await;
    let rank = format!("/api/v1/snapshots/{}", run["snapshot_ids"][0].as_str().unwrap());
    let (unlist, token) = (json!({"unlisted": true}), run["delete_token"].as_str().unwrap());
    let alone = server.request(Method::PATCH, &rank).header("vramscope-delete-token", token);
    assert_eq!(status(alone.json(&unlist)).await, 400);
    assert_eq!(status(as_owner(&server, Method::PATCH, &run).json(&unlist)).await, 200);
    assert_eq!(server.json(&format!("{rank}/labels")).await["unlisted"], true);
}
