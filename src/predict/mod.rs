//! What a program would need after a change.
//!
//! A `recording` is the tensor table as a `schedule` of births and deaths. The `changes` of a `scenario`
//! rewrite it by the mechanism that each has in PyTorch, which gives a `forecast`. Its peak is found anew,
//! since it can move to another phase. `docs/predictions.md` has the models and their errors.

mod changes;
mod completion;
mod curves;
mod fit;
mod forecast;
mod lever;
mod model;
mod plan;
mod prediction;
mod recording;
mod report;
mod reserved;
mod scenario;
mod schedule;
#[cfg(test)]
mod tests;
mod words;

pub use fit::{plan_after_oom, restore_plan};
pub use plan::Remedy;
pub use report::{AllocatorAnswer, FitAnswer, PeakAnswer, PredictionReport, RecordedAnswer};
pub use scenario::Scenario;
#[cfg(test)]
pub use {forecast::Forecast, prediction::Prediction};
