//! Classifies, charts and explains PyTorch memory snapshots.
//!
//! ```
//! use vramscope::{Analysis, Limits, Report, Rules};
//!
//! let file = std::fs::File::open("fixtures/labelled/resnet18.python-whole.pickle.gz")?;
//! let report = Report::new(&Analysis::read(file, &Limits::default(), &Rules::default())?);
//! let gpu = &report.devices[0];
//! assert!(gpu.peak_categories["activations"] > gpu.peak_categories["parameters"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod allocator;
mod analysis;
mod capacity;
mod cli;
mod column;
mod compare;
#[cfg(has_dry_run)]
mod dry;
mod estimate;
mod explore;
mod export;
mod findings;
mod history;
mod import;
mod interrupt;
mod memory;
mod model;
mod parallel;
#[cfg(test)]
mod pinned;
mod predict;
#[cfg(test)]
mod properties;
mod ranks;
mod recorder;
mod report;
mod server;
mod stacks;
mod store;
mod text;
mod timeline;
mod training;

pub use analysis::Analysis;
#[doc(hidden)]
pub use cli::main;
pub use import::{ImportError, Limits};
pub use model::{DryRun, ReadBack};
pub use predict::{Remedy, Scenario};
pub use report::{AccountPart, Budget, DeviceReport, FindingReport, LineReport, OomReport, Outlook, Report};
pub use training::{Rules, RulesError};
