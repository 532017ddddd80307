//! What a finding consists of.

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

use super::oom::Diagnosis;
use crate::analysis::Tally;
use crate::column::fields::{Literal, literals};
use crate::model::{AllocationId, FrameId, Moment};

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr, Serialize, Deserialize)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Oom,
    Leak,
    Fragmentation,
    WarmupSpike,
    OptimizerPeak,
    StaleGradients,
    HeldOver,
    GraphWithoutBackward,
    GradientBuckets,
    LargeTensor,
    OutlierStep,
    IdleCache,
    PendingFrees,
    Garbage,
    AllocatorRetries,
    OutsideMemory,
}

/// An error ends a program, a warning is memory that does no work, and a note explains a sound program's peak.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr, Serialize, Deserialize)]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

impl Kind {
    pub fn key(self) -> &'static str {
        self.into()
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Oom => "Out of memory",
            Self::Leak => "Leak",
            Self::Fragmentation => "Fragmentation",
            Self::WarmupSpike => "Warm-up",
            Self::OptimizerPeak => "Optimizer peak",
            Self::StaleGradients => "Stale gradients",
            Self::HeldOver => "Held over",
            Self::GraphWithoutBackward => "Unused graph",
            Self::GradientBuckets => "DDP buckets",
            Self::LargeTensor => "Large tensors",
            Self::OutlierStep => "Outlier step",
            Self::IdleCache => "Idle cache",
            Self::PendingFrees => "Pending frees",
            Self::Garbage => "Garbage",
            Self::AllocatorRetries => "Retries",
            Self::OutsideMemory => "Outside memory",
        }
    }

    /// That of most of its findings.
    pub fn severity(self) -> Severity {
        match self {
            Self::Oom | Self::Leak => Severity::Error,
            Self::WarmupSpike | Self::OptimizerPeak | Self::LargeTensor | Self::OutlierStep => Severity::Note,
            _ => Severity::Warning,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    pub severity: Severity,
    /// What is at stake: the request of an OOM, the growth per step of a leak.
    pub bytes: u64,
    /// Where the evidence is best seen.
    pub moment: Moment,
    pub line: Option<FrameId>,
    /// The lines that hold the blocks in question, the largest first.
    pub lines: Vec<(FrameId, Tally)>,
    /// Which case of its kind it is, such as `full` or `fragmented`.
    #[serde(deserialize_with = "literals::optional")]
    pub verdict: Option<Literal>,
    /// The numbers behind the words, for scripts.
    #[serde(deserialize_with = "literals::keys")]
    pub figures: Vec<(Literal, u64)>,
    pub words: Words,
    /// The blocks in question, oldest first.
    pub blocks: Vec<AllocationId>,
    /// For a leak, such as `40.0 MiB a step`.
    pub pace: Option<String>,
    pub diagnosis: Option<Diagnosis>,
}

impl Finding {
    /// Whether it is a leak in which a larger tensor replaces the last.
    pub fn is_swelling(&self) -> bool {
        self.kind == Kind::Leak && self.blocks.len() == 1
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Words {
    /// One sentence that stands alone.
    pub title: String,
    pub evidence: String,
    /// Code stands in backticks, so this never holds text from the file.
    pub fix: String,
}

/// One case of a kind: its key, the sentence on its cause, and its fix.
pub struct Case {
    pub verdict: &'static str,
    pub cause: &'static str,
    pub fix: &'static str,
}
