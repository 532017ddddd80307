//! The memory of a training step from a formula, for those who have no snapshot yet.

mod form;
mod formula;
mod shape;
#[cfg(test)]
mod tests;

pub use form::EstimateForm;
pub use formula::{Activations, During, Estimate, Plan, Term, peak};

/// The largest first.
const SUFFIXES: [(&str, f64); 4] = [("T", 1e12), ("B", 1e9), ("M", 1e6), ("K", 1e3)];

/// `1.54B`, to three significant digits.
pub fn short_count(count: f64) -> String {
    let (suffix, unit) = SUFFIXES.into_iter().find(|&(_, unit)| count >= unit).unwrap_or(("", 1.0));
    let value = count / unit;
    let precision = 10_f64.powi(2 - value.max(1.0).log10().floor() as i32).max(1.0);
    format!("{}{suffix}", (value * precision).round() / precision)
}
