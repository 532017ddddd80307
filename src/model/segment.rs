//! The allocator's state at the time of the dump.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{DetailsId, StackId};

/// A private pool of a CUDA graph or `MemPool`; the default is the ordinary pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PoolId(pub u64, pub u64);

impl PoolId {
    pub fn is_private(self) -> bool {
        self != Self::default()
    }
}

/// As Python prints it.
impl fmt::Display for PoolId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "({}, {})", self.0, self.1)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum SizeClass {
    Small,
    #[default]
    Large,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum BlockState {
    #[default]
    Allocated,
    /// Released, while another stream may still use it.
    PendingFree,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    pub address: u64,
    /// What it occupies, after rounding.
    pub size_bytes: u64,
    pub requested_bytes: u64,
    pub state: BlockState,
    pub stack: StackId,
    /// The default, unless the format states a category.
    pub details: DetailsId,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    pub address: u64,
    pub size_bytes: u64,
    pub stream: u64,
    pub pool: PoolId,
    pub class: SizeClass,
    pub is_expandable: bool,
    pub stack: StackId,
    /// Only the blocks in use, in address order. The rest of the segment is free.
    pub blocks: Vec<Block>,
}
