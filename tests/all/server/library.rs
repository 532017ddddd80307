//! Searching, labelling and pinning, on both back ends.

use reqwest::Method;
use serde_json::{Value, json};

use super::back_ends::{BackEnd, on_both_back_ends};
use super::{LARGER, as_owner, distinct_file, route, status};
use crate::harness::{SMALL, Server, created, fixture, refusal};

on_both_back_ends! {
    search_finds_the_beginnings_of_words,
    search_finds_a_run_by_what_its_files_say,
    an_older_catalogue_is_indexed_anew,
    sorting_and_paging_reach_every_upload,
    anyone_labels_but_only_the_owner_hides_and_deletes,
    notes_are_pinned_to_instants_that_exist,
    an_edit_never_replaces_what_its_author_has_not_seen,
}

const RUN_KEY: &str = "a-key-that-two-files-share";

async fn names(server: &Server, query: &str) -> Vec<String> {
    let page = server.json(&format!("/api/v1/snapshots?{query}")).await;
    page["uploads"]
        .as_array()
        .unwrap()
        .iter()
        .map(|upload| upload["name"].as_str().unwrap().to_owned())
        .collect()
}

async fn search_finds_the_beginnings_of_words(back_end: BackEnd) {
    let server = back_end.start(&[]);
    for query in [
        "?name=resnet18_b32&tags=Baseline,h100",
        "?name=qwen&title=Größe 显存&note=100%25 of O'Neil's GPU&tags=base",
        "?name=resnet50&unlisted=true",
    ] {
        created(server.post_file(query, distinct_file(0))).await;
    }
    let cases: [(&str, &[&str]); 10] = [
        ("q=", &["qwen", "resnet18_b32"]),
        ("q=RESN", &["resnet18_b32"]),
        ("q=b32 resnet18", &["resnet18_b32"]),
        ("q=resnet50", &[]),
        ("q=GRÖ", &["qwen"]),
        ("q=存", &["qwen"]),
        ("q=o'neil%00", &["qwen"]),
        ("q=base", &["qwen", "resnet18_b32"]),
        ("tag=base", &["qwen"]),
        ("tag=baseline&q=qwen", &[]),
    ];
    for (query, expected) in cases {
        assert_eq!(names(&server, query).await, expected, "{query}");
    }
}

/// A run called `job`, of `warm.pkl` and `cold.pkl`, with the key `RUN_KEY`. Returns the route of `warm.pkl`.
async fn run_of_two(server: &Server) -> String {
    let mut run = Value::Null;
    for (number, name) in ["warm.pkl", "cold.pkl"].into_iter().enumerate() {
        let request = server.post_file(&format!("?name={name}&run_name=job"), distinct_file(number));
        run = created(request.header("vramscope-run", RUN_KEY)).await;
    }
    route(&server.json(&format!("/api/v1/runs/{}", run["id"].as_str().unwrap())).await["ranks"][1])
}

async fn pin_note(server: &Server, route: &str, text: &str) -> String {
    let pin = server
        .request(Method::POST, &format!("{route}/pins"))
        .json(&json!({"device": 0, "event": 1, "text": text}));
    format!("{route}/pins/{}", created(pin).await["id"].as_str().unwrap())
}

async fn search_finds_a_run_by_what_its_files_say(back_end: BackEnd) {
    let server = back_end.start(&[]);
    let finds = async |query: &str| names(&server, query).await == ["job"];
    let warm = run_of_two(&server).await;
    let labels = json!({"title": "Straggler", "tags": ["node7"], "note": "Slow link"});
    assert_eq!(status(server.request(Method::PATCH, &warm).json(&labels)).await, 200);
    let pin = pin_note(&server, &warm, "The spike").await;
    let queries = ["q=warm", "q=straggler slow", "tag=node7", "q=job spike"];
    for query in queries {
        assert!(finds(query).await, "{query}");
    }

    assert_eq!(status(server.request(Method::DELETE, &pin)).await, 204);
    assert!(!finds("q=spike").await);
    assert_eq!(status(server.request(Method::POST, &format!("{pin}/restore"))).await, 200);
    assert!(finds("q=spike").await);

    assert_eq!(
        status(server.request(Method::DELETE, &warm).header("vramscope-delete-token", RUN_KEY)).await,
        204
    );
    for query in queries {
        assert!(!finds(query).await, "{query}");
    }
    assert!(finds("q=cold").await);
}

async fn an_older_catalogue_is_indexed_anew(back_end: BackEnd) {
    let mut server = back_end.start(&[]);
    pin_note(&server, &run_of_two(&server).await, "The spike").await;
    for name in ["step10", "step2"] {
        created(server.post_file(&format!("?name={name}"), distinct_file(0))).await;
    }
    server.kill();
    let undo = "DELETE FROM words; UPDATE uploads SET sort_name = name; DROP TABLE unindexed;
        DELETE FROM _sqlx_migrations WHERE version = 3";
    back_end.execute(&server, undo).await;
    server.restart();
    assert_eq!(names(&server, "q=cold spike").await, ["job"]);
    assert_eq!(names(&server, "sort=name").await, ["job", "step2", "step10"]);
}

