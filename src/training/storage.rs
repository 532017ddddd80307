//! How quantisation, LoRA and ZeRO store a model. Predictions and the estimator share this arithmetic.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::Category;

/// Quantised weights have a float32 scale for each row or, in 4 bits, for each block.
const SCALE_BYTES: f64 = 4.0;
const FOUR_BIT_BLOCK_ELEMENTS: f64 = 64.0;
/// PEFT keeps adapters in float32, also beside 16-bit weights.
pub const ADAPTER_ELEMENT_BYTES: u64 = 4;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, ToSchema, JsonSchema,
)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum WeightType {
    /// The whole model in 16 bits, with no master weights
    #[serde(alias = "bf16", alias = "float16", alias = "fp16")]
    #[value(aliases = ["bf16", "float16", "fp16"])]
    Bfloat16,
    /// Frozen linear layers in 8 bits
    #[serde(alias = "8bit", alias = "8-bit")]
    #[value(aliases = ["8bit", "8-bit"])]
    Int8,
    /// Frozen linear layers in 4 bits, as in QLoRA
    #[serde(alias = "nf4", alias = "fp4", alias = "4bit", alias = "4-bit")]
    #[value(aliases = ["nf4", "fp4", "4bit", "4-bit"])]
    Int4,
}

impl WeightType {
    pub fn title(self) -> &'static str {
        match self {
            Self::Bfloat16 => "bfloat16",
            Self::Int8 => "8 bits",
            Self::Int4 => "4 bits",
        }
    }
}

/// The weight of a linear layer. Counts are floats, so that no product of them overflows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Matrix {
    pub outputs: f64,
    pub inputs: f64,
}

impl Matrix {
    pub fn elements(self) -> f64 {
        self.outputs * self.inputs
    }

    /// With its scales, as bitsandbytes stores it by default.
    pub fn bytes_as(self, weights: WeightType) -> f64 {
        match weights {
            WeightType::Bfloat16 => 2.0 * self.elements(),
            WeightType::Int8 => self.elements() + SCALE_BYTES * self.outputs,
            WeightType::Int4 => self.elements() * (0.5 + SCALE_BYTES / FOUR_BIT_BLOCK_ELEMENTS),
        }
    }

    /// Those of LoRA's two matrices.
    pub fn adapter_elements(self, rank: u32) -> f64 {
        f64::from(rank) * (self.outputs + self.inputs)
    }
}

/// One of ZeRO's stages, from 1 to 3.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ZeroStage(pub u32);

impl ZeroStage {
    /// As FSDP shards.
    pub const DEFAULT: Self = Self(3);
    /// FSDP gathers the unit at work, and the one that is being fetched or reduced.
    pub const UNITS_IN_FLIGHT: usize = 2;

    pub fn shards(self, category: Category) -> bool {
        match category {
            Category::OptimizerState | Category::OptimizerTemporaries => true,
            Category::Gradients => self.0 >= 2,
            Category::Parameters => self.0 >= 3,
            _ => false,
        }
    }
}
