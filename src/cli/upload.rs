//! `vramscope upload`

use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use indicatif::ProgressBar;
use reqwest::redirect::Policy;
use reqwest::{Body, Client, RequestBuilder, Response, StatusCode, header};

use super::files::{self, NamedFile};
use super::{Failure, serve};
use crate::render::printable;
use crate::server::{Created, PublicUrl, RUN_HEADER, UploadQuery};
use crate::store::Secret;

const PARALLEL_UPLOADS: usize = 3;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const BUSY_ATTEMPTS: u32 = 20;

/// Send snapshots to a server and print the link to the peak
#[derive(clap::Args)]
pub struct Args {
    /// Snapshots, folders or archives, or - for standard input; several make one run
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The server, such as http://lab-host:7878
    #[arg(long, env = "VRAMSCOPE_SERVER", value_name = "URL")]
    server: PublicUrl,
    /// The server's token
    #[arg(long, env = "VRAMSCOPE_TOKEN", hide_env_values = true, value_parser = serve::token)]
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
    #[arg(long, env = "VRAMSCOPE_RUN_KEY", value_name = "KEY", hide_env_values = true, value_parser = serve::token)]
    run_key: Option<Secret>,
}

pub fn run(mut args: Args) -> Result<(), Failure> {
    let files = files::list(&args.files)?;
    if files.len() > 1 {
        args.run_key.get_or_insert_with(Secret::random);
    }
    serve::block_on(async {
        // A redirect would lose the body, or carry the token elsewhere.
        let client = Client::builder().connect_timeout(CONNECT_TIMEOUT).redirect(Policy::none()).build();
        let client = client.map_err(|error| Failure::Failed(root_cause(&error)))?;
        let sender = Sender { args: &args, client, bar: files::progress_bar("Uploading", &files) };
        let results: Vec<_> =
            stream::iter(&files).map(|file| sender.send(file)).buffered(PARALLEL_UPLOADS).collect().await;
        sender.bar.finish_and_clear();
        conclude(&files, &results)
    })
}

/// Prints the link if anything arrived, and fails if anything did not.
fn conclude(files: &[NamedFile], results: &[Result<Created, String>]) -> Result<(), Failure> {
    if let Some(created) = results.iter().flatten().next() {
        writeln!(io::stdout(), "{}", printable(&created.peak_url))?;
        if created.is_run() {
            eprintln!("All ranks: {}", printable(&created.url));
        }
        eprintln!("Delete token: {}", printable(&created.delete_token));
    }
    let mut problems = Vec::new();
    for (file, result) in files.iter().zip(results) {
        match result {
            Ok(created) => problems
                .extend(created.rejected.iter().map(|file| format!("{}: {}", file.name, file.message))),
            Err(message) => problems.push(format!("{}: {message}", file.path.display())),
        }
    }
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
                format!("cannot reach {}: {}", self.args.server, root_cause(&error.without_url()))
            })?;
            match (retry_after(&response), file.size_bytes) {
                (Some(pause), Some(size_bytes)) if attempts < BUSY_ATTEMPTS => {
                    self.bar.inc_length(size_bytes);
                    tokio::time::sleep(pause).await;
                }
                _ => return created(response).await,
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
        let query = serde_urlencoded::to_string(query).map_err(io::Error::other)?;
        let mut request = self.client.post(format!("{server}/api/v1/snapshots?{query}"));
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
}

fn retry_after(response: &Response) -> Option<Duration> {
    let seconds = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds))
}

async fn created(response: Response) -> Result<Created, String> {
    let status = response.status();
    let body: serde_json::Value = response.json().await.unwrap_or_default();
    let not_ours =
        || format!("the answer ({status}) is not vramscope's. Check --server and any proxy before it.");
    match (status, body["error"]["message"].as_str()) {
        (StatusCode::UNAUTHORIZED, _) => {
            Err("the server needs its token: set --token or VRAMSCOPE_TOKEN.".to_owned())
        }
        (StatusCode::NOT_FOUND, _) => Err(not_ours()),
        (_, Some(message)) => Err(message.to_owned()),
        _ => serde_json::from_value(body).map_err(|_| not_ours()),
    }
}

/// reqwest's own message is only "error sending request".
fn root_cause(error: &dyn Error) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
