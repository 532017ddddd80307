//! What each optimizer keeps and needs for a parameter.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// bitsandbytes keeps 32-bit state for smaller tensors, and a 32-bit scale for each block of the others.
const SMALLEST_QUANTISED_ELEMENTS: u64 = 4096;
const QUANTISED_BLOCK_ELEMENTS: u64 = 256;
const FLOAT_BYTES: u64 = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, ToSchema)]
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

    /// How many tensors it keeps for each parameter.
    pub fn state_count(self) -> u64 {
        match self {
            Self::Sgd => 0,
            Self::Momentum | Self::Rmsprop => 1,
            Self::Adamw | Self::Adamw8bit => 2,
        }
    }

    /// The size of each of those tensors.
    pub fn state_bytes(self, parameter_bytes: u64, element_bytes: u64) -> u64 {
        match parameter_bytes / element_bytes {
            _ if self != Self::Adamw8bit => parameter_bytes,
            elements @ ..SMALLEST_QUANTISED_ELEMENTS => elements * FLOAT_BYTES,
            elements => elements + elements.div_ceil(QUANTISED_BLOCK_ELEMENTS) * FLOAT_BYTES,
        }
    }

    /// Whether its default `foreach` step holds the square roots of all second moments at once.
    pub fn needs_scratch(self) -> bool {
        matches!(self, Self::Rmsprop | Self::Adamw)
    }
}
