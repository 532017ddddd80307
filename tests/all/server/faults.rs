//! The database, the bucket and the folder of files going away and coming back.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::{StatusCode, Uri};
use reqwest::Method;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::back_ends::Shared;
use super::{as_owner, distinct_file, eventually, route, status};
use crate::harness::{Server, created, refusal};

/// Passes connections on to the server in `url`, and points `url` at itself. Sending `false` cuts them.
async fn relay(url: &mut String) -> watch::Sender<bool> {
    let (start, port) = url.rsplit_once(':').unwrap();
    let target = Arc::new(format!("127.0.0.1:{port}"));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    *url = format!("{start}:{}", listener.local_addr().unwrap().port());
    let (switch, is_up) = watch::channel(true);
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let (target, mut is_up) = (target.clone(), is_up.clone());
            tokio::spawn(async move {
                let mut server = TcpStream::connect(&*target).await.unwrap();
                tokio::select! {
                    biased;
                    _ = is_up.wait_for(|is_up| !is_up) => {}
                    _ = tokio::io::copy_bidirectional(&mut client, &mut server) => {}
                }
            });
        }
    });
    switch
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs scripts/with-servers"]
async fn an_outage_is_named_and_needs_no_restart_on_postgres_and_s3() {
    let mut shared = Shared::new().await;
    let (database, bucket) = (relay(&mut shared.postgres).await, relay(&mut shared.s3).await);
    let mut server = shared.start(&["--disk-cache=0"]);
    let upload = created(server.post_file("", distinct_file(0))).await;

    for (switch, expected) in [(&database, "503 database_unavailable"), (&bucket, "503 storage_unavailable")]
    {
        server.restart();
        switch.send(false).unwrap();
        assert_eq!(refusal(server.request(Method::GET, &route(&upload))).await, expected);
        assert_eq!(refusal(server.post_file("", distinct_file(1))).await, expected);
        assert_eq!(refusal(server.request(Method::GET, "/readyz")).await, expected);
        server.text("/healthz").await;

        switch.send(true).unwrap();
        eventually("ready again", async || status(server.request(Method::GET, "/readyz")).await == 200).await;
        server.json(&route(&upload)).await;
        assert_eq!(server.json("/api/v1/snapshots").await["uploads"].as_array().unwrap().len(), 1);
    }
    created(server.post_file("", distinct_file(1))).await;
}

#[tokio::test]
async fn a_folder_that_is_away_is_not_taken_for_damage_and_takes_no_upload() {
    let mut server = Server::with(&["--disk-cache=0"]);
    let upload = created(server.post_file("", distinct_file(0))).await;
    server.restart();
    let [here, away] = ["files", "away"].map(|name| server.data_dir.path().join(name));
    std::fs::rename(&here, &away).unwrap();
    assert_eq!(refusal(server.request(Method::GET, &route(&upload))).await, "503 storage_unavailable");
    assert_eq!(refusal(server.post_file("", distinct_file(1))).await, "503 storage_unavailable");
    std::fs::rename(&away, &here).unwrap();
    server.json(&route(&upload)).await;
    created(server.post_file("", distinct_file(1))).await;
}

/// A bucket that knows only the core of S3, and a machine without certificates.
#[tokio::test(flavor = "multi_thread")]
async fn a_plain_s3_service_is_enough_to_store_and_delete() {
    let objects = Arc::new(Mutex::new(HashMap::<String, Bytes>::new()));
    let held = objects.clone();
    let answer = async move |method: Method, uri: Uri, body: Bytes| {
        let (mut objects, key) = (held.lock().unwrap(), uri.path().to_owned());
        let (status, body) = match (method, uri.query()) {
            (Method::GET, Some(_)) => (200, Bytes::from("<ListBucketResult></ListBucketResult>")),
            (Method::GET | Method::HEAD, None) => {
                objects.get(&key).map_or((404, Bytes::new()), |bytes| (200, bytes.clone()))
            }
            (Method::PUT, None) => (200, objects.insert(key, body).unwrap_or_default()),
            (Method::DELETE, None) => (204, objects.remove(&key).map(|_| Bytes::new()).unwrap_or_default()),
            _ => (501, Bytes::new()),
        };
        let headers = [("etag", "\"1\""), ("last-modified", "Thu, 01 Jan 2026 00:00:00 GMT")];
        (StatusCode::from_u16(status).unwrap(), headers, body)
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("--s3-endpoint=http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    let server =
        Server::with(&["--storage-url=s3://bucket", &endpoint, "--s3-access-key=a", "--s3-secret-key=b"]);
    let stored = || objects.lock().unwrap().keys().filter(|key| key.ends_with(".zst")).count();

    let upload = created(server.post_file("", distinct_file(0))).await;
    assert_eq!(stored(), 1);
    assert_eq!(status(as_owner(&server, Method::DELETE, &upload)).await, 204);
    assert_eq!(stored(), 0);
}
