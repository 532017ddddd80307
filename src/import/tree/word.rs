//! The strings that mean something to us. They are interned first, so each is known by its id alone.

use strum::{FromRepr, IntoStaticStr, VariantArray};

use crate::model::{Action, StringId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr, IntoStaticStr, VariantArray)]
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
    Alloc,
    Free,
    FreeRequested,
    FreeCompleted,
    SegmentAlloc,
    SegmentFree,
    SegmentMap,
    SegmentUnmap,
    Oom,
    Snapshot,
    Annotate,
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

    pub fn text(self) -> &'static str {
        self.into()
    }

    #[inline]
    pub fn action(self) -> Action {
        match self {
            Self::Alloc => Action::Alloc,
            Self::FreeRequested => Action::FreeRequested,
            Self::FreeCompleted | Self::Free => Action::FreeCompleted,
            Self::SegmentAlloc => Action::SegmentAlloc,
            Self::SegmentFree => Action::SegmentFree,
            Self::SegmentMap => Action::SegmentMap,
            Self::SegmentUnmap => Action::SegmentUnmap,
            Self::Oom => Action::Oom,
            Self::Snapshot => Action::Snapshot,
            Self::Annotate => Action::Annotate,
            _ => Action::Unknown,
        }
    }
}
