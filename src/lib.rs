//! Classifies, charts and explains PyTorch memory snapshots.

mod import;
mod model;
