//! The memory of a training step from a formula, for those who have no snapshot yet.

mod form;
mod formula;
mod report;
mod shape;
#[cfg(test)]
mod tests;

pub use form::EstimateForm;
pub use formula::{During, Estimate};
pub use report::EstimateReport;
