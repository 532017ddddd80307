//! Classifies, charts and explains PyTorch memory snapshots.

mod model;
