//! Steps, and the phases inside them.

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

use super::{Category, Moment};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, EnumString, IntoStaticStr)]
#[cfg_attr(test, derive(ts_rs::TS))]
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

    /// Whether the model or its optimizer is computing.
    pub fn is_model_work(self) -> bool {
        matches!(self, Self::Forward | Self::Backward | Self::Optimizer)
    }

    /// The category of most of what it allocates.
    pub fn makes(self) -> Option<Category> {
        match self {
            Self::Forward => Some(Category::Activations),
            Self::Backward => Some(Category::BackwardTemporaries),
            Self::Optimizer => Some(Category::OptimizerTemporaries),
            Self::Setup | Self::ZeroGrad | Self::User => None,
        }
    }

    /// The name in a table or in the chart.
    pub fn name(self) -> &'static str {
        self.names()[0]
    }

    /// For where the name does not fit. It may be empty.
    pub fn short_name(self) -> &'static str {
        self.names()[1]
    }

    /// The name after "in".
    pub fn in_sentence(self) -> &'static str {
        self.names()[2]
    }

    fn names(self) -> [&'static str; 3] {
        match self {
            Self::Setup => ["set-up", "", "set-up"],
            Self::Forward => ["forward", "fwd", "forward"],
            Self::Backward => ["backward", "bwd", "backward"],
            Self::Optimizer => ["optimizer", "opt", "the optimizer step"],
            Self::ZeroGrad => ["zero_grad", "zero", "zero_grad"],
            Self::User => ["your code", "", "your own code"],
        }
    }
}

/// One unbroken stretch of a phase: the events between two moments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PhaseSpan {
    pub phase: Phase,
    /// The state before its first event.
    pub start: Moment,
    /// The state after its last event, and the `start` of the next span.
    pub end: Moment,
}

/// Spans that follow one another and cover the whole trace.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Phases {
    pub spans: Vec<PhaseSpan>,
}

impl Phases {
    /// From the first moment of each phase, in order. The first reaches back to the start.
    pub fn from_starts(starts: impl IntoIterator<Item = (Moment, Phase)>, end: Moment) -> Self {
        let mut spans: Vec<PhaseSpan> = Vec::new();
        for (start, phase) in starts.into_iter().filter(|&(start, _)| start < end) {
            spans.pop_if(|last| last.start >= start);
            match spans.last_mut() {
                Some(last) if last.phase == phase => last.end = end,
                Some(last) => {
                    last.end = start;
                    spans.push(PhaseSpan { phase, start, end });
                }
                None => spans.push(PhaseSpan { phase, start: Moment::START, end }),
            }
        }
        Self { spans }
    }

    /// The index of the span that holds the event before the moment.
    pub fn index_at(&self, moment: Moment) -> Option<usize> {
        let index = self.spans.partition_point(|span| span.end < moment);
        (moment != Moment::START && index < self.spans.len()).then_some(index)
    }

    pub fn at(&self, moment: Moment) -> Option<PhaseSpan> {
        self.index_at(moment).map(|index| self.spans[index])
    }

    pub fn of(&self, phase: Phase) -> impl DoubleEndedIterator<Item = PhaseSpan> + Clone {
        self.spans.iter().copied().filter(move |span| span.phase == phase)
    }

    /// The spans that hold any of the events between two moments.
    pub fn between(&self, start: Moment, end: Moment) -> &[PhaseSpan] {
        let rest = &self.spans[self.spans.partition_point(|span| span.end <= start)..];
        &rest[..rest.partition_point(|span| span.start < end)]
    }

    /// The first span of a phase that starts at the moment or later.
    pub fn next(&self, phase: Phase, from: Moment) -> Option<PhaseSpan> {
        let later = &self.spans[self.spans.partition_point(|span| span.start < from)..];
        later.iter().copied().find(|span| span.phase == phase)
    }

    pub fn has(&self, phase: Phase) -> bool {
        self.of(phase).next().is_some()
    }
}

/// One turn of the program's loop: up to an optimizer step, else one backward, else one forward.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// Counted from 1 within the trace.
    pub number: u32,
    pub start: Moment,
    pub end: Moment,
}
