//! The allocator's settings at the time of the dump.

use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// `PYTORCH_CUDA_ALLOC_CONF`.
    pub config: String,
    pub max_split_bytes: Option<u64>,
    pub expandable_segments: bool,
    /// `roundup_power2_divisions`, keyed by a power of two in MiB. Those that are off are left out.
    pub divisions: BTreeMap<u64, u64>,
    /// Every setting of the file as text, known to us or not.
    pub listed: Vec<(String, String)>,
}
