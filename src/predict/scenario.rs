//! The changes to a program that a prediction is for. Flags and query keys have the same names.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::text::FieldError;
use crate::training::{Optimizer, WeightType};

pub const USUAL_CHUNKS: u32 = 8;
/// Beyond any real change, and small enough to keep sizes in range.
pub const MAX_BATCH_SCALE: f64 = 100_000.0;
/// The same for attention scores, which grow with the batch and with the square of the length.
const MAX_SCORES_SCALE: f64 = 1e6;
/// The same for micro-batches, segments and ranks.
const MAX_COUNT: u32 = 100_000;
/// Each name is looked for in the path of each weight.
const MAX_NAMES_BYTES: usize = 500;
/// PyTorch refuses a smaller `max_split_size_mb`.
const MIN_SPLIT_MB: u32 = 20;

#[derive(
    Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args, IntoParams, ToSchema, JsonSchema,
)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default)]
#[into_params(parameter_in = Query)]
#[command(next_help_heading = "Changes")]
pub struct Scenario {
    /// Multiply the batch size by K, such as 4, 0.5 or 1/8
    #[arg(long, value_name = "K", value_parser = ratio, allow_negative_numbers = true)]
    pub batch_scale: Option<f64>,
    /// Multiply the sequence length by K
    #[arg(long, value_name = "K", value_parser = ratio, allow_negative_numbers = true)]
    pub length_scale: Option<f64>,
    /// Split the batch of each optimizer step into N micro-batches
    #[arg(long, value_name = "N")]
    pub accumulate: Option<u32>,
    /// Use another optimizer
    #[arg(long, value_name = "NAME")]
    #[param(inline)]
    pub optimizer: Option<Optimizer>,
    /// Use the optimizer's fused kernel
    #[arg(long)]
    pub fused: bool,
    /// Keep the optimizer's state on the host, and step there
    #[arg(long)]
    pub offload_optimizer: bool,
    /// Store the weights in another type
    #[arg(long, value_name = "DTYPE", ignore_case = true)]
    #[param(inline)]
    pub weights: Option<WeightType>,
    /// Freeze the model, and train LoRA adapters of rank R on its linear layers
    #[arg(long, value_name = "R")]
    pub lora_rank: Option<u32>,
    /// Freeze modules, such as vision_tower or embed_tokens,layers.0-15, or all
    #[arg(long, value_name = "MODULES")]
    pub freeze: Option<String>,
    /// Use fused attention, which stores no scores
    #[arg(long)]
    pub flash_attention: bool,
    /// Compute the output layer and the loss in N chunks of tokens
    #[arg(long, value_name = "N")]
    pub loss_chunks: Option<u32>,
    /// Run forward under autocast to a 16-bit type
    #[arg(long)]
    pub amp: bool,
    /// Checkpoint each repeated block
    #[arg(long)]
    pub checkpoint: bool,
    /// Checkpoint in N segments, as checkpoint_sequential does
    #[arg(long, value_name = "N")]
    pub checkpoint_segments: Option<u32>,
    /// Shard over N ranks, also if the run is sharded already
    #[arg(long, value_name = "N")]
    pub ranks: Option<u32>,
    /// What the ranks shard: 1 optimizer state, 2 also gradients, 3 also parameters [default: 3]
    #[arg(long, value_name = "STAGE")]
    pub zero_stage: Option<u32>,
    /// The ranks of a sharded run, where its file does not tell
    #[arg(long, value_name = "N")]
    pub recorded_ranks: Option<u32>,
    /// Only run forward, under no_grad
    #[arg(long)]
    pub inference: bool,
    /// Let go of what the findings call waste, such as a leak
    #[arg(long)]
    pub free_waste: bool,
    /// Set expandable_segments:True in the allocator
    #[arg(long)]
    pub expandable_segments: bool,
    /// Set max_split_size_mb in the allocator
    #[arg(long, value_name = "MB")]
    pub max_split_size_mb: Option<u32>,
}

impl Scenario {
    /// The change that removes the large tensors of a finding's `verdict`.
    pub fn without(verdict: &str) -> Option<Self> {
        match verdict {
            "logits" => Some(Self { loss_chunks: Some(USUAL_CHUNKS), ..Self::default() }),
            "attention_scores" => Some(Self { flash_attention: true, ..Self::default() }),
            _ => None,
        }
    }

    /// The keys that it sets, as a link has them.
    pub fn query(&self) -> String {
        let keys = serde_json::to_value(self).unwrap_or_default();
        let set =
            keys.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null() && **value != false);
        serde_urlencoded::to_string(set.collect::<Vec<_>>()).unwrap_or_default()
    }

    pub fn check(&self) -> Result<(), FieldError> {
        let scales = 1.0 / MAX_BATCH_SCALE..=MAX_BATCH_SCALE;
        for (field, scale) in [("batch_scale", self.batch_scale), ("length_scale", self.length_scale)] {
            if scale.is_some_and(|scale| !scales.contains(&scale)) {
                let message = format!(
                    "Give a multiple from {} to {MAX_BATCH_SCALE}, such as 4 or 0.5.",
                    scales.start()
                );
                return Err(FieldError::new(field, message));
            }
        }
        let [batch, length] = [self.batch_scale, self.length_scale].map(|scale| scale.unwrap_or(1.0));
        if batch * length * length.max(1.0) > MAX_SCORES_SCALE {
            return Err(FieldError::new(
                "length_scale",
                "With this batch, that is beyond any GPU. Give a smaller multiple.",
            ));
        }
        if self
            .freeze
            .as_ref()
            .is_some_and(|names| names.trim_matches([' ', ',']).is_empty() || names.len() > MAX_NAMES_BYTES)
        {
            let message = format!(
                "Give the names of modules, such as embed_tokens,layers.0-15, in up to {MAX_NAMES_BYTES} bytes."
            );
            return Err(FieldError::new("freeze", message));
        }
        for (field, count, allowed) in [
            ("accumulate", self.accumulate, 1..=MAX_COUNT),
            ("checkpoint_segments", self.checkpoint_segments, 2..=MAX_COUNT),
            ("ranks", self.ranks, 2..=MAX_COUNT),
            ("recorded_ranks", self.recorded_ranks, 1..=MAX_COUNT),
            ("lora_rank", self.lora_rank, 1..=MAX_COUNT),
            ("loss_chunks", self.loss_chunks, 2..=MAX_COUNT),
            ("zero_stage", self.zero_stage, 1..=3),
            ("max_split_size_mb", self.max_split_size_mb, MIN_SPLIT_MB..=MAX_COUNT),
        ] {
            if count.is_some_and(|count| !allowed.contains(&count)) {
                return Err(FieldError::outside(field, &allowed));
            }
        }
        if self.zero_stage.is_some() && self.ranks.is_none() {
            return Err(FieldError::new("ranks", "Give the number of ranks to shard over."));
        }
        if self.checkpoint && self.checkpoint_segments.is_some() {
            return Err(FieldError::new(
                "checkpoint_segments",
                "Checkpoint either each block or segments, not both.",
            ));
        }
        Ok(())
    }
}

fn ratio(text: &str) -> Result<f64, std::num::ParseFloatError> {
    let (numerator, denominator) = text.split_once('/').unwrap_or((text, "1"));
    Ok(numerator.trim().parse::<f64>()? / denominator.trim().parse::<f64>()?)
}
