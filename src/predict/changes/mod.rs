//! A file for each change. It rewrites the run, and returns what it assumed or why it could not.

pub mod autocast;
pub mod batch;
pub mod checkpoint;
mod effect;
mod flow;
pub mod inference;
pub mod optimizers;
pub mod sharding;

pub use effect::{ChangeReport, Effect, Status};
