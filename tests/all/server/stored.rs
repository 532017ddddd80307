//! Data folders that released versions wrote. Every later version must open them, and every link into them.

use std::fs;
use std::path::Path;

use super::{distinct_file, route};
use crate::harness::{Server, created};

pub fn copy(from: &Path, to: &Path) {
    for entry in walkdir::WalkDir::new(from).into_iter().map(Result::unwrap) {
        let target = to.join(entry.path().strip_prefix(from).unwrap());
        if entry.file_type().is_dir() {
            fs::create_dir_all(target).unwrap();
        } else {
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

#[tokio::test]
async fn every_link_into_a_released_data_folder_still_answers() {
    let releases = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/stored");
    for release in fs::read_dir(releases).unwrap().map(|entry| entry.unwrap().path()) {
        let mut server = Server::start();
        server.kill();
        fs::remove_dir_all(server.data_dir.path()).unwrap();
        copy(&release.join("data"), server.data_dir.path());
        server.restart();

        for line in fs::read_to_string(release.join("links.tsv")).unwrap().lines().skip(1) {
            let [link, status, expected] = line.split('\t').collect::<Vec<_>>().try_into().unwrap();
            let response = server.get(link).await;
            assert_eq!(response.status().as_str(), status, "{link}");
            let text = response.text().await.unwrap();
            assert!(text.contains(expected), "{link} lacks {expected}");
        }
        let library = server.json("/api/v1/snapshots").await;
        let uploads = library["uploads"].as_array().unwrap();
        let snapshots: Vec<_> = uploads.iter().filter(|upload| upload["kind"] == "snapshot").collect();
        assert!(!snapshots.is_empty());
        for upload in snapshots {
            let original = server.get(&format!("{}/original", route(upload))).await.bytes().await.unwrap();
            assert_eq!(upload["size_bytes"], original.len());
        }
        created(server.post_file("", distinct_file(0))).await;
    }
}
