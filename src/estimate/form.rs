//! What the estimator is told, as flags or as a form. Numbers come as text, so that each can be
//! refused at its own field.

use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::formula::Plan;
use super::shape::{Block, ModelShape, Outline};
use crate::text::{FieldError, parse_count, short_count};
use crate::training::Optimizer;

/// Far above any model, so that only a slip of the finger is refused.
const MAX_PARAMETERS: f64 = 1e14;
/// The same for a width, a length or a batch.
const MAX_SIZE: f64 = 1e8;
/// From here on, the number is surely bits: 16 or 32.
const MAX_VALUE_BYTES: f64 = 16.0;
/// A count such as `1.1B` is whole but for the error of its multiplication.
const ROUNDING_ERROR: f64 = 0.01;
/// PyTorch's default type is float32.
const DEFAULT_VALUE_BYTES: f64 = 4.0;
/// GPT-2's context.
const DEFAULT_LENGTH: u64 = 1024;

#[derive(Clone, Debug, Default, Deserialize, clap::Args, ToSchema, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
#[command(allow_negative_numbers = true)]
pub struct EstimateForm {
    /// N, the number of parameters, such as 1.5B or 350M [default: from the shape]
    #[arg(long, value_name = "N")]
    pub parameters: Option<String>,
    /// P, the bytes of each value: 4 for float32, 2 for bfloat16 [default: 4]
    #[arg(long, value_name = "P", alias = "precision")]
    pub bytes: Option<String>,
    /// Sequences in a batch, or in a micro-batch [default: 1]
    #[arg(long, value_name = "N", alias = "batch-size")]
    pub batch: Option<String>,
    /// Tokens in a sequence [default: 1024]
    #[arg(long, value_name = "N")]
    pub length: Option<String>,
    /// The optimizer [default: adamw]
    #[arg(long, value_name = "NAME")]
    #[param(inline)]
    pub optimizer: Option<Optimizer>,
    /// The optimizer is fused, and needs no scratch
    #[arg(long)]
    pub fused: bool,
    /// Gradients are accumulated, so they are alive during forward
    #[arg(long)]
    pub accumulate: bool,
    /// DistributedDataParallel keeps buckets
    #[arg(long)]
    pub ddp: bool,
    /// Inference: the weights and the KV cache
    #[arg(long)]
    pub inference: bool,
    /// A, the activation values kept for each token [default: from the shape, else a rough fit]
    #[arg(long, value_name = "A")]
    pub activations: Option<String>,
    /// The text of a Hugging Face config.json
    #[arg(skip)]
    pub config: Option<String>,
    /// The number of transformer blocks
    #[arg(long, value_name = "N", help_heading = "Shape")]
    pub layers: Option<String>,
    /// The hidden size
    #[arg(long, value_name = "N", help_heading = "Shape")]
    pub hidden: Option<String>,
    /// The width of the MLP [default: 8/3 of the hidden size if it is gated, else 4 times]
    #[arg(long, value_name = "N", help_heading = "Shape")]
    pub intermediate: Option<String>,
    /// Attention heads
    #[arg(long, value_name = "N", help_heading = "Shape")]
    pub heads: Option<String>,
    /// Key and value heads [default: as many as heads]
    #[arg(long, value_name = "N", help_heading = "Shape")]
    pub kv_heads: Option<String>,
    /// The size of the vocabulary
    #[arg(long, value_name = "N", help_heading = "Shape", alias = "vocab")]
    pub vocabulary: Option<String>,
    /// The kind of block [default: llama]
    #[arg(long, value_name = "KIND", help_heading = "Shape")]
    #[param(inline)]
    pub block: Option<Block>,
    /// The output layer shares the embedding's weights
    #[arg(long, help_heading = "Shape")]
    pub tied: bool,
}

