//! What the estimator is told, as flags or as a form. Numbers come as text, so that each can be
//! refused at its own field.

use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::config::{Architecture, Config};
use super::model::Model;
use super::plan::{Plan, Sharding};
use super::recipe::Recipe;
use super::shape::{BlockKind, MAX_SIZE, Shape};
use crate::model::Category;
use crate::text::{FieldError, parse_count, short_count};
use crate::training::{Optimizer, WeightType, ZeroStage};

/// Far above any model, so that only a slip of the finger is refused.
const MAX_PARAMETERS: f64 = 1e14;
const LAST_ZERO_STAGE: f64 = 3.0;
/// A count such as `1.1B` is whole but for the error of its multiplication.
const ROUNDING_ERROR: f64 = 0.01;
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
    /// The recipe [default: float32, or as for --bytes 2 if the config's dtype has 16 bits]
    #[arg(long, value_name = "RECIPE")]
    #[param(inline)]
    pub precision: Option<Recipe>,
    /// In place of a recipe: 4 for float32, or 2 for mixed in training and for bfloat16 with frozen weights
    #[arg(long, value_name = "P")]
    pub bytes: Option<String>,
    /// The type of the weights. 8 and 4 bits need LoRA or inference [default: the recipe's, or the config's]
    #[arg(long, value_name = "TYPE")]
    #[param(inline)]
    pub weights: Option<WeightType>,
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
    /// Checkpoint each block
    #[arg(long)]
    pub checkpoint: bool,
    /// Freeze the model, and train LoRA adapters of rank R on its linear layers
    #[arg(long, value_name = "R")]
    pub lora_rank: Option<String>,
    /// Shard over N ranks
    #[arg(long, value_name = "N")]
    pub ranks: Option<String>,
    /// What the ranks shard: 1 optimizer state, 2 also gradients, 3 also parameters [default: 3]
    #[arg(long, value_name = "STAGE")]
    pub zero_stage: Option<String>,
    /// Compute the logits and the loss in N chunks
    #[arg(long, value_name = "N")]
    pub loss_chunks: Option<String>,
    /// Keep the optimizer's state and its step on the host
    #[arg(long)]
    pub offload_optimizer: bool,
    /// Attention keeps no scores or masks, even where the architecture's default does
    #[arg(long)]
    pub flash_attention: bool,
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
    pub block: Option<BlockKind>,
    /// The output layer shares the embedding's weights
    #[arg(long, help_heading = "Shape")]
    pub tied: bool,
}

/// What `--bytes` says.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Width {
    Float32,
    Half,
    Quantised(WeightType),
}

impl EstimateForm {
    /// Every field that makes no sense, or else the numbers of the formula.
    pub fn plan(&self) -> Result<Plan, Vec<FieldError>> {
        let mut fields = Fields::default();
        let parameters = fields.count("parameters", &self.parameters, MAX_PARAMETERS, "1.5B");
        let typed_activations = fields.count("activations", &self.activations, MAX_PARAMETERS, "5M");
        let width = fields.width(&self.bytes);
        let (batch, length) = (fields.size("batch", &self.batch), fields.size("length", &self.length));
        let lora_rank = fields.size("lora_rank", &self.lora_rank);
        let loss_chunks = fields.size("loss_chunks", &self.loss_chunks);
        let sharding = self.sharding(&mut fields);
        let config = fields.keep(filled(&self.config).map(Config::read).transpose()).flatten();
        let architecture = config.as_ref().and_then(|config| config.architecture.as_ref().ok());
        let shape = self.shape(architecture, &mut fields);
        if !fields.errors.is_empty() {
            return Err(fields.errors);
        }
        let shape = shape.map(Shape::completed).transpose().map_err(|error| vec![error])?;
        let model = match (&shape, parameters) {
            (Some(shape), _) => {
                let vision = architecture.and_then(|architecture| architecture.vision.as_ref());
                let tower = vision.map(|(multimodal, vision)| multimodal.tower(vision, shape.hidden_size));
                Model::new(shape, tower.unwrap_or_default())
            }
            (None, Some(count)) => Model::new(&Shape::usual(count as f64), Vec::new()),
            (None, None) => return Err(vec![missing_model(config.as_ref())]),
        };
        let (recipe, weights) = self.types(width, config.as_ref()).map_err(|error| vec![error])?;
        Ok(Plan {
            parameters: parameters.map_or(model.parameters(), |count| count as f64),
            config,
            shape,
            model,
            typed_activations: typed_activations.map(|values| values as f64),
            recipe,
            weights,
            batch: batch.unwrap_or(1) as f64,
            length: length.unwrap_or(DEFAULT_LENGTH) as f64,
            optimizer: self.optimizer.unwrap_or_default(),
            lora_rank: lora_rank.filter(|_| !self.inference).map(|rank| rank as u32),
            sharding,
            loss_chunks: loss_chunks.unwrap_or(1) as f64,
            is_fused: self.fused,
            offloads_optimizer: self.offload_optimizer,
            checkpoints: self.checkpoint,
            has_flash_attention: self.flash_attention,
            accumulates: self.accumulate,
            uses_ddp: self.ddp,
            is_inference: self.inference,
        })
    }

