//! The integration tests, as one program so that they are linked once.

#![allow(clippy::unwrap_used)]

mod accuracy;
mod architecture;
#[cfg(has_dry_run)]
mod dry;
mod estimate;
mod exports;
mod formats;
mod growth;
mod harness;
mod limits;
mod predict;
mod profiler;
mod public;
mod recorder;
mod refusals;
mod report;
mod samples;
mod server;
