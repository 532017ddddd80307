//! `vramscope upload`

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use indicatif::ProgressBar;
use reqwest::{Body, Method, RequestBuilder, Response, StatusCode, header};

use super::Failure;
use super::client::{Client, Server, keep_delete_token, not_ours, server};
use super::files::{self, NamedFile};
use super::network::{block_on, job, maybe_empty_token, token};
use super::output::remark;
use crate::ranks::rank_in_name;
use crate::server::{Announcement, Created, DELETE_TOKEN_HEADER, RUN_HEADER, UploadQuery};
use crate::store::Secret;
use crate::text::printable;

const PARALLEL_UPLOADS: usize = 3;
const RESTARTS: &str = "TORCHELASTIC_RESTART_COUNT";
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
    #[arg(long, env = "VRAMSCOPE_TOKEN", hide_env_values = true, value_parser = maybe_empty_token)]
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
    /// Add it to the history of the job with this name
    #[arg(long, value_name = "NAME", value_parser = job)]
    job: Option<String>,
    /// The commit that was measured [default: the one that `vramscope run` noted in the file]
    #[arg(long, value_name = "ID")]
    commit: Option<String>,
    /// Keep it out of the library, so that only its link finds it
    #[arg(long)]
    unlisted: bool,
    /// Join the run with this key, which all machines of a job share: 16 or more random characters
    #[arg(long, env = "VRAMSCOPE_RUN_KEY", value_name = "KEY", hide_env_values = true, value_parser = token)]
    run_key: Option<Secret>,
}

pub fn run(mut args: Args) -> Result<(), Failure> {
    let has_own_key = args.run_key.is_some();
    let mut files = files::list(&args.files)?;
    if let ([file], true) = (&mut files[..], has_own_key) {
        name_with_rank(file);
    }
    let is_whole_run = files.len() > 1 && !has_own_key;
    if is_whole_run {
        args.run_key = Some(Secret::random());
    }
    block_on(async {
        let client = Client::new(args.server.clone(), args.token.clone())?;
        // With the user's own key, other machines have more to send.
        let ranks = torchrun_setting("WORLD_SIZE").filter(|_| has_own_key);
        let sender = Sender { args: &args, client, ranks, bar: files::progress_bar("Uploading", &files) };
        if files.len() > 1 {
            sender.announce(&files).await.map_err(|message| Failure::Failed(printable(&message)))?;
        }
        // A run's key is its delete token, and completes a run whose upload broke off, so it comes first.
        // One that the user chose stays out of the logs of every rank.
        if let Some(key) = args.run_key.as_ref().filter(|_| is_whole_run) {
            sender.bar.suspend(|| remark(&format!("Delete token: {}", key.reveal())));
        }
        let results: Vec<_> =
            stream::iter(&files).map(|file| sender.send(file)).buffered(PARALLEL_UPLOADS).collect().await;
        sender.bar.finish_and_clear();
        if let Some(created) = results.iter().flatten().next() {
            let finished = if is_whole_run { sender.finish(created).await } else { None };
            let created = finished.as_ref().unwrap_or(created);
            keep_delete_token(&created.id, &created.delete_token);
            writeln!(io::stdout(), "{}", printable(&created.peak_url))?;
            if created.is_run() {
                remark(&format!("All ranks: {}", created.url));
            }
            if let Some(url) = &created.job_url {
                remark(&format!("History: {url}"));
            }
            if args.run_key.is_none() {
                remark(&format!("Delete token: {}", created.delete_token));
            }
        }
        conclude(&files, &results)
    })
}

/// A lone file goes by its own name, unless its rank stands in its folder's, as in `rank3/dump.pkl`.
fn name_with_rank(file: &mut NamedFile) {
    let folder = file.path.parent().and_then(Path::file_name).unwrap_or_default().display().to_string();
    if rank_in_name(&file.name).is_none() && rank_in_name(&folder).is_some() {
        file.name = format!("{folder}/{}", file.name);
    }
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
    ranks: Option<u32>,
    bar: ProgressBar,
}

impl Sender<'_> {
    /// Waits its turn while the server is busy.
    async fn send(&self, file: &NamedFile) -> Result<Created, String> {
        let mut attempts = 1;
        loop {
            let request = self.request(file).map_err(|error| error.to_string())?;
            let response = self.client.send(request).await?;
            match (retry_after(&response), file.size_bytes) {
                (Some(pause), Some(size_bytes)) if attempts < BUSY_ATTEMPTS => {
                    if attempts == 1
                        && let Err(cause) = self.client.answer(response).await
                    {
                        self.bar.suspend(|| remark(&format!("{}: {cause} Waiting.", file.name)));
                    }
                    self.bar.inc_length(size_bytes);
                    tokio::time::sleep(pause).await;
                }
                _ => return self.created(response).await,
            }
            attempts += 1;
        }
    }

    /// So that the run says what it lacks if this command is killed halfway.
    async fn announce(&self, files: &[NamedFile]) -> Result<(), String> {
        let announcement = Announcement {
            files: files.iter().map(|file| file.name.clone()).collect(),
            run_name: files::run_name(&self.args.files),
            attempt: torchrun_setting(RESTARTS),
        };
        let request = self.with_key(self.client.request(Method::POST, "/api/v1/runs", None));
        match self.client.send(request.json(&announcement)).await? {
            // The uploads will tell whether the address is wrong.
            response if response.status() == StatusCode::NOT_FOUND => Ok(()),
            response => self.client.answer(response).await.map(drop),
        }
    }

    /// If this fails, the run's link is as good.
    async fn finish(&self, run: &Created) -> Option<Created> {
        let request = self.client.request(Method::POST, &format!("/api/v1/runs/{}/finish", run.id), None);
        let response = self.client.send(request.header(DELETE_TOKEN_HEADER, &run.delete_token)).await;
        self.created(response.ok()?).await.ok()
    }

    fn with_key(&self, request: RequestBuilder) -> RequestBuilder {
        self.args.run_key.iter().fold(request, |request, key| request.header(RUN_HEADER, key.reveal()))
    }

    fn request(&self, file: &NamedFile) -> io::Result<RequestBuilder> {
        let Args { title, tags, note, job, commit, unlisted, files, .. } = self.args;
        let query = UploadQuery {
            name: Some(file.name.clone()),
            run_name: files::run_name(files),
            attempt: torchrun_setting(RESTARTS),
            ranks: self.ranks,
            title: title.clone(),
            tags: tags.clone(),
            note: note.clone(),
            job: job.clone(),
            commit: commit.clone(),
            unlisted: unlisted.then_some(true),
            ..UploadQuery::default()
        };
        let query = serde_urlencoded::to_string(query).map_err(io::Error::other)?;
        let mut request = self.with_key(self.client.request(Method::POST, "/api/v1/snapshots", Some(&query)));
        if let Some(size_bytes) = file.size_bytes {
            request = request.header(header::CONTENT_LENGTH, size_bytes);
        }
        Ok(request.body(Body::wrap_stream(file.chunks(&self.bar)?)))
    }

    async fn created(&self, response: Response) -> Result<Created, String> {
        let status = response.status();
        if status == StatusCode::NOT_FOUND {
            return Err(not_ours(status));
        }
        serde_json::from_value(self.client.answer(response).await?).map_err(|_| not_ours(status))
    }
}

/// torchrun sets these for the job that this command is part of.
fn torchrun_setting(name: &str) -> Option<u32> {
    std::env::var(name).ok()?.parse().ok()
}

fn retry_after(response: &Response) -> Option<Duration> {
    let seconds = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds))
}
