//! What each optimizer keeps and needs for a weight, and which of them a program uses.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Tensor, Training};
use crate::model::Category;
use crate::stacks::OptimizerFamily;

/// An 8-bit optimizer keeps 32-bit state for smaller tensors, and a 32-bit scale for each block of the others.
const SMALLEST_QUANTISED_ELEMENTS: u64 = 4096;
const QUANTISED_BLOCK_ELEMENTS: u64 = 256;
const FLOAT_BYTES: u64 = 4;
/// Scratch below this share of the trained weights is that of clipping, or of counters.
const NO_SCRATCH_SHARE: f64 = 0.01;
/// How far the recorded state may be from an optimizer's, as a share of the trained weights.
const STATE_TOLERANCE: f64 = 0.1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum Optimizer {
    /// No state
    Sgd,
    /// SGD with momentum: one value for each weight
    Momentum,
    /// One value for each weight
    Rmsprop,
    /// Adam or AdamW: two values for each weight
    #[default]
    #[serde(alias = "adam")]
    #[value(alias = "adam")]
    Adamw,
    /// Two bytes for each weight
    #[serde(rename = "adamw-8bit")]
    #[value(name = "adamw-8bit")]
    Adamw8bit,
}

impl Optimizer {
    pub fn title(self) -> &'static str {
        match self {
            Self::Sgd => "SGD",
            Self::Momentum => "SGD with momentum",
            Self::Rmsprop => "RMSprop",
            Self::Adamw => "AdamW",
            Self::Adamw8bit => "8-bit AdamW",
        }
    }

    /// How many tensors it keeps for each weight.
    pub fn state_count(self) -> u64 {
        match self {
            Self::Sgd => 0,
            Self::Momentum | Self::Rmsprop => 1,
            Self::Adamw | Self::Adamw8bit => 2,
        }
    }

    /// The size of each of those tensors.
    pub fn state_bytes(self, weight: Tensor) -> u64 {
        match weight.life.size_bytes / weight.element_bytes().value().unwrap_or(FLOAT_BYTES) {
            _ if self != Self::Adamw8bit => weight.life.size_bytes,
            elements @ ..SMALLEST_QUANTISED_ELEMENTS => elements * FLOAT_BYTES,
            elements => elements + elements.div_ceil(QUANTISED_BLOCK_ELEMENTS) * FLOAT_BYTES,
        }
    }

    /// Whether its default `foreach` step holds the square roots of all second moments at once.
    pub fn needs_scratch(self) -> bool {
        matches!(self, Self::Rmsprop | Self::Adamw)
    }
}

/// The most tensors for each weight that an optimizer usually keeps. One that we do not know is taken for a
/// relative of Adam.
pub fn most_states(family: Option<OptimizerFamily>) -> usize {
    match family {
        Some(OptimizerFamily::Sgd | OptimizerFamily::Adagrad) => 1,
        Some(OptimizerFamily::Rmsprop | OptimizerFamily::Adam) | None => 2,
    }
}

impl Training<'_> {
    /// The optimizer whose state has the size of the recorded one. Where several have, its name in a stack
    /// or an annotation decides, or else whether its step needs scratch.
    pub fn optimizer(self) -> Option<Optimizer> {
        *self.description.optimizer.get_or_init(|| {
            let timeline = self.trace.timeline;
            let state_bytes = self.bytes_of(Category::OptimizerState, &timeline.alive_at(timeline.end));
            let fits = |optimizer: &Optimizer| {
                let each: u64 = self.trained_weights().map(|weight| optimizer.state_bytes(weight)).sum();
                let error_bytes = (each * optimizer.state_count()).abs_diff(state_bytes);
                error_bytes as f64 <= STATE_TOLERANCE * self.trained_bytes() as f64
            };
            let named = match self.description.optimizer_family {
                Some(OptimizerFamily::Rmsprop) => Some(Optimizer::Rmsprop),
                Some(OptimizerFamily::Sgd) => Some(Optimizer::Momentum),
                _ => None,
            };
            let by_scratch = std::iter::once_with(|| {
                let scratch = timeline.level_of(|id| self.category(id) == Category::OptimizerTemporaries);
                if self.is_optimizer_scratch(scratch.peak().bytes) {
                    Optimizer::Rmsprop
                } else {
                    Optimizer::Momentum
                }
            });
            let likeliest_first = [Optimizer::Sgd, Optimizer::Adamw].into_iter().chain(named);
            likeliest_first.chain([Optimizer::Adamw8bit]).chain(by_scratch).find(fits)
        })
    }

    /// Whether temporaries of this size in the optimizer step are those of an update that is not fused.
    pub fn is_optimizer_scratch(self, bytes: u64) -> bool {
        bytes as f64 > NO_SCRATCH_SHARE * self.trained_bytes() as f64
    }
}
