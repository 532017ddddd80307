//! `vramscope diff`

use std::path::{Path, PathBuf};

use super::failure::Failure;
use super::files::NamedFile;
use super::input::{AnalysisOptions, DeviceChoice};
use super::output::Format;
use crate::compare::{Basis, Comparison};

/// Print what changed from the first snapshot to each of the others
#[derive(clap::Args)]
pub struct Args {
    /// The baseline, then the snapshots to hold against it; one may be - for standard input
    #[arg(value_name = "FILE", required = true, num_args = 2..=Comparison::MOST_RUNS)]
    files: Vec<PathBuf>,
    /// The form of the comparison
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Where the differences by category, module, line and layer are taken
    #[arg(long, value_enum, default_value_t)]
    at: Basis,
    #[command(flatten)]
    device: DeviceChoice,
    #[command(flatten)]
    analysis: AnalysisOptions,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let analyse = |path: &PathBuf| args.analysis.analyse(&NamedFile::new(path)?);
    let analyses: Vec<_> = args.files.iter().map(analyse).collect::<Result<_, _>>()?;
    let mut runs = Vec::new();
    for (file, analysis) in args.files.iter().zip(&analyses) {
        let view = args.device.pick(analysis).map_err(|error| Failure::about(file.display(), error))?;
        runs.push((name(file, &args.files), view));
    }
    Ok(args.format.print(&Comparison::new(&runs, args.at), Comparison::summary)?)
}

/// The file's name or, where another file has the same, its whole path.
pub fn name(file: &Path, files: &[PathBuf]) -> String {
    let is_shared = files.iter().filter(|other| other.file_name() == file.file_name()).count() > 1;
    file.file_name().filter(|_| !is_shared).unwrap_or(file.as_os_str()).display().to_string()
}
