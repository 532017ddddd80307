//! Everything that one file says, in the same shape whatever its format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Details, DetailsId, DeviceId, DryRun, Events, FrameText, GpuNote, Interner, Moment, NoteId, Phase,
    Segment, StackTable, StringId, TensorNote,
};

/// Which of PyTorch's tools wrote the file, and so what it can hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    /// `_dump_snapshot` and its relatives.
    #[default]
    Allocator,
    ProfilePlot,
    /// The profiler's raw memory timeline, with a row for each block.
    MemoryTimeline,
    /// Its other form, which has only the level of each category.
    MemoryLevels,
    ChromeTrace {
        has_addresses: bool,
    },
}

impl Source {
    /// Other sources have one made-up segment a device, which only lists the blocks alive at the end.
    pub fn has_segments(self) -> bool {
        self == Self::Allocator
    }

    /// The profilers that give no addresses give no total either, so what is older than the profile is missing.
    pub fn lacks_older_memory(self) -> bool {
        self == Self::ChromeTrace { has_addresses: false }
    }

    /// Without real addresses, import makes up ones that pair each free with its allocation.
    pub fn has_addresses(self) -> bool {
        !matches!(
            self,
            Self::MemoryTimeline | Self::MemoryLevels | Self::ChromeTrace { has_addresses: false }
        )
    }

    pub fn is_chrome_trace(self) -> bool {
        matches!(self, Self::ChromeTrace { .. })
    }
}

/// A `record_function` range. A wrapped ring or a late start can lose either end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Annotation {
    pub name: StringId,
    pub start_us: Option<i64>,
    pub end_us: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    pub id: DeviceId,
    pub events: Events,
    /// At the time of the dump, in address order.
    pub segments: Vec<Segment>,
    /// In order of their start.
    pub annotations: Vec<Annotation>,
    /// Reserved bytes from each moment on, for a source that states them instead of segments.
    pub stated_reserved: Vec<(Moment, u64)>,
    /// When an optimizer finished a step, in order. Only vramscope's recorder notes that, and the GPU.
    pub updates: Vec<Moment>,
    /// Where each phase begins, in an export of a part, which has lost the evidence for them.
    pub stated_phases: Vec<(Moment, Phase)>,
    pub gpu: Option<GpuNote>,
    /// How many ranks the job had, as the recorder saw.
    pub ranks: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub source: Source,
    /// Only those with a segment, an allocation or an OOM: GPUs by index, then the host.
    pub devices: Vec<Device>,
    pub stacks: StackTable,
    pub details: Interner<DetailsId, Details>,
    pub notes: Interner<NoteId, TensorNote>,
    /// The text of the user's own lines, by file and line.
    pub sources: BTreeMap<String, BTreeMap<u32, String>>,
    pub settings: Settings,
    pub dry_run: Option<DryRun>,
    /// Of the recorded script's checkout, as the recorder noted it.
    pub commit: Option<String>,
    /// Whole sentences on what is odd about the file.
    pub warnings: Vec<String>,
}

impl Snapshot {
    pub fn note(&self, details: DetailsId) -> &TensorNote {
        &self.notes[self.details[details].note]
    }

    pub fn source_line(&self, frame: FrameText) -> Option<&str> {
        self.sources.get(frame.file)?.get(&frame.line).map(String::as_str)
    }
}

/// The allocator's settings at the time of the dump.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
