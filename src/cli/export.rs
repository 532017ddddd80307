//! `vramscope export`

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use super::Failure;
use super::input::{AnalysisOptions, DeviceChoice};
use crate::render::csv;

/// Write one device's allocations or chart to a file
#[derive(clap::Args)]
pub struct Args {
    /// The snapshot, or - for standard input
    file: PathBuf,
    /// What to write
    #[arg(long, value_enum)]
    format: Format,
    #[command(flatten)]
    device: DeviceChoice,
    /// Where to write it [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    #[command(flatten)]
    analysis: AnalysisOptions,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Format {
    /// A row per allocation
    Csv,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let analysis = args.analysis.analyse(&args.file)?;
    let view = args.device.pick(&analysis)?;
    let mut out = BufWriter::<Box<dyn Write>>::new(match &args.output {
        Some(path) => Box::new(File::create(path).map_err(|error| Failure::about(path.display(), error))?),
        None => Box::new(io::stdout().lock()),
    });
    match args.format {
        Format::Csv => csv::write(view, &mut out)?,
    }
    Ok(out.flush()?)
}
