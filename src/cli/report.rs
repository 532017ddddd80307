//! `vramscope report`

use std::io::ErrorKind;
use std::path::PathBuf;

use bytesize::ByteSize;

use super::Failure;
use super::input::AnalysisOptions;
use super::output::Format;
use crate::render::Report;

/// Print what fills the peak, and what is wrong
#[derive(clap::Args)]
pub struct Args {
    /// The snapshot, or - for standard input
    file: PathBuf,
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
    let mut report = Report::new(&args.analysis.analyse(&args.file)?);
    if let Some(capacity) = args.capacity {
        report.set_capacity(capacity.as_u64());
    }
    if let Some(budget) = args.max_peak {
        report.set_budget(budget.as_u64());
    }
    let printed = args.format.print(&report, Report::summary);
    match report.budget.filter(|budget| budget.is_exceeded) {
        // A reader such as `head` must not turn a failed check into a success.
        Some(budget) if printed.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::BrokenPipe) => {
            Err(Failure::OverBudget(budget.to_string()))
        }
        _ => Ok(printed?),
    }
}
