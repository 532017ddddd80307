//! The server as a whole: its store, access control, operation and clients.

mod access;
mod back_ends;
mod binding;
mod clients;
mod comparing;
mod faults;
mod jobs;
mod library;
mod memory;
mod operation;
mod page;
mod runs;
mod saved;
mod store;
mod stored;
mod uploads;

use std::io::Read;
use std::time::{Duration, Instant};

use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::{SMALL, Server, fixture};

/// A labelled snapshot with a higher peak than [`distinct_file`].
const LARGER: &str = "encoder-compiled.python-whole";

/// A small snapshot with bytes after its end, so that each `number` gives another file.
fn distinct_file(number: usize) -> Vec<u8> {
    let mut file = Vec::new();
    flate2::read::GzDecoder::new(&fixture(SMALL)[..]).read_to_end(&mut file).unwrap();
    [file, number.to_string().into_bytes()].concat()
}

/// The route of what an upload created.
fn route(created: &Value) -> String {
    format!("/api/v1/snapshots/{}", created["id"].as_str().unwrap())
}

fn as_owner(server: &Server, method: Method, created: &Value) -> RequestBuilder {
    server
        .request(method, &route(created))
        .header("vramscope-delete-token", created["delete_token"].as_str().unwrap())
}

async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds().await {
        assert!(Instant::now() < deadline, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

/// Each part is a field's name, a file name if it is a file, and its content.
fn post_form(server: &Server, parts: &[(&str, Option<&str>, &[u8])]) -> RequestBuilder {
    let mut body = Vec::new();
    for (field, file_name, content) in parts {
        let file_name = file_name.map(|name| format!("; filename=\"{name}\"")).unwrap_or_default();
        body.extend(
            format!("--edge\r\nContent-Disposition: form-data; name=\"{field}\"{file_name}\r\n\r\n").bytes(),
        );
        body.extend([content, &b"\r\n"[..]].concat());
    }
    body.extend(b"--edge--\r\n");
    server.post_file("", body).header("content-type", "multipart/form-data; boundary=edge")
}

/// An upload that has sent half of its file, and that the server has begun to analyse.
struct HalfSent {
    connection: TcpStream,
    rest: Vec<u8>,
}

impl HalfSent {
    async fn start(server: &Server, file: &[u8]) -> Self {
        let mut connection = TcpStream::connect(server.url.trim_start_matches("http://")).await.unwrap();
        let (sent, rest) = file.split_at(file.len() / 2);
        let head = format!(
            "POST /api/v1/snapshots?progress=half HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
            file.len()
        );
        connection.write_all(&[head.as_bytes(), sent].concat()).await.unwrap();
        let has_begun = async || server.json("/api/v1/progress/half").await["analysed_bytes"] == sent.len();
        eventually("the analysis begins", has_begun).await;
        Self { connection, rest: rest.to_vec() }
    }

    async fn finish(mut self) -> String {
        self.connection.write_all(&self.rest).await.unwrap();
        self.answer().await
    }

    async fn answer(mut self) -> String {
        let mut answer = String::new();
        self.connection.read_to_string(&mut answer).await.unwrap();
        answer
    }
}
