//! `vramscope run`: becomes the job, with the recorder in every Python that the job starts.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::Command;
use std::{env, io};

use serde::Serialize;

use super::Failure;
use super::client::server;
use crate::recorder;
use crate::store::Secret;

/// Record an unedited PyTorch script, with the module, shape and type of its tensors
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,
    /// The job, such as `python train.py` or `torchrun --nproc-per-node 8 train.py`
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// The same as `Options` in the Python package.
#[derive(clap::Args, Serialize)]
struct Options {
    /// The file to write; each of several ranks puts its rank into the name
    #[arg(short, long, value_name = "FILE", default_value = "profile.pkl")]
    output: PathBuf,
    /// Leave out the first N optimizer steps
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip: u32,
    /// Record N optimizer steps, after which the job goes on at full speed
    #[arg(long, value_name = "N")]
    steps: Option<NonZero<u32>>,
    /// Upload the file and print its link; the token is taken from VRAMSCOPE_TOKEN
    #[arg(long, env = "VRAMSCOPE_SERVER", value_name = "URL", hide_env_values = true, value_parser = address)]
    server: Option<String>,
    /// What the server's library calls it
    #[arg(long)]
    title: Option<String>,
    /// Leave out the text of your own lines
    #[arg(long = "no-source", action = clap::ArgAction::SetFalse)]
    source: bool,
    /// Keep only the latest N events
    #[arg(long, value_name = "N", default_value = "1000000")]
    max_entries: NonZero<u32>,
    #[arg(skip = Secret::random().reveal().to_owned())]
    run_key: String,
    #[arg(skip = env::current_exe().ok())]
    binary: Option<PathBuf>,
}

/// A mistake in it must show now, and not when the job ends.
fn address(text: &str) -> Result<String, String> {
    server(text).map(|_| text.to_owned()).map_err(|error| error.to_string())
}

pub fn run(Args { mut options, command }: Args) -> Result<(), Failure> {
    let shown = options.output.display().to_string();
    // The job may change its folder.
    options.output = std::path::absolute(&options.output).map_err(|error| Failure::about(&shown, error))?;
    if options.output.is_dir() || !options.output.parent().is_some_and(|folder| folder.is_dir()) {
        return Err(Failure::about(shown, "give --output a file in a folder that exists."));
    }
    let startup = unpack()
        .map_err(|error| Failure::about("cannot unpack the recorder", error))?
        .join("vramscope/_startup");
    let earlier = env::var_os("PYTHONPATH").filter(|path| !path.is_empty());
    let path = env::join_paths(std::iter::once(startup).chain(earlier.iter().flat_map(env::split_paths)));
    let mut job = Command::new(&command[0]);
    job.args(&command[1..])
        .env("PYTHONPATH", path.map_err(|error| Failure::about("PYTHONPATH", error))?)
        .env(
            "VRAMSCOPE_RECORD",
            serde_json::to_string(&options).map_err(|error| Failure::about(shown, error))?,
        );
    Err(Failure::about(format!("cannot run {}", command[0].display()), become_job(job)))
}

/// A container's home folder may be missing or read-only.
fn unpack() -> io::Result<PathBuf> {
    let cached = dirs::cache_dir().and_then(|cache| recorder::unpack(&cache.join("vramscope")).ok());
    cached.map_or_else(|| recorder::unpack(&tempfile::tempdir()?.keep()), Ok)
}

/// With no process of ours left in between, signals, the terminal and the exit code are the job's own.
#[cfg(unix)]
fn become_job(mut job: Command) -> io::Error {
    std::os::unix::process::CommandExt::exec(&mut job)
}

#[cfg(not(unix))]
fn become_job(mut job: Command) -> io::Error {
    job.status().map_or_else(|error| error, |status| std::process::exit(status.code().unwrap_or(1)))
}
