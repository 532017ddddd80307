//! The ways in from a GPU machine: `upload`, `open`, the Python recorder, and `report` on a whole run.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Output, Stdio};

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{HalfSent, LARGER, distinct_file, eventually};
use crate::harness::{SMALL, Server, fixture, fixture_path, vramscope};
use crate::samples;

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim().to_owned()
}

/// Ranks 0 to 2 in folders of their own. Rank 1 has the highest peak.
fn job() -> TempDir {
    let job = TempDir::new().unwrap();
    for (rank, file) in [distinct_file(0), fixture(LARGER), distinct_file(2)].into_iter().enumerate() {
        let folder = job.path().join(format!("rank{rank}"));
        std::fs::create_dir(&folder).unwrap();
        std::fs::write(folder.join("snapshot.pickle"), file).unwrap();
    }
    std::fs::write(job.path().join(".hidden"), "").unwrap();
    job
}

fn upload(server: &Server, path: &Path) -> Command {
    let mut command = vramscope();
    command.args(["upload", "--server", &server.url]).arg(path);
    command
}

/// The API's answer for the peak link that a command printed.
async fn linked(server: &Server, output: &Output) -> Value {
    let printed = text(&output.stdout);
    let route = printed.split_once(&server.url).unwrap_or_else(|| panic!("{output:?}")).1;
    let route = route.strip_suffix("/peak").unwrap().replace("/s/", "/snapshots/").replace("/r/", "/runs/");
    let request = server.request(reqwest::Method::GET, &format!("/api/v1{route}")).bearer_auth("secret");
    request.send().await.unwrap().json().await.unwrap()
}

#[tokio::test]
async fn upload_prints_the_peak_link() {
    let server = Server::with(&["--token", "secret"]);
    let refused = upload(&server, &fixture_path(SMALL)).output().unwrap();
    assert_eq!(refused.status.code(), Some(1));
    assert!(text(&refused.stderr).contains("set --token"));
    let refused = upload(&server, &fixture_path(SMALL)).args(["--token", "wrong"]).output().unwrap();
    assert!(text(&refused.stderr).contains("refused this token"));

    let with_login = server.url.replace("//", "//user:password@");
    let mut both = vramscope();
    both.args(["upload", "--server", &with_login, "--token", "secret"]).arg(fixture_path(SMALL));
    assert!(both.output().unwrap().status.success());

    let mut from_input = upload(&server, Path::new("-"));
    from_input
        .args(["--token", "secret", "--title", "A & B"])
        .stdin(std::fs::File::open(fixture_path(SMALL)).unwrap());
    let output = from_input.output().unwrap();
    assert!(output.status.success() && text(&output.stderr).starts_with("Delete token: "));
    assert_eq!(linked(&server, &output).await["title"], "A & B");
}

#[tokio::test(flavor = "multi_thread")]
async fn upload_passes_a_login_to_a_proxy_and_explains_its_refusals() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let refuse = async |headers: HeaderMap, _: Bytes| match headers.get("authorization") {
        // "user:password"
        Some(login) if login == "Basic dXNlcjpwYXNzd29yZA==" => StatusCode::PAYLOAD_TOO_LARGE,
        _ => StatusCode::UNAUTHORIZED,
    };
    let proxy = axum::Router::new().route("/prefix/api/v1/snapshots", axum::routing::post(refuse));
    tokio::spawn(axum::serve(listener, proxy).into_future());
    for (login, advice) in [("", "USER:PASSWORD@HOST"), ("user:password@", "client_max_body_size")] {
        let server = format!("http://{login}{address}/prefix/");
        let output =
            vramscope().args(["upload", "--server", &server]).arg(fixture_path(SMALL)).output().unwrap();
        assert!(text(&output.stderr).contains(advice), "{output:?}");
    }
}

#[tokio::test]
async fn upload_never_takes_a_path_for_a_host() {
    let (named, other) = (Server::start(), Server::start());
    let address = format!("{}{}", named.url, other.url.trim_start_matches("http:"));
    let output =
        vramscope().args(["upload", "--server", &address]).arg(fixture_path(SMALL)).output().unwrap();
    assert!(text(&output.stderr).contains("404"), "{output:?}");
    assert_eq!(other.json("/api/v1/snapshots").await["uploads"], json!([]));
}

