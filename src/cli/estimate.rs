//! `vramscope estimate`

use std::path::PathBuf;
use std::{fs, io};

use super::failure::Failure;
use super::files::is_standard_stream;
use super::output::Format;
use crate::capacity::CapacityChoice;
use crate::estimate::{EstimateForm, EstimateReport};
use crate::text::FieldError;

/// Estimate a model's memory from a formula, without a snapshot
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    form: EstimateForm,
    /// A Hugging Face config.json to take the shape from, or - for standard input
    #[arg(long, value_name = "FILE", help_heading = "Shape")]
    config: Option<PathBuf>,
    /// The form of the answer
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    capacity: CapacityChoice,
}

pub fn run(mut args: Args) -> Result<(), Failure> {
    if let Some(path) = &args.config {
        let text =
            if is_standard_stream(path) { io::read_to_string(io::stdin()) } else { fs::read_to_string(path) };
        args.form.config = Some(text.map_err(|error| Failure::about(path.display(), error))?);
    }
    let plan = args.form.plan().map_err(|errors| refusal(&errors))?;
    let capacity = args.capacity.resolve().map_err(|error| refusal(&[error]))?;
    let report = EstimateReport::new(&plan, capacity);
    Ok(args.format.print(&report, EstimateReport::summary)?)
}

/// A bad config is bad input. Any other bad value is wrong usage.
fn refusal(errors: &[FieldError]) -> Failure {
    let message = errors.iter().map(FieldError::for_flag).collect::<Vec<_>>().join("\n");
    if errors.iter().all(|error| error.field == "config") {
        Failure::Failed(message)
    } else {
        Failure::Usage(message)
    }
}