impl EstimateForm {
    /// Every field that makes no sense, or else the numbers of the formula.
    pub fn plan(&self) -> Result<Plan, Vec<FieldError>> {
        let mut fields = Fields::default();
        let parameters = fields.count("parameters", &self.parameters, MAX_PARAMETERS, "1.5B");
        let typed_activations = fields.count("activations", &self.activations, MAX_PARAMETERS, "5M");
        let value_bytes = fields.value_bytes(&self.bytes);
        let (batch, length) = (fields.size("batch", &self.batch), fields.size("length", &self.length));
        let outline = self.outline(&mut fields);
        if !fields.errors.is_empty() {
            return Err(fields.errors);
        }
        let shape = ModelShape::new(outline).map_err(|error| vec![error])?;
        let Some(parameters) = parameters.map(|count| count as f64).or(shape.map(|shape| shape.parameters()))
        else {
            let message = "Give the number of parameters, such as 1.5B, or the model's shape: its config, \
                           or its layers, hidden size and vocabulary.";
            return Err(vec![FieldError::new("parameters", message)]);
        };
        Ok(Plan {
            parameters,
            value_bytes: value_bytes.unwrap_or(DEFAULT_VALUE_BYTES),
            batch: batch.unwrap_or(1) as f64,
            length: length.unwrap_or(DEFAULT_LENGTH) as f64,
            optimizer: self.optimizer.unwrap_or_default(),
            is_fused: self.fused,
            accumulates: self.accumulate,
            uses_ddp: self.ddp,
            is_inference: self.inference,
            typed_activations: typed_activations.map(|values| values as f64),
            shape,
        })
    }

    /// What is typed overrides the config.
    fn outline(&self, fields: &mut Fields) -> Outline {
        let config = filled(&self.config).map(Outline::from_config).transpose();
        let config = fields.keep(config).flatten().unwrap_or_default();
        Outline {
            layers: fields.size("layers", &self.layers).or(config.layers),
            hidden: fields.size("hidden", &self.hidden).or(config.hidden),
            intermediate: fields.size("intermediate", &self.intermediate).or(config.intermediate),
            heads: fields.size("heads", &self.heads).or(config.heads),
            kv_heads: fields.size("kv_heads", &self.kv_heads).or(config.kv_heads),
            vocabulary: fields.size("vocabulary", &self.vocabulary).or(config.vocabulary),
            block: self.block.or(config.block),
            is_tied: self.tied || config.is_tied,
            ..config
        }
    }
}

#[derive(Default)]
struct Fields {
    errors: Vec<FieldError>,
}

impl Fields {
    fn keep<T>(&mut self, result: Result<T, FieldError>) -> Option<T> {
        result.map_err(|error| self.errors.push(error)).ok()
    }

    fn size(&mut self, field: &'static str, text: &Option<String>) -> Option<u64> {
        self.count(field, text, MAX_SIZE, "32")
    }

    fn count(&mut self, field: &'static str, text: &Option<String>, most: f64, example: &str) -> Option<u64> {
        let is_whole = |count: f64| (count - count.round()).abs() < ROUNDING_ERROR;
        let count =
            parse_count(filled(text)?).filter(|&count| (1.0..=most).contains(&count) && is_whole(count));
        let message = || format!("Give a whole number from 1 to {}, such as {example}.", short_count(most));
        self.keep(count.map(|count| count.round() as u64).ok_or_else(|| FieldError::new(field, message())))
    }

    fn value_bytes(&mut self, text: &Option<String>) -> Option<f64> {
        let bytes = match filled(text)?.to_lowercase().as_str() {
            "fp32" | "float32" => Some(4.0),
            "bf16" | "bfloat16" | "fp16" | "float16" => Some(2.0),
            other => other.parse().ok().filter(|&bytes| bytes > 0.0 && bytes < MAX_VALUE_BYTES),
        };
        self.keep(bytes.ok_or_else(|| {
            FieldError::new(
                "bytes",
                "Give the bytes of a value, not its bits: 4 for float32, 2 for bfloat16.",
            )
        }))
    }
}

fn filled(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}
