//! `vramscope report`

mod baseline;
mod download;
mod reader;

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::PoisonError;

use bytesize::ByteSize;

use baseline::BaselineOptions;
use reader::Reader;

use super::failure::Failure;
use super::files;
use super::input::AnalysisOptions;
use super::output::Format;
use crate::import::{Contents, ImportError, is_bystander};
use crate::memory::Admitted;
use crate::ranks::{RankReport, Rejected, RunReport};
use crate::report::{Budget, HeldBy, Report};
use crate::text::printable;

/// Print what fills the peak, and what is wrong
#[derive(clap::Args)]
pub struct Args {
    /// The snapshot, or - for standard input; several, a folder or an archive make a run
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The form of the report [default: text, or markdown with --baseline]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// What the table under the categories goes by
    #[arg(long, value_enum, default_value_t)]
    by: HeldBy,
    /// Exit with 3 if a GPU's peak is above this, such as 40GiB
    #[arg(long, value_name = "SIZE")]
    max_peak: Option<ByteSize>,
    /// The GPU's memory: it tells how long a leak lasts, and what others held at an OOM
    #[arg(long, value_name = "SIZE")]
    capacity: Option<ByteSize>,
    #[command(flatten)]
    against: BaselineOptions,
    #[command(flatten)]
    analysis: AnalysisOptions,
}

pub fn run(args: Args) -> Result<(), Failure> {
    if let Some(baseline) = &args.against.baseline {
        return baseline::check(&args, baseline);
    }
    let Reading { mut outcomes, is_one_snapshot, problems, .. } = args.read(&args.files, false)?;
    if is_one_snapshot && let Some((_, Ok(report))) = outcomes.pop() {
        return args.print_snapshot(report);
    }
    args.print_run(outcomes)?;
    if problems.is_empty() { Ok(()) } else { Err(Failure::Failed(problems.join("\n"))) }
}

/// What was made of the files that a command names.
struct Reading {
    outcomes: Vec<NamedReport>,
    /// Whether they are one file with one snapshot, and so no run.
    is_one_snapshot: bool,
    problems: Vec<String>,
    fullest: Option<Admitted>,
}

/// A file's name, and what was made of it.
type NamedReport = (String, Result<Report, ImportError>);

/// A line for each file whose failure fails the command. A log or a README that lies beside the
/// snapshots in a folder or an archive is none.
fn problems(outcomes: &[NamedReport], is_named: impl Fn(&str) -> bool) -> Vec<String> {
    let read: Vec<_> =
        outcomes.iter().filter(|(_, report)| report.is_ok()).map(|(name, _)| &**name).collect();
    let failed = outcomes.iter().filter_map(|(name, report)| Some((name, report.as_ref().err()?)));
    failed
        .filter(|(name, error)| read.is_empty() || is_named(name) || !is_bystander(name, error.code(), &read))
        .map(|(name, error)| printable(&format!("{name}: {error}")))
        .collect()
}

impl Args {
    pub fn names_one_file(&self) -> bool {
        matches!(&self.files[..], [path] if !path.is_dir())
    }

    fn read(&self, paths: &[PathBuf], keeps_fullest: bool) -> Result<Reading, Failure> {
        let files = files::list(paths)?;
        let reader = Reader {
            limits: self.analysis.limits(),
            rules: self.analysis.rules()?,
            bar: files::reading_bar(&files),
            memory: self.analysis.memory().clone(),
            capacity_bytes: self.capacity.map(|capacity| capacity.as_u64()),
            by: self.by,
            floor: Default::default(),
            keeps_fullest,
            fullest: Default::default(),
        };
        let contents = reader.contents(&files);
        reader.bar.finish_and_clear();
        let is_one_file = matches!(&files[..], [file] if paths == [file.path.clone()]);
        let is_one_snapshot = is_one_file && matches!(contents[..], [Ok(Contents::One(_))]);
        let mut outcomes = Vec::new();
        for (file, contents) in files.iter().zip(contents) {
            match contents {
                Err(error) if is_one_file => return Err(Failure::about(file.path.display(), error)),
                Ok(Contents::One(report)) => outcomes.push((file.name.clone(), Ok(report))),
                Ok(Contents::Several(parts)) => outcomes.extend(parts),
                Err(error) => outcomes.push((file.name.clone(), Err(error))),
            }
        }
        let is_named = |name: &str| files.iter().any(|file| file.name == name && paths.contains(&file.path));
        let fullest = reader.fullest.into_inner().unwrap_or_else(PoisonError::into_inner);
        Ok(Reading { problems: problems(&outcomes, is_named), outcomes, is_one_snapshot, fullest })
    }

    fn print_snapshot(&self, report: Report) -> Result<(), Failure> {
        let report = self.judged(report);
        check_budget(report.budget, "", self.format.unwrap_or_default().print(&report, Report::summary))
    }

    /// Prints nothing if no file could be read.
    fn print_run(&self, outcomes: Vec<NamedReport>) -> Result<(), Failure> {
        let (mut ranks, mut rejected) = (Vec::new(), Vec::new());
        for (name, outcome) in outcomes {
            match outcome {
                Ok(report) => ranks.push(RankReport::whole(name, self.judged(report))),
                Err(error) => rejected.push(Rejected::new(name, &error)),
            }
        }
        let Some(run) = RunReport::new(ranks, rejected, 0) else { return Ok(()) };
        let (budget, place) = highest_budget(&run)
            .map(|(budget, name)| (Some(budget), format!("{}: ", printable(name))))
            .unwrap_or_default();
        check_budget(budget, &place, self.format.unwrap_or_default().print(&run, RunReport::summary))?;
        match run.incomplete.filter(|_| self.max_peak.is_some()) {
            Some(gaps) => Err(Failure::Failed(format!(
                "--max-peak cannot be checked for every rank. {}",
                printable(&gaps)
            ))),
            None => Ok(()),
        }
    }

    /// Holds a report against `--max-peak`.
    fn judged(&self, mut report: Report) -> Report {
        if let Some(budget) = self.max_peak {
            report.set_budget(budget.as_u64());
        }
        report
    }
}

/// That of the fullest rank, with the rank's name.
fn highest_budget(run: &RunReport) -> Option<(Budget, &String)> {
    let budgets = run.ranks.iter().filter_map(|rank| Some((rank.report.as_ref()?.budget?, &rank.name)));
    budgets.max_by_key(|(budget, _)| budget.peak_bytes)
}

fn check_budget(budget: Option<Budget>, place: &str, printed: io::Result<()>) -> Result<(), Failure> {
    let exceeded = budget.filter(|budget| budget.is_exceeded);
    exit_with(exceeded.map(|budget| Failure::OverBudget(format!("{place}{budget}"))), printed)
}

fn exit_with(failed_check: Option<Failure>, printed: io::Result<()>) -> Result<(), Failure> {
    match failed_check {
        // A reader such as `head` must not turn a failed check into a success.
        Some(failure) if printed.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::BrokenPipe) => {
            Err(failure)
        }
        _ => Ok(printed?),
    }
}
