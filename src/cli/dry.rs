//! `vramscope run --dry`: runs the job without a GPU, and says whether it fits.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use super::Failure;
use super::output::remark;
use super::run::{Args, DEFAULT_OUTPUT, DryOptions, job_of, unpack};
use crate::analysis::Analysis;
use crate::capacity::{Capacity, CapacityChoice, Chip};
use crate::dry::{self, Ending, Outcome, Scratch};
use crate::import::Limits;
use crate::predict::{PredictionReport, Scenario};
use crate::text::{FieldError, Markup, listed};
use crate::training::Rules;

const DEFAULT_GPU: &str = "h100";
/// Enough to show a leak.
const DEFAULT_STEPS: u32 = 5;
const DEFAULT_MINUTES: u32 = 30;
/// The recorder writes its reason here when it cannot go on.
const REFUSAL_FILE: &str = "refusal";

/// The job of a dry run
#[derive(clap::Args)]
pub struct Confined {
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn confined(Confined { command }: Confined) -> Result<(), Failure> {
    let mut job = Command::new(&command[0]);
    job.args(&command[1..]);
    Err(Failure::about(format!("cannot run {}", command[0].display()), dry::become_confined(job)))
}

pub fn run(Args { mut options, dry, command }: Args) -> Result<(), Failure> {
    let (capacity, chip) = device(&dry).map_err(|error| Failure::Usage(error.for_flag()))?;
    let failed = |what: &'static str| move |error: io::Error| Failure::about(what, error);
    let scratch = Scratch::new().map_err(failed("cannot make a temporary folder"))?;
    let output = std::mem::replace(&mut options.output, scratch.path().join(DEFAULT_OUTPUT));
    let (server, title, job) = (options.server.take(), options.title.take(), options.job.take());
    options.steps = options.steps.or(DEFAULT_STEPS.try_into().ok());
    options.dry_ranks = Some(dry.ranks.unwrap_or(0));

    let (package, binary) =
        (unpack(&dry::LIBRARIES)?, env::current_exe().map_err(failed("cannot find vramscope"))?);
    let confined = [binary.clone().into(), "confined".into(), "--".into()]
        .into_iter()
        .chain(command)
        .collect::<Vec<_>>();
    let minutes = dry.time_limit.unwrap_or(DEFAULT_MINUTES);
    let limit = Duration::from_mins(minutes.into());
    let Outcome { ending, refused } = scratch
        .run(job_of(&confined, &package, &options)?, &package, capacity, chip, limit)
        .map_err(failed("cannot follow the job"))?;
    if !refused.is_empty() {
        remark(&format!(
            "vramscope: a dry run reaches no server, so the job could not use {}.",
            listed(&refused)
        ));
    }
    let (file, analysis) = result(&scratch, ending, minutes)?;

    let output = free_name(output);
    fs::copy(file, &output).map_err(|error| Failure::about(output.display(), error))?;
    remark(&format!("vramscope: wrote {}", output.display()));
    let prediction =
        PredictionReport::new(analysis.default_device(), &Scenario::default(), Some(capacity), None);
    let (fits, summary) = prediction.verdict_of_dry_run(analysis.default_device(), Markup::Text);
    write!(io::stdout(), "\n{summary}")?;
    if let Some(server) = server {
        let mut upload = Command::new(binary);
        upload
            .env("VRAMSCOPE_SERVER", server)
            .arg("upload")
            .args(title.map(|title| format!("--title={title}")))
            .args(job.map(|job| format!("--job={job}")));
        upload.arg(&output).status().map_err(failed("cannot upload"))?;
    }
    if fits { Ok(()) } else { Err(Failure::OverBudget("the job does not fit.".to_owned())) }
}

fn device(DryOptions { capacity: choice, .. }: &DryOptions) -> Result<(Capacity, Chip), FieldError> {
    let named = CapacityChoice { gpu: choice.gpu.clone().or(Some(DEFAULT_GPU.to_owned())), ..choice.clone() };
    let refusal =
        || FieldError::new("gpu", "A dry run stands in for an NVIDIA GPU. Give one of those, or a capacity.");
    Ok((named.resolve()?.ok_or_else(refusal)?, named.chip()?.ok_or_else(refusal)?))
}

/// The recording with the highest peak, unless the job ended in a way that leaves its peak unknown.
fn result(scratch: &Scratch, ending: Ending, minutes: u32) -> Result<(PathBuf, Analysis), Failure> {
    if let Ok(reason) = fs::read_to_string(scratch.path().join(REFUSAL_FILE)) {
        return Err(Failure::Failed(reason));
    }
    let files = fs::read_dir(scratch.path())?.flatten().map(|entry| entry.path());
    let recording = |file: PathBuf| read(&file).map(|analysis| (file, analysis));
    let recordings: Result<Vec<_>, _> =
        files.filter(|file| file.extension() == Some("pkl".as_ref())).map(recording).collect();
    let recordings = recordings?.into_iter();
    let has_run_out = |analysis: &Analysis| analysis.default_device().training.fatal_oom().is_some();
    let analysis = recordings.max_by_key(|(_, analysis)| analysis.default_device().fullness());
    let ran_out = analysis.as_ref().is_some_and(|(_, analysis)| has_run_out(analysis));
    let reason = match (ending, analysis) {
        (Ending::Exited(code), Some(analysis)) if code == 0 || ran_out => return Ok(analysis),
        (Ending::Exited(0), None) => "The job put nothing on a GPU through PyTorch.".to_owned(),
        (Ending::Exited(code), _) => format!("The job ended with code {code} before its steps were done."),
        (Ending::Killed(signal), _) => {
            format!(
                "The job was ended by signal {signal}. It may have called a library that needs a real GPU."
            )
        }
        (Ending::Unsupported, _) => {
            "The job used a real-time signal, as `setgid` beside a thread does, and those are not supported."
                .to_owned()
        }
        (Ending::TimedOut, _) => format!("The job had not done its steps within --time-limit {minutes}."),
        (Ending::Interrupted, _) => "The job was interrupted.".to_owned(),
    };
    Err(Failure::Failed(format!("the dry run has no answer. {reason}")))
}

fn read(file: &Path) -> Result<Analysis, Failure> {
    Analysis::read(fs::File::open(file)?, &Limits::default(), &Rules::default())
        .map_err(|error| Failure::about("cannot read what the job recorded", error))
}

/// A real recording under the default name is the user's file, and stays.
fn free_name(output: PathBuf) -> PathBuf {
    let is_users =
        || output.exists() && !read(&output).is_ok_and(|analysis| analysis.snapshot.dry_run.is_some());
    if output.ends_with(DEFAULT_OUTPUT) && is_users() { output.with_extension("dry.pkl") } else { output }
}
