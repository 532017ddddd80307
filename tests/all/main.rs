//! The integration tests, as one program so that they are linked once.

#![allow(clippy::unwrap_used)]

mod harness;
mod uploads;
