//! Starts the real binary as a server, on a free port and with a data folder of its own.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};

use reqwest::redirect::Policy;
use reqwest::{Client, Method, RequestBuilder, Response};
use serde_json::Value;
use tempfile::TempDir;

/// The smallest labelled snapshot.
pub const SMALL: &str = "linear-loop.python-whole";
const LOG: &str = "test.log";

/// Without the developer's own settings, which may name a real database.
pub fn vramscope() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_vramscope"));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("VRAMSCOPE_"))
    {
        command.env_remove(name);
    }
    command.env("NO_PROXY", "*").env("XDG_STATE_HOME", env!("CARGO_TARGET_TMPDIR"));
    // Slim containers have no certificates, and plain http needs none.
    command.env("SSL_CERT_FILE", "/dev/null").env("SSL_CERT_DIR", "/dev/null");
    command
}

/// A labelled snapshot, such as `resnet18.python-whole`.
pub fn fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/labelled/{name}.pickle.gz"))
}

pub fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(fixture_path(name)).unwrap()
}

pub struct Server {
    pub url: String,
    pub data_dir: TempDir,
    process: Child,
    options: Vec<String>,
    client: Client,
}

impl Server {
    pub fn start() -> Self {
        Self::with(&[])
    }

    pub fn with(options: &[&str]) -> Self {
        Self::in_folder(TempDir::new().unwrap(), options)
    }

    pub fn in_folder(data_dir: TempDir, options: &[&str]) -> Self {
        install_tls();
        let client = Client::builder().no_proxy().redirect(Policy::none()).build().unwrap();
        let options: Vec<String> = options.iter().map(|&option| option.to_owned()).collect();
        let (process, url) = spawn(data_dir.path(), &options);
        Self { url, data_dir, process, options, client }
    }

    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    /// Asks the server to stop, as a service manager does.
    pub fn terminate(&self) {
        let kill = format!("kill -TERM {}", self.process.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub fn wait(&mut self) -> ExitStatus {
        self.process.wait().unwrap()
    }

    /// All that it wrote to standard error since its last start.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.data_dir.path().join(LOG)).unwrap()
    }

    /// Kills the server and starts it on the same data. Its `url` changes.
    pub fn restart(&mut self) {
        self.kill();
        (self.process, self.url) = spawn(self.data_dir.path(), &self.options);
    }

    /// Runs the program on the same data and options, until it exits by itself.
    pub fn run_once(&self, option: &str) -> Output {
        vramscope()
            .arg("--data-dir")
            .arg(self.data_dir.path())
            .args(&self.options)
            .arg(option)
            .output()
            .unwrap()
    }

    pub async fn metric(&self, name: &str) -> u64 {
        let metrics = self.text("/metrics").await;
        metrics
            .lines()
            .find_map(|line| line.strip_prefix(&format!("vramscope_{name} ")))
            .unwrap()
            .parse()
            .unwrap()
    }

    pub fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{route}", self.url))
    }

    pub async fn get(&self, route: &str) -> Response {
        self.request(Method::GET, route).send().await.unwrap()
    }

    /// The body of a route that must succeed.
    pub async fn text(&self, route: &str) -> String {
        let response = self.get(route).await;
        let (status, text) = (response.status(), response.text().await.unwrap());
        assert_eq!(status, 200, "{route}: {text}");
        text
    }

    pub async fn json(&self, route: &str) -> Value {
        serde_json::from_str(&self.text(route).await).unwrap()
    }

    /// `query` is empty or starts with `?`.
    pub fn post_file(&self, query: &str, bytes: Vec<u8>) -> RequestBuilder {
        self.request(Method::POST, &format!("/api/v1/snapshots{query}")).body(bytes)
    }

    /// Uploads a labelled snapshot and returns its id.
    pub async fn upload(&self, name: &str) -> String {
        let created = created(self.post_file(&format!("?name={name}.pickle.gz"), fixture(name))).await;
        created["id"].as_str().unwrap().to_owned()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}

pub fn install_tls() {
    #[expect(deprecated, reason = "the provider that the product uses")]
    rustls::crypto::ring::default_provider().install_default().ok();
}

fn spawn(data_dir: &Path, options: &[String]) -> (Child, String) {
    let mut command = vramscope();
    command.args(["serve", "--data-dir"]).arg(data_dir).args(options).env("VRAMSCOPE_LISTEN", "127.0.0.1:0");
    command.stderr(std::fs::File::create(data_dir.join(LOG)).unwrap());
    let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    let url = line.split_whitespace().find(|word| word.starts_with("http://"));
    let url = url.unwrap_or_else(|| panic!("{}", std::fs::read_to_string(data_dir.join(LOG)).unwrap()));
    (process, url.replace("0.0.0.0", "127.0.0.1"))
}

/// The answer to a request that must give 201.
pub async fn created(request: RequestBuilder) -> Value {
    let response = request.send().await.unwrap();
    let (status, body): (_, Value) = (response.status(), response.json().await.unwrap());
    assert_eq!(status, 201, "{body}");
    body
}

/// The status and code of a request that must fail, such as `404 not_found`.
pub async fn refusal(request: RequestBuilder) -> String {
    let response = request.send().await.unwrap();
    let (status, body): (_, Value) = (response.status(), response.json().await.unwrap());
    assert!(body["error"]["message"].as_str().is_some_and(|message| !message.is_empty()), "{status} {body}");
    format!("{} {}", status.as_u16(), body["error"]["code"].as_str().unwrap())
}
