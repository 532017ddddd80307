//! `vramscope upload`

use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use indicatif::ProgressBar;
use reqwest::redirect::Policy;
use reqwest::{Body, Client, RequestBuilder, Response, StatusCode, Url, header};

use super::Failure;
use super::files::{self, NamedFile};
use super::network::{block_on, token};
use super::output::remark;
use crate::server::{Created, PublicUrl, RUN_HEADER, UploadQuery};
use crate::store::Secret;
use crate::text::printable;

const PARALLEL_UPLOADS: usize = 3;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const BUSY_ATTEMPTS: u32 = 20;

/// Send snapshots to a server and print the link to the peak
#[derive(clap::Args)]
pub struct Args {
    /// Snapshots, folders or archives, or - for standard input; several make one run
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The server, such as http://lab-host:7878, or https://USER:PASSWORD@HOST behind a proxy with a login
    #[arg(long, env = "VRAMSCOPE_SERVER", value_name = "URL", hide_env_values = true, value_parser = server)]
    server: Server,
    /// The server's token, which is sent instead of a login in --server
    #[arg(long, env = "VRAMSCOPE_TOKEN", hide_env_values = true, value_parser = token)]
    token: Option<Secret>,
    /// What the library calls it, instead of the file's name
    #[arg(long)]
    title: Option<String>,
    /// Tags, separated by commas
    #[arg(long)]
    tags: Option<String>,
    /// A note to show on its page
    #[arg(long)]
    note: Option<String>,
    /// Keep it out of the library, so that only its link finds it
    #[arg(long)]
    unlisted: bool,
    /// Join the run with this key, which all machines of a job share: 16 or more random characters
    #[arg(long, env = "VRAMSCOPE_RUN_KEY", value_name = "KEY", hide_env_values = true, value_parser = token)]
    run_key: Option<Secret>,
}

#[derive(Clone)]
struct Server {
    /// Without a login, so it can be shown.
    address: PublicUrl,
    /// reqwest turns a login in it into a header.
    upload_url: Url,
}

fn server(text: &str) -> Result<Server, Box<dyn Error + Send + Sync>> {
    let address: PublicUrl = text.parse()?;
    let mut upload_url = Url::parse(text)?;
    upload_url.set_path(&format!("{}/api/v1/snapshots", address.prefix));
    Ok(Server { address, upload_url })
}

pub fn run(mut args: Args) -> Result<(), Failure> {
    let has_own_key = args.run_key.is_some();
    let files = files::list(&args.files)?;
    if files.len() > 1 {
        args.run_key.get_or_insert_with(Secret::random);
    }
    block_on(async {
        // A redirect would lose the body, or carry the token elsewhere.
        let client = Client::builder().connect_timeout(CONNECT_TIMEOUT).redirect(Policy::none()).build();
        let client = client.map_err(|error| Failure::Failed(root_cause(&error)))?;
        let sender = Sender { args: &args, client, bar: files::progress_bar("Uploading", &files) };
        let results: Vec<_> =
            stream::iter(&files).map(|file| sender.send(file)).buffered(PARALLEL_UPLOADS).collect().await;
        sender.bar.finish_and_clear();
        if let Some(created) = results.iter().flatten().next() {
            announce(created, has_own_key)?;
        }
        conclude(&files, &results)
    })
}

/// A run's key is its delete token. One that the user chose stays out of the logs of every rank.
fn announce(created: &Created, has_own_key: bool) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(&created.peak_url))?;
    if created.is_run() {
        remark(&format!("All ranks: {}", created.url));
    }
    if !has_own_key {
        remark(&format!("Delete token: {}", created.delete_token));
    }
    Ok(())
}

/// Fails if anything did not arrive.
fn conclude(files: &[NamedFile], results: &[Result<Created, String>]) -> Result<(), Failure> {
    let mut problems = Vec::new();
    for (file, result) in files.iter().zip(results) {
        match result {
            Ok(created) => problems
                .extend(created.rejected.iter().map(|file| format!("{}: {}", file.name, file.message))),
            Err(message) => problems.push(format!("{}: {message}", file.path.display())),
        }
    }
    let problems: Vec<_> = problems.iter().map(|problem| printable(problem)).collect();
    if problems.is_empty() { Ok(()) } else { Err(Failure::Failed(problems.join("\n"))) }
}

struct Sender<'a> {
    args: &'a Args,
    client: Client,
    bar: ProgressBar,
}

impl Sender<'_> {
    /// Waits its turn while the server is busy.
    async fn send(&self, file: &NamedFile) -> Result<Created, String> {
        let mut attempts = 1;
        loop {
            let request = self.request(file).map_err(|error| error.to_string())?;
            let response = request.send().await.map_err(|error| {
                format!("cannot reach {}: {}", self.args.server.address, root_cause(&error.without_url()))
            })?;
            match (retry_after(&response), file.size_bytes) {
                (Some(pause), Some(size_bytes)) if attempts < BUSY_ATTEMPTS => {
                    self.bar.inc_length(size_bytes);
                    tokio::time::sleep(pause).await;
                }
                _ => return self.created(response).await,
            }
            attempts += 1;
        }
    }

    fn request(&self, file: &NamedFile) -> io::Result<RequestBuilder> {
        let Args { server, token, title, tags, note, unlisted, run_key, files } = self.args;
        let query = UploadQuery {
            name: Some(file.name.clone()),
            run_name: files::run_name(files),
            title: title.clone(),
            tags: tags.clone(),
            note: note.clone(),
            unlisted: unlisted.then_some(true),
            progress: None,
        };
        let mut url = server.upload_url.clone();
        // A request has one `Authorization` header, and the token takes it.
        if token.is_some() {
            url.set_username("").and(url.set_password(None)).ok();
        }
        url.set_query(Some(&serde_urlencoded::to_string(query).map_err(io::Error::other)?));
        let mut request = self.client.post(url);
        if let Some(token) = token {
            request = request.bearer_auth(token.reveal());
        }
        if let Some(key) = run_key {
            request = request.header(RUN_HEADER, key.reveal());
        }
        if let Some(size_bytes) = file.size_bytes {
            request = request.header(header::CONTENT_LENGTH, size_bytes);
        }
        Ok(request.body(Body::wrap_stream(file.chunks(&self.bar)?)))
    }

    async fn created(&self, response: Response) -> Result<Created, String> {
        let status = response.status();
        let body: serde_json::Value = response.json().await.unwrap_or_default();
        let not_ours =
            format!("the answer ({status}) is not vramscope's. Check --server and any proxy before it.");
        let problem = match (status, body["error"]["message"].as_str()) {
            (StatusCode::UNAUTHORIZED, None) => {
                "a proxy before the server asks for a login: give --server https://USER:PASSWORD@HOST."
            }
            (StatusCode::UNAUTHORIZED, _) if self.args.token.is_some() => {
                "the server refused this token. Check --token or VRAMSCOPE_TOKEN."
            }
            (StatusCode::UNAUTHORIZED, _) => "the server needs its token: set --token or VRAMSCOPE_TOKEN.",
            (StatusCode::PAYLOAD_TOO_LARGE, None) => {
                "a proxy before the server refused the size. Raise its limit (client_max_body_size in nginx)."
            }
            (StatusCode::NOT_FOUND, _) => &not_ours,
            (_, Some(message)) => message,
            (_, None) => return serde_json::from_value(body).map_err(|_| not_ours),
        };
        Err(problem.to_owned())
    }
}

fn retry_after(response: &Response) -> Option<Duration> {
    let seconds = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds))
}

/// reqwest's own message is only "error sending request".
fn root_cause(error: &dyn Error) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
