//! Reads the snapshot that a command names, under the options that every command shares.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::Failure;
use crate::analysis::{Analysis, DeviceView};
use crate::classify::Rules;
use crate::import::{ImportError, Limits};
use crate::model::{DeviceId, MIB};

/// Smaller files are read before a progress bar could be seen.
const PROGRESS_FROM_BYTES: u64 = 64 * MIB;

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Analysis")]
pub struct AnalysisOptions {
    /// A TOML file of your team's classification rules
    #[arg(long, env = "VRAMSCOPE_RULES", value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Refuse a file that is larger than this once it is decompressed
    #[arg(long, env = "VRAMSCOPE_MAX_UNPACKED_SIZE", value_name = "SIZE")]
    #[arg(default_value_t = ByteSize(Limits::default().max_unpacked_bytes))]
    max_unpacked_size: ByteSize,
    /// Refuse a file with more events than this, on all devices together
    #[arg(long, env = "VRAMSCOPE_MAX_EVENTS", value_name = "N", default_value_t = Limits::default().max_events)]
    max_events: u32,
    /// Refuse a file whose lists, dicts or archives lie deeper inside each other than this
    #[arg(long, env = "VRAMSCOPE_MAX_NESTING", value_name = "N", default_value_t = Limits::default().max_nesting)]
    #[arg(value_parser = clap::value_parser!(u32).range(..=i64::from(Limits::NESTING_CEILING)))]
    max_nesting: u32,
    /// Refuse a file that multiplies itself through shared references, or holds other data, beyond this many values
    #[arg(long, env = "VRAMSCOPE_MAX_EXTRA_VALUES", value_name = "N")]
    #[arg(default_value_t = Limits::default().max_extra_values)]
    max_extra_values: u64,
}

impl AnalysisOptions {
    pub fn rules(&self) -> Result<Rules, Failure> {
        Ok(self.rules.as_deref().map(Rules::load).transpose()?.unwrap_or_default())
    }

    pub fn limits(&self) -> Limits {
        Limits {
            max_unpacked_bytes: self.max_unpacked_size.as_u64(),
            max_events: self.max_events,
            max_nesting: self.max_nesting,
            max_extra_values: self.max_extra_values,
        }
    }

    /// `-` is standard input.
    pub fn analyse(&self, path: &Path) -> Result<Analysis, Failure> {
        self.read(path)?.map_err(|error| Failure::about(path.display(), error))
    }

    /// The inner error is about the file's content.
    pub fn read(&self, path: &Path) -> Result<Result<Analysis, ImportError>, Failure> {
        let rules = self.rules()?;
        let input = open(path).map_err(|error| Failure::about(path.display(), error))?;
        Ok(Analysis::read(input, &self.limits(), &rules))
    }
}

fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin().lock()));
    }
    let file = File::open(path)?;
    let bytes = file.metadata()?.len();
    if bytes < PROGRESS_FROM_BYTES {
        return Ok(Box::new(file));
    }
    let style = ProgressStyle::with_template("Reading {wide_bar} {bytes} of {total_bytes}")
        .map_err(io::Error::other)?;
    Ok(Box::new(
        ProgressBar::new(bytes).with_style(style).with_finish(ProgressFinish::AndClear).wrap_read(file),
    ))
}

#[derive(clap::Args, Clone, Copy, Debug)]
pub struct DeviceChoice {
    /// The GPU's index, or -1 for host memory [default: the one that ran out of memory, else the fullest]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    device: Option<i32>,
}

impl DeviceChoice {
    pub fn or(self, device: Option<i32>) -> Self {
        Self { device: self.device.or(device) }
    }

    pub fn pick(self, analysis: &Analysis) -> Result<DeviceView<'_>, Failure> {
        let Some(id) = self.device else { return Ok(analysis.default_device()) };
        analysis.device(DeviceId(id)).ok_or_else(|| {
            let known: Vec<_> = analysis.devices().map(|view| view.device.id.0.to_string()).collect();
            Failure::Failed(format!(
                "the snapshot has nothing on device {id}; choose from {}",
                known.join(", ")
            ))
        })
    }
}
