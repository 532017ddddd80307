//! `vramscope report`

mod ranks;

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use bytesize::ByteSize;

use ranks::RunReader;

use super::input::AnalysisOptions;
use super::output::Format;
use super::{Failure, files};
use crate::analysis::Analysis;
use crate::import::ImportError;
use crate::render::{Budget, PeakSummary, RankReport, Rejected, Report, RunReport};

/// Print what fills the peak, and what is wrong
#[derive(clap::Args)]
pub struct Args {
    /// The snapshot, or - for standard input; several, a folder or an archive make a run
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The form of the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Exit with 3 if a GPU's peak is above this, such as 40GiB
    #[arg(long, value_name = "SIZE")]
    max_peak: Option<ByteSize>,
    /// The GPU's memory, against which a leak's remaining steps are counted
    #[arg(long, value_name = "SIZE")]
    capacity: Option<ByteSize>,
    #[command(flatten)]
    analysis: AnalysisOptions,
}

pub fn run(args: Args) -> Result<(), Failure> {
    if let [file] = &args.files[..]
        && !file.is_dir()
    {
        match args.analysis.read(file)? {
            Ok(analysis) => {
                let report = args.report(&analysis);
                return check_budget(report.budget, "", args.format.print(&report, Report::summary));
            }
            Err(ImportError::SeveralSnapshots(..)) if file.is_file() => {}
            Err(error) => return Err(Failure::about(file.display(), error)),
        }
    }
    report_run(&args)
}

/// Prints what it could read, and then fails if that was not everything.
fn report_run(args: &Args) -> Result<(), Failure> {
    let keep = |analysis: &Analysis| (PeakSummary::new(analysis), args.report(analysis));
    let reader = RunReader { limits: &args.analysis.limits(), rules: &args.analysis.rules()?, keep };
    let (mut ranks, mut rejected) = (Vec::new(), Vec::new());
    for (name, outcome) in reader.read(&files::list(&args.files)?) {
        match outcome {
            Ok((peak, report)) => {
                ranks.push(RankReport { report: Some(report), ..RankReport::new(name, None, peak) })
            }
            Err(error) => rejected.push(Rejected { name, message: error.to_string() }),
        }
    }
    let problems: Vec<_> = rejected.iter().map(|file| format!("{}: {}", file.name, file.message)).collect();
    if let Some(run) = RunReport::new(ranks, rejected) {
        let budgets = run.ranks.iter().filter_map(|rank| Some((rank.report.as_ref()?.budget?, &rank.name)));
        let fullest = budgets.max_by_key(|(budget, _)| budget.peak_bytes);
        let (budget, place) =
            fullest.map(|(budget, name)| (Some(budget), format!("{name}: "))).unwrap_or_default();
        check_budget(budget, &place, args.format.print(&run, RunReport::summary))?;
    }
    if problems.is_empty() { Ok(()) } else { Err(Failure::Failed(problems.join("\n"))) }
}

impl Args {
    fn report(&self, analysis: &Analysis) -> Report {
        let mut report = Report::new(analysis);
        if let Some(capacity) = self.capacity {
            report.set_capacity(capacity.as_u64());
        }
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
