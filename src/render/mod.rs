//! Turns an analysis into reports, the data of the page's chart and panels, pictures and exports.

pub mod chart;
mod document;
pub mod export;
pub mod palette;
pub mod panels;
pub mod picture;
mod report;
pub mod ticks;
pub mod view;

pub use document::{Align, Document, Markup, Table, printable};
pub use report::{
    Budget, Change, Comparison, DeviceReport, Difference, EstimateReport, FindingReport, LineReport, Outlook,
    PeakSummary, PredictionReport, Report,
};
