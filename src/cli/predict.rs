//! `vramscope predict`

use std::path::PathBuf;

use super::failure::Failure;
use super::files::NamedFile;
use super::input::{AnalysisOptions, DeviceChoice};
use super::output::Format;
use crate::capacity::CapacityChoice;
use crate::memory::Work;
use crate::predict::{PredictionReport, Scenario};
use crate::text::FieldError;

/// Predict the peak after a change, and what fits on a GPU
#[derive(clap::Args)]
pub struct Args {
    /// The snapshot, or - for standard input
    file: PathBuf,
    /// The form of the answer
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    device: DeviceChoice,
    #[command(flatten)]
    scenario: Scenario,
    #[command(flatten)]
    capacity: CapacityChoice,
    /// The recording's batch size, to print the largest batch as a size [default: as the recorder noted it]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    recorded_batch: Option<u32>,
    #[command(flatten)]
    analysis: AnalysisOptions,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let usage = |error: FieldError| Failure::Usage(error.for_flag());
    args.scenario.check().map_err(usage)?;
    let capacity = args.capacity.resolve().map_err(usage)?;
    let analysis = args.analysis.analyse(&NamedFile::new(&args.file)?)?;
    analysis.need(Work::Prediction).check().map_err(|error| Failure::about(args.file.display(), error))?;
    let report =
        PredictionReport::new(args.device.pick(&analysis)?, &args.scenario, capacity, args.recorded_batch);
    Ok(args.format.print(&report, PredictionReport::summary)?)
}
