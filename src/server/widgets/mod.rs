//! Pieces that several pages show.

pub mod bar;
pub mod differences;
pub mod findings;
