//! Who gets an answer, and who does not.

use std::collections::BTreeSet;

use regex::Regex;
use reqwest::{Method, Response};

use super::{distinct_file, route, status};
use crate::harness::{Server, created, refusal, vramscope};

const TOKEN: &str = "open-sesame";

/// Routes outside the API, which the OpenAPI document does not list, are taken from the source.
fn page_routes() -> BTreeSet<(String, String)> {
    let declaration = Regex::new(r#"\.route\(\s*"([^"]+)",\s*(get|post)\("#).unwrap();
    let files = walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src/server")).into_iter();
    let source: String =
        files.filter_map(|file| std::fs::read_to_string(file.unwrap().path()).ok()).collect();
    declaration.captures_iter(&source).map(|found| (found[2].to_owned(), found[1].to_owned())).collect()
}

fn cookie_of(response: &Response) -> String {
    response.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned()
}

#[tokio::test]
async fn no_route_but_health_and_login_answers_without_credentials() {
    let server = Server::with(&["--token", TOKEN]);
    let upload = created(server.post_file("?name=private-name", distinct_file(0)).bearer_auth(TOKEN)).await;
    let document =
        server.request(Method::GET, "/api/v1/openapi.json").bearer_auth(TOKEN).send().await.unwrap();
    let document: serde_json::Value = document.json().await.unwrap();
    let mut routes = page_routes();
    for (path, operations) in document["paths"].as_object().unwrap() {
        routes.extend(operations.as_object().unwrap().keys().map(|method| (method.clone(), path.clone())));
    }
    for known in ["/", "/s/{id}/chart.png", "/r/{id}", "/jobs/{*name}", "/metrics", "/static/{hash}/{*file}"]
    {
        assert!(routes.contains(&("get".to_owned(), known.to_owned())), "{known}");
    }

    let (parameter, mut open) = (Regex::new(r"\{.*?\}").unwrap(), BTreeSet::new());
    for (method, pattern) in &routes {
        let path = pattern.replace("{id}", upload["id"].as_str().unwrap()).replace("{*file}", "js/app.js");
        let request =
            || server.request(method.to_uppercase().parse().unwrap(), &parameter.replace_all(&path, "csv"));
        for request in [request(), request().header("accept", "text/html"), request().bearer_auth("wrong")] {
            let response =
                request.header("cookie", format!("vramscope_session={TOKEN}")).send().await.unwrap();
            if response.status() != 401 {
                open.insert(pattern.as_str());
            }
            assert!(!response.text().await.unwrap().contains("private-name"), "{method} {pattern}");
        }
    }
    assert_eq!(Vec::from_iter(open), ["/healthz", "/login", "/readyz"]);
    assert_eq!(status(server.request(Method::GET, &route(&upload)).bearer_auth(TOKEN)).await, 200);
}

#[tokio::test]
async fn logging_in_leads_back_to_the_link_and_never_to_another_site() {
    let server = Server::with(&["--token", TOKEN, "--log", "debug", "--log-format", "json"]);
    let log_in = async |token: &str, next: &str| {
        let body = serde_urlencoded::to_string([("token", token), ("next", next)]).unwrap();
        let request = server.request(Method::POST, "/login").body(body);
        request.header("content-type", "application/x-www-form-urlencoded").send().await.unwrap()
    };
    assert_eq!(log_in("wrong", "/").await.status(), 401);
    for next in ["//elsewhere.test", "/\\elsewhere.test", "/\t/elsewhere.test", "https://elsewhere.test"] {
        assert_eq!(log_in(TOKEN, next).await.headers()["location"], "/");
    }
    let answer = log_in(TOKEN, "/s/abc?at=3").await;
    assert_eq!(answer.headers()["location"], "/s/abc?at=3");
    let session = cookie_of(&answer);
    assert!(!session.contains(TOKEN));
    let upload = created(server.post_file("", distinct_file(0)).header("cookie", &session)).await;
    assert_eq!(status(server.request(Method::GET, &route(&upload)).bearer_auth(TOKEN)).await, 200);

    let log = server.log();
    assert!(log.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()), "{log}");
    assert!(log.contains(r#""route":"/api/v1/snapshots/{id}""#), "{log}");
    let secrets =
        [TOKEN, &session[20..], upload["delete_token"].as_str().unwrap(), upload["id"].as_str().unwrap()];
    assert!(secrets.iter().all(|secret| !log.contains(secret)), "{log}");
}

#[tokio::test]
async fn a_user_name_is_believed_only_from_the_proxy() {
    let behind =
        |proxy| Server::with(&["--user-header", "X-User", "--trusted-proxy", proxy, "--admin-user", "root"]);
    let elsewhere = behind("127.0.0.2");
    assert_eq!(
        refusal(elsewhere.request(Method::GET, "/").header("x-user", "ada")).await,
        "401 unauthorized"
    );

    let server = behind("127.0.0.1");
    assert_eq!(refusal(server.request(Method::GET, "/").header("x-user", " ")).await, "401 unauthorized");
    for deleter in ["ada", "root"] {
        let upload = created(server.post_file("", distinct_file(0)).header("x-user", "ada")).await;
        let delete = |user| server.request(Method::DELETE, &route(&upload)).header("x-user", user);
        assert_eq!(refusal(delete("bob")).await, "403 not_owner");
        assert_eq!(status(delete(deleter)).await, 204);
    }
}

#[tokio::test]
async fn the_browser_that_sent_an_upload_owns_it() {
    let server = Server::start();
    let (sender, other) = (cookie_of(&server.get("/").await), cookie_of(&server.get("/").await));
    let upload = created(server.post_file("", distinct_file(0)).header("cookie", &sender)).await;
    let delete = |cookie| server.request(Method::DELETE, &route(&upload)).header("cookie", cookie);
    assert_eq!(refusal(delete(other)).await, "403 not_owner");
    assert_eq!(status(delete(sender)).await, 204);
}

#[tokio::test]
async fn other_sites_can_neither_write_nor_borrow_loopback() {
    let server = Server::with(&["--public-url", "https://lab.test/memory/"]);
    let post = |name: &str, value: &str| server.post_file("", distinct_file(0)).header(name, value);
    for (name, value) in
        [("origin", "http://127.0.0.1:1"), ("origin", "null"), ("sec-fetch-site", "same-site")]
    {
        assert_eq!(refusal(post(name, value)).await, "403 cross_site", "{value}");
    }
    for (name, value) in
        [("origin", &*server.url), ("origin", "https://lab.test"), ("sec-fetch-site", "same-origin")]
    {
        assert!(
            created(post(name, value)).await["url"]
                .as_str()
                .unwrap()
                .starts_with("https://lab.test/memory/s/")
        );
    }
    let get = |host| server.request(Method::GET, "/").header("host", host);
    for host in ["elsewhere.test", "localhost.elsewhere.test:80"] {
        assert_eq!(refusal(get(host)).await, "403 foreign_host");
    }
    for host in ["localhost:9000", "[::1]:7878", "lab.test"] {
        assert_eq!(status(get(host)).await, 200, "{host}");
    }
}

#[tokio::test]
async fn routes_answer_with_and_without_the_prefix_and_links_carry_it() {
    let server = Server::with(&["--public-url", "http://lab.test/user/ada/proxy/7878"]);
    let link = Regex::new(r#"(?:href|src|action)="(/[^"]*)""#).unwrap();
    for route in ["/", "/user/ada/proxy/7878", "/user/ada/proxy/7878/?q=x"] {
        let page = server.text(route).await;
        let links: Vec<_> = link.captures_iter(&page).map(|found| found[1].to_owned()).collect();
        assert!(
            links.len() > 5 && links.iter().all(|link| link.starts_with("/user/ada/proxy/7878/")),
            "{links:?}"
        );
    }
    let policy = server.get("/").await.headers()["content-security-policy"].to_str().unwrap().to_owned();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
}

/// The status that another account of this machine gets. None unless the tests may act as one.
#[cfg(target_os = "linux")]
fn as_stranger(server: &Server, method: &str, headers: &str) -> Option<String> {
    use std::os::unix::process::CommandExt;
    const NOBODY: u32 = 65534;
    let port = server.url.rsplit(':').next().unwrap();
    let request = format!("{method} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n");
    let script = format!(r#"exec 3<>/dev/tcp/127.0.0.1/{port}; printf %s "$0" >&3; head -c 12 <&3"#);
    let output = std::process::Command::new("bash")
        .args(["-c", &script, &request])
        .uid(NOBODY)
        .current_dir("/")
        .output();
    Some(String::from_utf8(output.ok()?.stdout).unwrap().replace("HTTP/1.1 ", ""))
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn by_default_only_the_own_account_gets_in_without_the_token() {
    for address in ["127.0.0.1:0", "0.0.0.0:0"] {
        let mut server = Server::with(&["--listen", address]);
        let file = server.data_dir.path().join("token");
        let token = std::fs::read_to_string(&file).unwrap();
        assert!(server.log().contains(file.to_str().unwrap()) && !server.log().contains(token.trim()));
        server.restart();
        created(server.post_file("", distinct_file(0))).await;
        // A page of another site, whose name was pointed at loopback.
        assert_ne!(status(server.request(Method::GET, "/").header("host", "elsewhere.test")).await, 200);

        let list = |headers: &str| as_stranger(&server, "GET /api/v1/snapshots", headers);
        let Some(refused) = list("") else { return eprintln!("Only root can try another account.") };
        assert_eq!(refused, "401");
        assert_eq!(list(&format!("Authorization: Bearer {}\r\n", token.trim())).unwrap(), "200");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_server_is_open_only_on_purpose_and_then_warns() {
    let server = Server::with(&["--listen", "0.0.0.0:0", "--no-login"]);
    assert!(server.log().contains("Warning") && !server.data_dir.path().join("token").exists());
    assert_eq!(status(server.request(Method::GET, "/").header("host", "lab.test")).await, 200);
    assert!(as_stranger(&server, "GET /", "").is_none_or(|status| status == "200"));
}

#[cfg(unix)]
#[tokio::test]
async fn what_is_written_is_private_also_in_folders_that_were_there() {
    use std::fs::{Permissions, set_permissions};
    use std::os::unix::fs::PermissionsExt;
    let (data, storage) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let url = format!("file://{}", storage.path().display());
    let entries = |folder: &std::path::Path| walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap);
    let mut server = Server::in_folder(data, &["--storage-url", &url]);
    let open_names = |server: &Server| {
        let all = entries(server.data_dir.path()).skip(1).chain(entries(storage.path()));
        let open = all.filter(|entry| entry.metadata().unwrap().permissions().mode() & 0o077 != 0);
        open.map(|entry| entry.file_name().to_owned()).filter(|name| name != "test.log").collect::<Vec<_>>()
    };
    created(server.post_file("", distinct_file(0))).await;
    assert!(open_names(&server).is_empty(), "{:?}", open_names(&server));

    for entry in entries(server.data_dir.path()).chain(entries(storage.path())) {
        set_permissions(entry.path(), Permissions::from_mode(0o755)).unwrap();
    }
    server.restart();
    assert!(open_names(&server).is_empty(), "{:?}", open_names(&server));
    // It holds the test's log too, so it is not vramscope's to close.
    assert_eq!(server.data_dir.path().metadata().unwrap().permissions().mode() & 0o777, 0o755);
}

#[tokio::test]
async fn logging_out_ends_that_login_for_good_and_no_other() {
    let mut server = Server::with(&["--token", TOKEN]);
    let log_in = async || {
        let request = server.request(Method::POST, "/login").body(format!("token={TOKEN}"));
        cookie_of(&request.header("content-type", "application/x-www-form-urlencoded").send().await.unwrap())
    };
    let (ended, other) = (log_in().await, log_in().await);
    assert_eq!(status(server.request(Method::POST, "/logout").header("cookie", &ended)).await, 303);
    server.restart();
    assert_eq!(refusal(server.request(Method::GET, "/").header("cookie", &ended)).await, "401 unauthorized");
    let page = server.request(Method::GET, "/").header("cookie", &other).send().await.unwrap();
    assert!(page.status() == 200 && page.headers()["cache-control"] == "no-store");
}

#[test]
fn an_empty_token_and_a_bucket_without_keys_are_wrong_usage() {
    let folder = tempfile::tempdir().unwrap();
    let bucket = ["--storage-url", "s3://bucket", "--s3-endpoint", "http://127.0.0.1:1"];
    for (options, expected) in [(&["--token", ""][..], "cannot be empty"), (&bucket, "--s3-secret-key")] {
        let mut command = vramscope();
        let output = command
            .args(["--listen", "127.0.0.1:0", "--data-dir"])
            .arg(folder.path())
            .args(options)
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(expected));
    }
}
