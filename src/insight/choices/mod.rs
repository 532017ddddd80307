//! What users choose for both predictions and estimates, and how a bad choice is refused.

mod capacity;
mod field_error;
mod optimizer;

pub use capacity::{Capacity, CapacityChoice, GPUS, Gpu};
pub use field_error::FieldError;
pub use optimizer::Optimizer;
