//! Plain data that every other folder speaks. It knows no file format.

mod category;
mod dry_run;
mod events;
mod ids;
mod interner;
mod moment;
mod notes;
mod phase;
mod segment;
mod sizing;
mod snapshot;
mod stacks;
mod units;

pub use category::Category;
pub use dry_run::{DryRun, ReadBack};
pub use events::{Action, Details, Event, Events};
pub use ids::{
    AllocationId, DetailsId, DeviceId, EventId, FrameId, Id, LabelId, ModuleId, NoteId, PassId, StackId,
    StringId,
};
pub use interner::Interner;
pub use moment::Moment;
pub use notes::{GpuNote, TensorNote};
pub use phase::{Phase, PhaseSpan, Phases, Step};
pub use segment::{Block, BlockState, PoolId, Segment, SizeClass};
pub use sizing::{LARGE_SEGMENT_BYTES, SMALL_SEGMENT_BYTES, Sizing};
pub use snapshot::{Annotation, Device, Settings, Snapshot, Source};
pub use stacks::{Frame, FrameText, StackTable};
pub use units::{Bytes, KIB, MIB, Percent, is_most, reaches};
