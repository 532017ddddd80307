//! What each optimizer keeps and needs for a weight, and which of them a program uses.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::categories::Sizes;
use super::{Tensor, Training};
use crate::model::{AllocationId, Category, Phase, is_most};
use crate::stacks::{Mark, OptimizerFamily};

/// An 8-bit optimizer keeps 32-bit state for smaller tensors, and a 32-bit scale for each block of the others.
const SMALLEST_QUANTISED_ELEMENTS: u64 = 4096;
const QUANTISED_BLOCK_ELEMENTS: u64 = 256;
pub const FLOAT_BYTES: u64 = 4;
/// Scratch below this share of the trained weights is that of clipping, or of counters.
pub const NO_SCRATCH_SHARE: f64 = 0.01;
/// Two moments and the master weights.
const SETS_WITH_MASTER: usize = 3;
/// How far the recorded state may be from an optimizer's, as a share of the trained weights.
const STATE_TOLERANCE: f64 = 0.1;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, ToSchema, JsonSchema,
)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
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
    pub fn state_bytes(self, weight_bytes: u64, element_bytes: u64) -> u64 {
        match weight_bytes / element_bytes {
            _ if self != Self::Adamw8bit => weight_bytes,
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
            let (timeline, state_bytes) =
                (self.trace.timeline, self.trace.timeline.bytes_of(&self.fullest_state()));
            if self.has_wide_adam(state_bytes) {
                return Some(Optimizer::Adamw);
            }
            let fits = |optimizer: &Optimizer| {
                let state = |weight: Tensor| {
                    optimizer.state_bytes(
                        weight.life.size_bytes,
                        weight.element_bytes().value().unwrap_or(FLOAT_BYTES),
                    )
                };
                let each: u64 = self.trained_weights().map(state).sum();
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

    /// How many equal sets Adam's state has, where that is not simply two of each weight's size that stay: two, or
    /// three with master weights. It may be wider than the weights, sharded, or on the host between steps.
    pub fn unusual_state_sets(self) -> Option<usize> {
        let (timeline, state) = (self.trace.timeline, self.fullest_state());
        let state_bytes = timeline.bytes_of(&state);
        let stays = self.bytes_of(Category::OptimizerState, &timeline.alive_at(self.end_of_work())) > 0;
        if self.optimizer() != Some(Optimizer::Adamw) || (stays && !self.has_wide_adam(state_bytes)) {
            return None;
        }
        let sizes: Sizes = state.iter().map(|&id| timeline[id].size_bytes).collect();
        let in_threes = sizes.filter(|_, count| count % SETS_WITH_MASTER == 0).bytes();
        let has_master = is_most(in_threes, state_bytes)
            && !self.is_times_trained(state_bytes, 2)
            && !self.is_times_trained(state_bytes, 4);
        Some(if has_master { SETS_WITH_MASTER } else { SETS_WITH_MASTER - 1 })
    }

    /// Whether no state was found in a trace without stacks, while enough for it lasts on weak evidence or none.
    pub fn may_hide_state(self) -> bool {
        let mut lasting = self.trace.timeline.alive_at(self.end_of_work());
        lasting.retain(|&id| self[id].is_uncertain || self.category(id) == Category::Other);
        !self.has_stacks()
            && self.fullest_state().is_empty()
            && self.trace.timeline.bytes_of(&lasting) >= self.trained_bytes()
    }

    /// Float32 moments are 4 times 16-bit weights, and 6 times with master weights. DeepSpeed shards all three.
    fn has_wide_adam(self, state_bytes: u64) -> bool {
        let is_adam = matches!(self.description.optimizer_family, Some(OptimizerFamily::Adam) | None);
        let is_sharded = self.code.uses(Mark::Sharding) && self.code.uses(Mark::OwnGradientBuffers);
        is_adam
            && state_bytes > 0
            && (is_sharded || [4, 6].into_iter().any(|times| self.is_times_trained(state_bytes, times)))
    }

    fn is_times_trained(self, bytes: u64, times: u64) -> bool {
        bytes.abs_diff(times * self.trained_bytes()) as f64 <= STATE_TOLERANCE * self.trained_bytes() as f64
    }

    /// At the end of the work, or else of the last update, since it may wait on the host between steps.
    fn fullest_state(self) -> Vec<AllocationId> {
        let after_update = self.phases().of(Phase::Optimizer).next_back().map(|span| span.end);
        let at = |moment| self.only(Category::OptimizerState, &self.trace.timeline.alive_at(moment));
        Some(at(self.end_of_work()))
            .filter(|state| !state.is_empty())
            .or(after_update.map(at))
            .unwrap_or_default()
    }

    /// Whether temporaries of this size in the optimizer step are those of an update that is not fused.
    pub fn is_optimizer_scratch(self, bytes: u64) -> bool {
        bytes as f64 > NO_SCRATCH_SHARE * self.trained_bytes() as f64
    }
}