async fn sorting_and_paging_reach_every_upload(back_end: BackEnd) {
    let server = back_end.start(&[]);
    let mut all: Vec<String> = (10..37).map(|number| format!("file{number}")).collect();
    for name in &all {
        let file = if name == "file20" { fixture(LARGER) } else { distinct_file(0) };
        created(server.post_file(&format!("?name={name}"), file)).await;
    }
    for order in ["name", "oldest", "newest"] {
        if order == "newest" {
            all.reverse();
        }
        let pages = [
            names(&server, &format!("sort={order}")).await,
            names(&server, &format!("sort={order}&page=2")).await,
        ];
        assert_eq!(pages.concat(), all, "{order}");
    }
    assert_eq!(names(&server, "sort=peak").await[0], "file20");
    assert_eq!(server.json("/api/v1/snapshots").await["has_more"], true);
    assert_eq!(server.json("/api/v1/snapshots?page=2").await["has_more"], false);
}

async fn anyone_labels_but_only_the_owner_hides_and_deletes(back_end: BackEnd) {
    let server = back_end.start(&["--admin-token", "root"]);
    let upload = created(server.post_file("?name=a&title=Old", distinct_file(0))).await;
    let patch = |labels: Value| server.request(Method::PATCH, &route(&upload)).json(&labels);
    assert_eq!(status(patch(json!({"title": " New\0title ", "tags": ["x", " X", ""]}))).await, 200);
    assert_eq!(status(patch(json!({"note": "one\r\ntwo"}))).await, 200);
    let report = server.json(&route(&upload)).await;
    assert_eq!(
        json!([report["title"], report["tags"], report["note"]]),
        json!(["New title", ["x"], "one\ntwo"])
    );
    assert_eq!((names(&server, "q=new").await.len(), names(&server, "q=old").await.len()), (1, 0));
    assert_eq!(refusal(patch(json!({"title": "x".repeat(201)}))).await, "400 bad_request");

    let hide = json!({"unlisted": true});
    assert_eq!(refusal(patch(hide.clone())).await, "403 not_owner");
    assert_eq!(status(as_owner(&server, Method::PATCH, &upload).json(&hide)).await, 200);
    assert!(names(&server, "").await.is_empty());

    let delete = || server.request(Method::DELETE, &route(&upload));
    assert_eq!(refusal(delete()).await, "403 not_owner");
    assert_eq!(refusal(delete().header("vramscope-delete-token", "guess")).await, "403 not_owner");
    assert_eq!(status(delete().bearer_auth("root")).await, 204);
    let other = route(&created(server.post_file("", distinct_file(0))).await);
    assert_eq!(
        status(server.request(Method::DELETE, &other).header("vramscope-delete-token", "root")).await,
        204
    );
}

async fn notes_are_pinned_to_instants_that_exist(back_end: BackEnd) {
    let server = back_end.start(&["--admin-token", "root"]);
    let pins = format!("/api/v1/snapshots/{}/pins", server.upload(SMALL).await);
    let pin = |pin: Value| server.request(Method::POST, &pins).json(&pin);
    let later = created(pin(json!({"device": 0, "event": 5, "text": "later"}))).await;
    let first = created(pin(json!({"device": 0, "event": null, "text": "first"}))).await;
    assert_eq!(server.json(&pins).await, json!([first, later]));
    for (device, event, text) in [(7, 0, "x"), (0, 1_000_000, "x"), (0, 0, " ")] {
        assert_eq!(
            refusal(pin(json!({"device": device, "event": event, "text": text}))).await,
            "400 bad_request"
        );
    }
    let remove = || server.request(Method::DELETE, &format!("{pins}/{}", first["id"].as_str().unwrap()));
    assert_eq!(status(remove()).await, 204);
    assert_eq!(status(remove()).await, 404);
    assert_eq!(server.json(&pins).await, json!([later]));

    assert_eq!(server.json(&format!("{pins}?removed=true")).await, json!([first]));
    let restore = format!("{pins}/{}/restore", first["id"].as_str().unwrap());
    assert_eq!(status(server.request(Method::POST, &restore)).await, 200);
    assert_eq!(server.json(&pins).await, json!([first, later]));

    assert_eq!(status(remove()).await, 204);
    let erase = || server.request(Method::POST, &restore.replace("restore", "erase"));
    assert_eq!(refusal(erase()).await, "403 not_owner");
    assert_eq!(status(erase().bearer_auth("root")).await, 204);
    assert_eq!(server.json(&format!("{pins}?removed=true")).await, json!([]));
}

async fn an_edit_never_replaces_what_its_author_has_not_seen(back_end: BackEnd) {
    let server = back_end.start(&[]);
    let upload = created(server.post_file("?title=Old", distinct_file(0))).await;
    let labels = format!("{}/labels", route(&upload));
    let was = server.json(&labels).await;
    let patch = |labels: Value| server.request(Method::PATCH, &route(&upload)).json(&labels);
    assert_eq!(status(patch(json!({"note": "Theirs", "was": was}))).await, 200);
    assert_eq!(refusal(patch(json!({"note": "Mine", "title": "Lost", "was": was}))).await, "409 conflict");
    assert_eq!(status(patch(json!({"title": "Mine", "was": was}))).await, 200);
    assert_eq!(
        server.json(&labels).await,
        json!({"title": "Mine", "tags": [], "note": "Theirs", "unlisted": false, "job": "", "commit": ""})
    );
}

#[tokio::test]
async fn labels_stay_text_on_the_home_page() {
    let server = Server::start();
    created(server.post_file("?name=<i>a&tags=\"><i>b", distinct_file(0))).await;
    for route in ["/", "/?q=\"><i>c&tag=<i>d"] {
        assert!(!server.text(route).await.contains("<i>"), "{route}");
    }
}
