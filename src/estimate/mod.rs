//! The memory of a training step from a formula, for those who have no snapshot yet.
//!
//! A `config` is read by its `family` into a `shape`, which is laid out as a `model` of `block`s of `layer`s.
//! The `form` joins that to the way it is run in a `plan`, from which the `formula` takes its terms.

mod activations;
mod assumptions;
mod block;
mod config;
mod family;
mod fit;
mod form;
mod formula;
mod layer;
mod model;
mod plan;
mod recipe;
mod report;
mod shape;
#[cfg(test)]
mod tests;
mod vision;

pub use fit::Verdict;
pub use form::EstimateForm;
pub use formula::During;
pub use recipe::Recipe;
pub use report::EstimateReport;
pub use shape::BlockKind;
