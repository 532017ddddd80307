//! `vramscope report`

use std::path::PathBuf;

use super::Failure;
use super::input::AnalysisOptions;
use super::output::Format;
use crate::render::Report;

/// Print what fills the peak
#[derive(clap::Args)]
pub struct Args {
    /// The snapshot, or - for standard input
    file: PathBuf,
    /// The form of the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    analysis: AnalysisOptions,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let report = Report::new(&args.analysis.analyse(&args.file)?);
    Ok(args.format.print(&report, Report::summary)?)
}
