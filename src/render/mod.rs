//! Turns an analysis into reports, pictures and exports.

mod budget;
pub mod chart;
mod comparison;
pub mod csv;
mod document;
pub mod export;
mod findings;
mod headline;
pub mod palette;
pub mod panels;
mod peak_summary;
pub mod picture;
pub mod prediction;
mod report;
mod run;
mod summary;
pub mod view;

pub use budget::Budget;
pub use comparison::{Change, Comparison, Difference};
pub use document::{Align, Document, Markup, Table, printable};
pub use findings::{FindingReport, Outlook};
pub use headline::headline;
pub use peak_summary::PeakSummary;
pub use report::{DeviceReport, LineReport, Report};
pub use run::{RankReport, Rejected, RunReport};
