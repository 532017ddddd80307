//! What a finding consists of.

use strum::{EnumString, IntoStaticStr};

use crate::analysis::Tally;
use crate::model::{FrameId, Moment};

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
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
        }
    }

    /// An `error` ends a program, a `warning` is memory that does no work, and a `note` explains a sound program's
    /// peak.
    pub fn severity(self) -> &'static str {
        match self {
            Self::Oom | Self::Leak => "error",
            Self::WarmupSpike | Self::OptimizerPeak | Self::LargeTensor => "note",
            _ => "warning",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub kind: Kind,
    /// What is at stake: the request of an OOM, the growth per step of a leak.
    pub bytes: u64,
    /// Where the evidence is best seen.
    pub moment: Moment,
    pub line: Option<FrameId>,
    /// The lines that hold the blocks in question, the largest first.
    pub lines: Vec<(FrameId, Tally)>,
    /// Which case of its kind it is, such as `full` or `fragmented`.
    pub verdict: Option<&'static str>,
    /// The numbers behind the words, for scripts.
    pub figures: Vec<(&'static str, u64)>,
    pub words: Words,
}

#[derive(Clone, Debug)]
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
