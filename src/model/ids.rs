//! Four-byte handles, one type per table, so that an index cannot be used on the wrong one.

use std::fmt;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

/// A position in a table. Import refuses files whose tables would outgrow 32 bits.
pub trait Id: Copy {
    fn new(index: usize) -> Self;
    fn index(self) -> usize;
}

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[derive(Pod, Zeroable)]
        #[cfg_attr(test, derive(ts_rs::TS))]
        #[repr(transparent)]
        pub struct $name(pub u32);

        impl Id for $name {
            fn new(index: usize) -> Self {
                Self(index as u32)
            }

            fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// The default is the empty string.
    StringId;
    FrameId;
    /// The default is the empty stack.
    StackId;
    /// The default is the default stream and pool, with nothing attached.
    DetailsId;
    /// The default notes nothing.
    NoteId;
    /// An index into one device's trace, counting every action.
    EventId;
    /// Allocations are numbered in order of birth, those older than the trace first.
    AllocationId;
    /// A band of the chart: a built-in category, or a label from a team's rules.
    LabelId;
    /// Passes are numbered in order of time.
    PassId;
    /// The default stands for no module.
    ModuleId;
}

impl StackId {
    pub const EMPTY: Self = Self(0);
}

/// A GPU's index, or -1 for host memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DeviceId(pub i32);

impl DeviceId {
    pub const HOST: Self = Self(-1);
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if *self == Self::HOST { f.write_str("Host memory") } else { write!(f, "GPU {}", self.0) }
    }
}
