//! The rhythm of a run: steps, and the phases inside them.

use serde::Serialize;
use strum::IntoStaticStr;

use super::Moment;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    /// Building, loading, moving and wrapping the model.
    Setup,
    /// The model and the loss.
    Forward,
    Backward,
    /// The optimizer's step and gradient clipping.
    Optimizer,
    ZeroGrad,
    /// The program's own code between the phases above, such as loading a batch.
    User,
}

impl Phase {
    pub fn key(self) -> &'static str {
        self.into()
    }

    /// The name inside a sentence.
    pub fn title(self) -> &'static str {
        match self {
            Self::Setup => "set-up",
            Self::Forward => "forward",
            Self::Backward => "backward",
            Self::Optimizer => "the optimizer step",
            Self::ZeroGrad => "zero_grad",
            Self::User => "your own code",
        }
    }
}

/// One unbroken run of a phase: the events between two moments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PhaseSpan {
    pub phase: Phase,
    /// The state before its first event.
    pub start: Moment,
    /// The state after its last event, and the `start` of the next span.
    pub end: Moment,
}

/// One turn of the program's loop: up to an optimizer step, else one backward, else one forward.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// Counted from 1 within the trace.
    pub number: u32,
    pub start: Moment,
    pub end: Moment,
}
