//! `vramscope report`

mod reader;

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use bytesize::ByteSize;

use reader::Reader;

use super::failure::Failure;
use super::files;
use super::input::AnalysisOptions;
use super::output::Format;
use crate::import::{Contents, ImportError, is_bystander};
use crate::ranks::{RankReport, Rejected, RunReport};
use crate::report::{Budget, HeldBy, Report};
use crate::text::printable;

/// Print what fills the peak, and what is wrong
#[derive(clap::Args)]
pub struct Args {
    /// The snapshot, or - for standard input; several, a folder or an archive make a run
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The form of the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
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
    analysis: AnalysisOptions,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let files = files::list(&args.files)?;
    let reader = Reader {
        limits: args.analysis.limits(),
        rules: args.analysis.rules()?,
        bar: files::reading_bar(&files),
        memory: args.analysis.memory().clone(),
        capacity_bytes: args.capacity.map(|capacity| capacity.as_u64()),
        by: args.by,
        floor: Default::default(),
    };
    let contents = reader.contents(&files);
    reader.bar.finish_and_clear();
    let is_one_file = matches!(&files[..], [file] if args.files == [file.path.clone()]);
    let mut outcomes = Vec::new();
    for (file, contents) in files.iter().zip(contents) {
        match contents {
            Ok(Contents::One(report)) if is_one_file => return args.print_snapshot(report),
            Err(error) if is_one_file => return Err(Failure::about(file.path.display(), error)),
            Ok(Contents::One(report)) => outcomes.push((file.name.clone(), Ok(report))),
            Ok(Contents::Several(parts)) => outcomes.extend(parts),
            Err(error) => outcomes.push((file.name.clone(), Err(error))),
        }
    }
    let is_named = |name: &str| files.iter().any(|file| file.name == name && args.files.contains(&file.path));
    let problems = problems(&outcomes, is_named);
    args.print_run(outcomes)?;
    if problems.is_empty() { Ok(()) } else { Err(Failure::Failed(problems.join("\n"))) }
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

    fn print_snapshot(&self, report: Report) -> Result<(), Failure> {
        let report = self.judged(report);
        check_budget(report.budget, "", self.format.print(&report, Report::summary))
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
        let budgets = run.ranks.iter().filter_map(|rank| Some((rank.report.as_ref()?.budget?, &rank.name)));
        let fullest = budgets.max_by_key(|(budget, _)| budget.peak_bytes);
        let (budget, place) = fullest
            .map(|(budget, name)| (Some(budget), format!("{}: ", printable(name))))
            .unwrap_or_default();
        check_budget(budget, &place, self.format.print(&run, RunReport::summary))?;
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

fn check_budget(budget: Option<Budget>, place: &str, printed: io::Result<()>) -> Result<(), Failure> {
    match budget.filter(|budget| budget.is_exceeded) {
        // A reader such as `head` must not turn a failed check into a success.
        Some(budget) if printed.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::BrokenPipe) => {
            Err(Failure::OverBudget(format!("{place}{budget}")))
        }
        _ => Ok(printed?),
    }
}
