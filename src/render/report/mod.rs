//! The answers, each defined once for the command line, the API and the pages: a type that is its JSON,
//! and a `summary` of it for people.

mod budget;
mod comparison;
mod estimate;
mod finding;
mod headline;
mod line;
mod peak_summary;
mod prediction;
mod snapshot;
mod text;

pub use budget::Budget;
pub use comparison::{Change, Comparison, Difference};
pub use estimate::EstimateReport;
pub use finding::{FindingReport, Outlook};
pub use headline::headline;
pub use line::LineReport;
pub use peak_summary::PeakSummary;
pub use prediction::PredictionReport;
pub use snapshot::{DeviceReport, Report};
