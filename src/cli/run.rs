//! `vramscope run`: becomes the job, with the recorder in every Python that the job starts.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use serde::Serialize;

use super::Failure;
use super::client::server;
use super::network::job;
use crate::capacity::CapacityChoice;
use crate::recorder;
use crate::store::Secret;

pub const DEFAULT_OUTPUT: &str = "profile.pkl";

/// Record an unedited PyTorch script, with the module, shape and type of its tensors
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub options: Options,
    #[command(flatten)]
    pub dry: DryOptions,
    /// The job, such as `python train.py` or `torchrun --nproc-per-node 8 train.py`
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Dry run")]
pub struct DryOptions {
    /// Use no GPU, change no file, and say whether the job fits [default: on an h100, in 5 steps]
    #[arg(long)]
    dry: bool,
    /// Run rank 0 of a job of N ranks
    #[arg(long, value_name = "N", requires = "dry", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub ranks: Option<u32>,
    /// Give up after this many minutes [default: 30]
    #[arg(long, value_name = "MINUTES", requires = "dry", value_parser = clap::value_parser!(u32).range(1..))]
    pub time_limit: Option<u32>,
    #[command(flatten)]
    pub capacity: CapacityChoice,
}

/// The same as `Options` in the Python package.
#[derive(clap::Args, Serialize)]
pub struct Options {
    /// The file to write; each of several ranks puts its rank into the name
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_OUTPUT)]
    pub output: PathBuf,
    /// Leave out the first N optimizer steps
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip: u32,
    /// Record N optimizer steps, after which the job goes on at full speed
    #[arg(long, value_name = "N")]
    pub steps: Option<NonZero<u32>>,
    /// Upload the file and print its link; the token is taken from VRAMSCOPE_TOKEN
    #[arg(long, env = "VRAMSCOPE_SERVER", value_name = "URL", hide_env_values = true, value_parser = address)]
    pub server: Option<String>,
    /// What the server's library calls it
    #[arg(long)]
    pub title: Option<String>,
    /// Add the upload to the history of the job with this name
    #[arg(long, value_name = "NAME", requires = "server", value_parser = job)]
    pub job: Option<String>,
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
    #[arg(skip)]
    pub dry_ranks: Option<u32>,
}

/// A mistake in it must show now, and not when the job ends.
fn address(text: &str) -> Result<String, String> {
    server(text).map(|_| text.to_owned()).map_err(|error| error.to_string())
}

pub fn run(mut args: Args) -> Result<(), Failure> {
    let shown = args.options.output.display().to_string();
    // The job may change its folder.
    let output = std::path::absolute(&args.options.output).map_err(|error| Failure::about(&shown, error))?;
    if output.is_dir() || !output.parent().is_some_and(|folder| folder.is_dir()) {
        return Err(Failure::about(shown, "give --output a file in a folder that exists."));
    }
    args.options.output = output;
    let CapacityChoice { gpu, capacity, context } = &args.dry.capacity;
    if args.dry.dry {
        return run_dry(args);
    } else if gpu.is_some() || capacity.is_some() || context.is_some() {
        return Err(Failure::Usage(
            "--gpu, --capacity and --context describe the GPU of a dry run. Add --dry.".to_owned(),
        ));
    }
    let job = job_of(&args.command, &unpack(&[])?, &args.options)?;
    Err(Failure::about(format!("cannot run {}", args.command[0].display()), become_job(job)))
}

#[cfg(has_dry_run)]
use super::dry::run as run_dry;

#[cfg(not(has_dry_run))]
fn run_dry(_: Args) -> Result<(), Failure> {
    let needs = "a dry run needs Linux on x86-64 with glibc, and PyTorch's CUDA build. It needs no GPU, so a login node will do.";
    Err(Failure::Failed(needs.to_owned()))
}

/// The command, with the recorder of the unpacked `package` in each Python that it starts.
pub fn job_of(command: &[OsString], package: &Path, options: &Options) -> Result<Command, Failure> {
    let earlier = env::var_os("PYTHONPATH").filter(|path| !path.is_empty());
    let folders =
        std::iter::once(package.join("vramscope/_startup")).chain(earlier.iter().flat_map(env::split_paths));
    let options =
        serde_json::to_string(options).map_err(|error| Failure::about(options.output.display(), error))?;
    let mut job = Command::new(&command[0]);
    job.args(&command[1..])
        .env("PYTHONPATH", env::join_paths(folders).map_err(|error| Failure::about("PYTHONPATH", error))?)
        .env("VRAMSCOPE_RECORD", options);
    Ok(job)
}

/// A container's home folder may be missing or read-only.
pub fn unpack(others: &[(&'static str, &'static [u8])]) -> Result<PathBuf, Failure> {
    let cached = dirs::cache_dir().and_then(|cache| recorder::unpack(&cache.join("vramscope"), others).ok());
    let unpacked = cached.map_or_else(|| recorder::unpack(&tempfile::tempdir()?.keep(), others), Ok);
    unpacked.map_err(|error| Failure::about("cannot unpack the recorder", error))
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
