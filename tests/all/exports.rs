//! Pictures and exports, through the routes and the command line.

use std::io::Cursor;
use std::process::Output;

use reqwest::Method;
use serde_json::Value;

use crate::harness::{SMALL, Server, created, fixture, fixture_path, refusal, vramscope};

const RESNET: &str = "resnet18.python-whole";

fn export(name: &str, options: &str) -> Output {
    vramscope().arg("export").arg(fixture_path(name)).args(options.split(' ')).output().unwrap()
}

async fn download(server: &Server, route: &str) -> (String, Vec<u8>) {
    let response = server.get(route).await;
    assert_eq!(response.status(), 200, "{route}");
    let disposition = response.headers()["content-disposition"].to_str().unwrap().to_owned();
    (disposition, response.bytes().await.unwrap().to_vec())
}

#[tokio::test]
async fn a_download_is_what_the_command_writes_for_the_same_view() {
    let server = Server::start();
    let id = server.upload(SMALL).await;
    for format in ["csv", "svg", "png", "pickle", "pandas", "perfetto"] {
        let route = format!("/api/v1/snapshots/{id}/export/{format}?from=3&to=9&mode=line&theme=dark");
        let (disposition, body) = download(&server, &route).await;
        assert!(disposition.contains(&format!("filename=\"{SMALL}.gpu0.events-3-9.")), "{disposition}");
        let by_flags = export(SMALL, &format!("--format {format} --from 3 --to 9 --mode line --theme dark"));
        let by_link = export(SMALL, &format!("--format {format} --view {route} --theme dark"));
        assert!(body == by_flags.stdout && body == by_link.stdout, "{format}");
    }
}

#[tokio::test]
async fn the_chart_routes_draw_the_view_of_the_query_string() {
    let server = Server::start();
    let id = server.upload(RESNET).await;
    let report = server.json(&format!("/api/v1/snapshots/{id}")).await;
    let whole = server.text(&format!("/s/{id}/chart.svg")).await;
    for text in [report["devices"][0]["headline"].as_str().unwrap(), "At the peak", "Activations", "backward"]
    {
        assert!(whole.contains(text), "{text}");
    }
    let by_layer = server.text(&format!("/s/{id}/chart.svg?mode=layer&cursor=700&tab=code")).await;
    assert!(by_layer.contains("BatchNorm") && by_layer.contains("At event 700"));

    let response = server.get(&format!("/s/{id}/chart.png?theme=dark&width=1&height=500")).await;
    assert_eq!(response.headers()["content-type"], "image/png");
    let mut reader = png::Decoder::new(Cursor::new(response.bytes().await.unwrap())).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    let frame = reader.next_frame(&mut pixels).unwrap();
    assert_eq!((frame.width, frame.height, &pixels[..3]), (1600, 1000, &[0x1b, 0x1e, 0x23][..]));
    let activations = pixels.chunks(3).filter(|&pixel| pixel == [0xee, 0x8b, 0x34]).count();
    assert!(activations > 20_000, "{activations}");
}

#[tokio::test]
async fn summaries_hold_the_headline_and_a_link_back_to_the_view() {
    let server = Server::start();
    let id = server.upload(RESNET).await;
    let report = server.json(&format!("/api/v1/snapshots/{id}")).await;
    for format in ["markdown", "html"] {
        let text = server.text(&format!("/api/v1/snapshots/{id}/export/{format}?cursor=7")).await;
        assert!(text.contains(report["devices"][0]["headline"].as_str().unwrap()), "{format}");
        assert!(text.contains(&format!("{}/s/{id}?cursor=7", server.url)), "{format}");
        assert!(text.len() < 300_000 && !text.contains("<script"), "{format}");
    }
}

#[tokio::test]
async fn the_original_comes_back_byte_for_byte_under_its_name() {
    let server = Server::start();
    let answer = created(server.post_file("?name=l%C3%A4uft%22%3B.pkl", fixture(RESNET))).await;
    let route = format!("/api/v1/snapshots/{}/original", answer["id"].as_str().unwrap());
    let (disposition, body) = download(&server, &route).await;
    assert_eq!(disposition, "attachment; filename=\"l_uft__.pkl\"; filename*=UTF-8''l%C3%A4uft%22%3B%2Epkl");
    assert!(body == fixture(RESNET));
}

#[tokio::test]
async fn a_wrong_request_is_refused_before_the_download_begins() {
    let server = Server::start();
    let id = server.upload(SMALL).await;
    for (route, expected) in [
        ("export/xls", "400 bad_request"),
        ("export/csv?device=5", "404 not_found"),
        ("export/csv?blank_paths=true", "400 bad_request"),
        ("export/png?theme=pink", "400 bad_request"),
    ] {
        let request = server.request(Method::GET, &format!("/api/v1/snapshots/{id}/{route}"));
        assert_eq!(refusal(request).await, expected, "{route}");
    }
}

#[test]
fn the_command_refuses_what_would_mislead_or_destroy() {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("run.pickle");
    std::fs::write(&copy, fixture(SMALL)).unwrap();
    let onto_itself =
        vramscope().arg("export").arg(&copy).args(["--format", "pickle", "-o"]).arg(&copy).output();
    let outputs = [
        (onto_itself.unwrap(), "names the snapshot itself"),
        (export(SMALL, "--from 3"), "give --format"),
        (export(SMALL, "--format csv --blank-paths"), "goes with --format pickle"),
        (export(SMALL, "--format csv --category weights"), "choose from parameters"),
    ];
    for (output, message) in outputs {
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(message), "{message}");
    }
    assert!(std::fs::read(&copy).unwrap() == fixture(SMALL));
}

#[test]
fn the_name_of_the_output_tells_the_format() {
    let folder = tempfile::tempdir().unwrap();
    for (name, format) in [("chart.SVG", "svg"), ("cut.pickle", "pickle"), ("run.pandas.pickle", "pandas")] {
        let path = folder.path().join(name);
        vramscope().arg("export").arg(fixture_path(SMALL)).arg("-o").arg(&path).status().unwrap();
        assert!(
            std::fs::read(path).unwrap() == export(SMALL, &format!("--format {format}")).stdout,
            "{name}"
        );
    }
}

/// What PyTorch's tools take for granted, checked with Python's own unpickler.
const READ_IN_PYTHON: &str = r#"
import json, pickle, sys
snapshot = pickle.load(open(sys.argv[1], "rb"))
for segment in snapshot["segments"]:
    assert sum(block["size"] for block in segment["blocks"]) == segment["total_size"]
trace = snapshot["device_traces"][0]
frames = [frame for entry in trace for frame in entry["frames"]]
print(json.dumps({
    "events": len(trace),
    "uncategorised": sum(entry["action"] == "alloc" and "category" not in entry for entry in trace),
    "repeated_frames": len({id(frame) for frame in frames}) - len({tuple(frame.items()) for frame in frames}),
}))
"#;

#[test]
fn python_reads_a_cut_snapshot() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, export(RESNET, "--format pickle --from 500 --to 1499").stdout).unwrap();
    let python =
        std::process::Command::new("python3").args(["-c", READ_IN_PYTHON]).arg(file.path()).output().unwrap();
    assert!(python.status.success(), "{}", String::from_utf8_lossy(&python.stderr));
    let found: Value = serde_json::from_slice(&python.stdout).unwrap();
    assert_eq!(found, serde_json::json!({"events": 1000, "uncategorised": 0, "repeated_frames": 0}));
}