    /// What is typed overrides the config. None where neither gives a size.
    fn shape(&self, architecture: Option<&Architecture>, fields: &mut Fields) -> Option<Shape> {
        let mut shape = match architecture {
            Some(architecture) => architecture.shape.clone(),
            // One head with the whole width gives the same sizes as any number of them.
            None => {
                Shape { num_attention_heads: filled(&self.kv_heads).is_none().into(), ..Shape::default() }
                    .with_block(BlockKind::default())
            }
        };
        let mut has_sizes = architecture.is_some();
        for (field, text, size) in [
            ("layers", &self.layers, &mut shape.num_hidden_layers),
            ("hidden", &self.hidden, &mut shape.hidden_size),
            ("intermediate", &self.intermediate, &mut shape.intermediate_size),
            ("heads", &self.heads, &mut shape.num_attention_heads),
            ("kv_heads", &self.kv_heads, &mut shape.num_key_value_heads),
            ("vocabulary", &self.vocabulary, &mut shape.vocab_size),
        ] {
            if let Some(typed) = fields.size(field, text) {
                (*size, has_sizes) = (typed, true);
            }
        }
        shape.tie_word_embeddings |= self.tied;
        has_sizes.then(|| self.block.into_iter().fold(shape, Shape::with_block))
    }

    fn sharding(&self, fields: &mut Fields) -> Option<Sharding> {
        let ranks = fields.size("ranks", &self.ranks);
        let stage = fields.count("zero_stage", &self.zero_stage, LAST_ZERO_STAGE, "2");
        if stage.is_some() && filled(&self.ranks).is_none() {
            fields.errors.push(FieldError::new("ranks", "Give the number of ranks to shard over."));
        }
        let stage = stage.map_or(ZeroStage::DEFAULT, |stage| ZeroStage(stage as u32));
        if self.inference && !stage.shards(Category::Parameters) {
            fields
                .errors
                .push(FieldError::new("zero_stage", "In inference only stage 3 has anything to shard."));
        }
        ranks.filter(|&ranks| ranks > 1).map(|ranks| Sharding { ranks: ranks as f64, stage })
    }

    /// The recipe and the weights' type. Training is in pure bfloat16 only where that is asked for by name.
    fn types(
        &self,
        width: Option<Width>,
        config: Option<&Config>,
    ) -> Result<(Recipe, Option<WeightType>), FieldError> {
        let is_frozen = self.inference || filled(&self.lora_rank).is_some();
        let stored = config.and_then(|config| config.quantisation.as_ref()?.weights).filter(|_| is_frozen);
        let (field, weights) = match (self.weights, width) {
            (None, Some(Width::Quantised(weights))) => ("bytes", Some(weights)),
            _ => ("weights", self.weights.or(stored)),
        };
        let is_16_bit =
            width.map_or(config.is_some_and(|config| config.is_16_bit), |width| width != Width::Float32);
        let recipe = match self.precision {
            // Without an optimizer there are no master weights.
            Some(Recipe::Mixed) if self.inference => Recipe::Bfloat16,
            Some(recipe) => recipe,
            None if width == Some(Width::Float32) => Recipe::Float32,
            None if weights.is_some() || (is_16_bit && is_frozen) => Recipe::Bfloat16,
            None if is_16_bit => Recipe::Mixed,
            None => Recipe::Float32,
        };
        let message = match (weights, recipe) {
            (Some(WeightType::Int8 | WeightType::Int4), _) if !is_frozen => {
                "Quantised weights cannot be trained. Give a LoRA rank, or estimate inference."
            }
            (Some(WeightType::Bfloat16), Recipe::Float32) => {
                "The float32 recipe has no 16-bit weights. Choose another."
            }
            (Some(WeightType::Bfloat16), Recipe::Mixed) if !is_frozen => {
                "The mixed recipe trains float32 weights. Choose pure bfloat16, or give a LoRA rank."
            }
            _ => return Ok((recipe, weights)),
        };
        Err(FieldError::new(field, message))
    }
}

fn missing_model(config: Option<&Config>) -> FieldError {
    match config.and_then(|config| config.architecture.as_ref().err()) {
        Some(reason) => {
            FieldError::new("config", format!("{reason} Give its number of parameters for a rough estimate."))
        }
        None => FieldError::new(
            "parameters",
            "Give the number of parameters, such as 1.5B, or the model's shape: its config, or its layers, \
             hidden size and vocabulary.",
        ),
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

    fn width(&mut self, text: &Option<String>) -> Option<Width> {
        let text = filled(text)?.to_lowercase();
        self.keep(match (text.as_str(), text.parse()) {
            ("fp32" | "float32", _) | (_, Ok(4.0)) => Ok(Width::Float32),
            ("bf16" | "bfloat16" | "fp16" | "float16", _) | (_, Ok(2.0)) => Ok(Width::Half),
            (_, Ok(1.0)) => Ok(Width::Quantised(WeightType::Int8)),
            (_, Ok(0.5_f64)) => Ok(Width::Quantised(WeightType::Int4)),
            _ => Err(FieldError::new("bytes", "Give the bytes of a value, not its bits: 4, 2, 1 or 0.5.")),
        })
    }
}

fn filled(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}
