//! The snapshot page's HTML and the routes that feed it.

use std::path::Path;

use reqwest::Method;

use crate::harness::{SMALL, Server, created, fixture, refusal};

const PANELS: [&str; 14] = [
    "chart",
    "marker",
    "state",
    "detail",
    "lines",
    "layers",
    "forward",
    "flame",
    "range",
    "allocations",
    "steps",
    "allocator",
    "segments",
    "block",
];

async fn upload(server: &Server, path: &Path) -> Option<String> {
    let response = server.post_file("", std::fs::read(path).unwrap()).send().await.unwrap();
    Some(response.json::<serde_json::Value>().await.unwrap()["id"].as_str()?.to_owned())
}

#[tokio::test]
async fn the_answer_is_in_the_html() {
    let server = Server::start();
    let id = server.upload("resnet18.python-whole").await;
    let report = server.json(&format!("/api/v1/snapshots/{id}")).await;
    let (headline, peak) = (&report["devices"][0]["headline"], &report["devices"][0]["peak_event"]);
    let page = server.text(&format!("/s/{id}/peak")).await;
    assert!(page.contains(&format!("<h1>{}</h1>", headline.as_str().unwrap())));
    assert!(page.contains(&format!("og:description\" content={headline}")));
    assert!(page.contains(&format!("og:image\" content=\"{}/s/{id}/chart.png?cursor={peak}\"", server.url)));
    assert!(page.contains("At the peak") && page.contains(">Activations<") && page.contains("#ee8b34"));
    assert!(server.text(&format!("/s/{id}?cursor=5")).await.contains(">At the cursor<"));
}

#[tokio::test]
async fn names_and_searches_stay_text() {
    let server = Server::start();
    let upload = created(server.post_file("?name=%22%3E%3Cimg%20src%3Dx%3E", fixture(SMALL))).await;
    let page =
        server.text(&format!("/s/{}?q=%22%3E%3Cimg%20src%3Dx%3E", upload["id"].as_str().unwrap())).await;
    assert!(page.contains("img src=x") && !page.contains("<img src=x"));
}

#[tokio::test]
async fn a_view_that_cannot_be_gets_a_refusal() {
    let server = Server::start();
    let id = server.upload(SMALL).await;
    for (query, answer) in
        [("device=5", "404 not_found"), ("mode=pie", "400 bad_request"), ("cursor=x", "400 bad_request")]
    {
        let request = server.request(Method::GET, &format!("/api/v1/snapshots/{id}/chart?{query}"));
        assert_eq!(refusal(request).await, answer);
    }
}

/// On the profiler's formats, on odd recordings, and on the folder in `VRAMSCOPE_TEST_SNAPSHOTS`.
#[tokio::test]
async fn every_panel_answers_any_view_of_any_file() {
    const VIEWS: [&str; 4] = [
        "width=50",
        "mode=line&depth=torch&x=time&from=9999999&to=-7&cursor=-1&mark=99999999&page=999&scope=all&sort=lifetime&width=0",
        "mode=allocation&x=time&from_us=-9223372036854775808&to_us=9223372036854775807&top=0&bottom=9&block=4294967295&width=9",
        "mode=layer&category=nothing,activations&q=forward&line=no&layer=linear&stream=0&focus=no&width=50",
    ];
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures");
    let folders = [fixtures.join("formats/profiler")]
        .into_iter()
        .chain(std::env::var_os("VRAMSCOPE_TEST_SNAPSHOTS").map(Into::into));
    let odd = [
        "gpt-skip-actions.python-whole",
        "gpt-cuda-graph.all-whole",
        "gpt2.none-whole",
        "oom-full.all-whole",
    ];
    let odd = odd.map(|name| fixtures.join(format!("cuda/{name}.pickle.gz")));
    let files = folders.flat_map(|folder| folder.read_dir().unwrap()).map(|entry| entry.unwrap().path());
    let (server, mut opened) = (Server::start(), 0);
    for file in files.filter(|path| path.is_file()).chain(odd.clone()) {
        let Some(id) = upload(&server, &file).await else { continue };
        opened += 1;
        for view in VIEWS {
            server.text(&format!("/s/{id}?{view}")).await;
            for panel in PANELS {
                server
                    .json(&format!("/api/v1/snapshots/{id}/{panel}?{view}&band=activations&offset=0"))
                    .await;
            }
        }
    }
    assert!(opened > odd.len());
}

#[tokio::test]
async fn dropping_stray_punctuation_never_leads_to_another_site() {
    let server = Server::start();
    let location = async |route: &str| {
        let response = server.request(reqwest::Method::GET, route).header("accept", "text/html").send().await;
        response.unwrap().headers().get("location").cloned()
    };
    assert_eq!(location("/estimate).").await.unwrap(), "/estimate");
    assert_eq!(location("//elsewhere.test/).").await, None);
}
