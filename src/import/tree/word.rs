//! The strings that mean something to us. They are interned first, so each is known by its id alone.

use strum::{EnumCount, FromRepr, IntoStaticStr, VariantArray};

use crate::model::{Action, Id, StringId};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumCount, FromRepr, IntoStaticStr, VariantArray,
)]
#[strum(serialize_all = "snake_case")]
#[repr(u32)]
pub enum Word {
    #[strum(serialize = "")]
    Empty,

    // Keys of trace entries
    Action,
    Addr,
    Size,
    Stream,
    TimeUs,
    Frames,
    CompileContext,
    UserMetadata,
    ForwardFrames,
    PoolId,
    DeviceFree,
    Category,

    // Keys of frames
    Name,
    Filename,
    Line,
    FxNodeOp,
    FxNodeName,
    FxNodeTarget,
    FxOriginalTrace,

    // Keys of the top level
    Segments,
    DeviceTraces,
    HostSegments,
    HostTraces,
    AllocatorSettings,
    ExternalAnnotations,
    VramscopeCut,
    VramscopePhases,
    #[strum(serialize = "traceEvents")]
    TraceEvents,
    #[strum(serialize = "baseTimeNanoseconds")]
    BaseTimeNanoseconds,

    // Keys of segments, blocks and annotations
    Device,
    Address,
    TotalSize,
    SegmentType,
    SegmentPoolId,
    IsExpandable,
    Blocks,
    RequestedSize,
    State,
    History,
    RealSize,
    Stage,

    // Values
    /// What PyTorch's viewer calls a completed free, and so some scripts.
    Free,
    #[strum(serialize = "N/A")]
    NotApplicable,
    #[strum(serialize = "none")]
    NoFile,
}

impl Word {
    #[inline]
    pub fn of(id: StringId) -> Option<Self> {
        Self::from_repr(id.0)
    }
}

/// All the words and then the names of the actions, in the order of their ids.
pub fn vocabulary() -> impl Iterator<Item = &'static str> {
    Word::VARIANTS.iter().map(<&str>::from).chain(Action::VARIANTS.iter().map(<&str>::from))
}

/// None for any text but the name of an action that we know.
#[inline]
pub fn action(id: StringId) -> Option<Action> {
    match id.index().checked_sub(Word::COUNT) {
        Some(index) => Action::VARIANTS.get(index).copied().filter(|&action| action != Action::Unknown),
        None => (Word::of(id) == Some(Word::Free)).then_some(Action::FreeCompleted),
    }
}