#[tokio::test]
async fn upload_keeps_a_given_run_key_out_of_its_output() {
    let (server, key) = (Server::start(), "a-key-that-all-ranks-share");
    let output = upload(&server, &fixture_path(SMALL)).args(["--run-key", key]).output().unwrap();
    assert!(output.status.success() && !text(&output.stderr).contains(key));
}

#[tokio::test]
async fn upload_makes_a_folder_one_run_and_names_what_it_could_not_send() {
    let (server, job) = (Server::start(), job());
    std::fs::write(job.path().join("rank3.pickle"), "").unwrap();
    let output = upload(&server, job.path()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(text(&output.stderr).contains("rank3.pickle: The file is empty"));
    let run = linked(&server, &output).await;
    assert_eq!(run["name"], job.path().file_name().unwrap().to_str().unwrap());
    assert_eq!(
        (run["ranks"].as_array().unwrap().len(), &run["ranks"][1]["rank"], &run["worst"]),
        (3, &json!(1), &json!(1))
    );
}

#[tokio::test]
async fn upload_makes_no_run_of_one_snapshot_and_a_log() {
    let (server, folder) = (Server::start(), TempDir::new().unwrap());
    std::fs::write(folder.path().join("profile.pkl"), distinct_file(0)).unwrap();
    std::fs::write(folder.path().join("train.log"), "loss 0.5").unwrap();
    let snapshot =
        linked(&server, &upload(&server, folder.path()).args(["--title", "Kept"]).output().unwrap()).await;
    assert_eq!(
        json!([snapshot["kind"], snapshot["title"], snapshot["run_id"]]),
        json!(["snapshot", "Kept", null])
    );
    assert_eq!(server.json("/api/v1/snapshots?q=kept").await["uploads"][0]["id"], snapshot["id"]);
}

#[tokio::test]
async fn upload_keeps_the_attempts_of_torchrun_apart() {
    let (server, job) = (Server::start(), job());
    let mut links = Vec::new();
    for (attempt, rank) in [("0", "rank0"), ("1", "rank1"), ("1", "rank2")] {
        let mut command = upload(&server, &job.path().join(rank).join("snapshot.pickle"));
        command.args(["--run-key", "a-key-that-all-ranks-share"]).env("TORCHELASTIC_RESTART_COUNT", attempt);
        links.push(command.env("WORLD_SIZE", "4").output().unwrap());
    }
    assert!(links[0].stdout != links[1].stdout && links[1].stdout == links[2].stdout);
    assert_eq!(linked(&server, &links[2]).await["missing_ranks"], json!([[0, 0], [3, 3]]));
}

#[tokio::test]
async fn delete_takes_a_link_from_its_uploader_or_with_its_token() {
    let server = Server::with(&["--public-url", "http://lab.test/s/memory"]);
    let delete = |link: &str, options: &[&str]| {
        let link = link.trim().replace("http://lab.test", &server.url);
        vramscope().args(["delete", &link]).args(options).output().unwrap()
    };
    let link = text(&upload(&server, job().path()).output().unwrap().stdout);
    assert!(delete(&link, &[]).status.success());
    assert!(text(&delete(&link, &[]).stderr).contains("was deleted"));

    let answer = server.post_file("", distinct_file(0)).header("accept", "text/plain").send().await.unwrap();
    let token = answer.headers()["vramscope-delete-token"].to_str().unwrap().to_owned();
    let link = answer.text().await.unwrap().trim().to_owned() + "?cursor=5";
    assert!(text(&delete(&link, &[]).stderr).contains("--delete-token"));
    assert!(delete(&link, &["--delete-token", &token]).status.success());
    assert_eq!(server.json("/api/v1/snapshots").await["uploads"], json!([]));
    assert_eq!(delete("http://lab.test/", &[]).status.code(), Some(2));
}

#[tokio::test]
async fn upload_waits_for_a_busy_server() {
    let server = Server::with(&["--workers", "1", "--queue", "0"]);
    let slow = HalfSent::start(&server, &distinct_file(0)).await;
    let waiting =
        upload(&server, &fixture_path(SMALL)).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("it is refused", async || server.log().contains("busy")).await;
    slow.finish().await;
    assert!(waiting.wait_with_output().unwrap().status.success());
}

#[tokio::test]
async fn open_serves_the_file_also_when_its_port_is_taken() {
    let (other, data_dir) = (Server::start(), TempDir::new().unwrap());
    let mut command = vramscope();
    command.args(["open", "--no-browser", "--listen", other.url.trim_start_matches("http://"), "--data-dir"]);
    command.arg(data_dir.path()).arg(fixture_path(SMALL)).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut process = command.spawn().unwrap();
    let link = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let page = reqwest::Client::builder().no_proxy().build().unwrap().get(&link).send().await;
    let page = page.unwrap().text().await;
    process.kill().unwrap();
    process.wait().unwrap();
    assert!(link.ends_with("/peak") && page.unwrap().contains(SMALL));
    assert_eq!(other.json("/api/v1/snapshots").await["uploads"], json!([]));
}

#[tokio::test]
async fn the_recorder_is_served_as_a_wheel_that_needs_no_token() {
    let (server, folder) = (Server::with(&["--token", "secret"]), TempDir::new().unwrap());
    let url = format!("{}/vramscope-{}-py3-none-any.whl", server.url, env!("CARGO_PKG_VERSION"));
    let wheel = folder.path().join("recorder.whl");
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let answer = client.get(url).send().await.unwrap().error_for_status().unwrap();
    std::fs::write(&wheel, answer.bytes().await.unwrap()).unwrap();
    let script =
        "import importlib.metadata as m, vramscope; print(m.version('vramscope'), vramscope.__all__)";
    let output = Command::new("python3").args(["-c", script]).env("PYTHONPATH", wheel).output().unwrap();
    assert_eq!(
        text(&output.stdout),
        format!("{} ['Error', 'Snapshot', 'dump', 'open', 'record']", env!("CARGO_PKG_VERSION")),
        "{output:?}"
    );
}

#[test]
fn report_takes_files_a_folder_or_an_archive_as_one_run() {
    let (job, elsewhere) = (job(), TempDir::new().unwrap());
    let names = ["rank0/snapshot.pickle", "rank1/snapshot.pickle", "rank2/snapshot.pickle"];
    let paths = names.map(|name| job.path().join(name));
    let contents = paths.each_ref().map(|path| std::fs::read(path).unwrap());
    let archive = elsewhere.path().join("job.zip");
    std::fs::write(&archive, samples::zip(&[0, 1, 2].map(|rank| (names[rank], &contents[rank][..]))))
        .unwrap();
    let report =
        |paths: &[_], options: &[&str]| vramscope().arg("report").args(paths).args(options).output().unwrap();
    let json =
        |paths: &[_]| serde_json::from_slice::<Value>(&report(paths, &["--format", "json"]).stdout).unwrap();

    let run = json(&paths);
    assert_eq!((&run["worst"], &run["ranks"][1]["report"]), (&json!(1), &json(&paths[1..2])));
    assert_eq!(json(&[job.path().to_owned()]), run);
    assert_eq!(json(&[archive]), run);

    let highest = run["ranks"][1]["peak_bytes"].as_u64().unwrap();
    assert_eq!(report(&paths, &["--max-peak", &highest.to_string()]).status.code(), Some(0));
    assert_eq!(report(&paths, &["--max-peak", &(highest - 1).to_string()]).status.code(), Some(3));

    std::fs::write(&paths[0], "").unwrap();
    let partial = report(&paths, &[]);
    assert_eq!(partial.status.code(), Some(1));
    assert!(
        text(&partial.stdout).contains("Rank 1 has the highest peak")
            && text(&partial.stdout).contains("Not read: rank0")
    );
}
