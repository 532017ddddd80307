//! The precision of a run, as a named recipe.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub const FLOAT32_BYTES: f64 = 4.0;
pub const BFLOAT16_BYTES: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Recipe {
    /// Everything in float32
    #[serde(alias = "fp32")]
    #[value(alias = "fp32")]
    Float32,
    /// Float32 master weights, gradients and optimizer state, and forward in 16 bits
    Mixed,
    /// Everything in 16 bits, the optimizer state too
    #[serde(alias = "bf16")]
    #[value(alias = "bf16")]
    Bfloat16,
}

impl Recipe {
    pub fn title(self) -> &'static str {
        match self {
            Self::Float32 => "Float32",
            Self::Mixed => "Mixed",
            Self::Bfloat16 => "Pure bfloat16",
        }
    }

    /// Of the values that linear layers and attention compute with.
    pub fn compute_bytes(self) -> f64 {
        if self == Self::Float32 { FLOAT32_BYTES } else { BFLOAT16_BYTES }
    }

    /// Of the weights, and of the results of operations that autocast keeps in float32.
    pub fn wide_bytes(self) -> f64 {
        if self == Self::Bfloat16 { BFLOAT16_BYTES } else { FLOAT32_BYTES }
    }
}
