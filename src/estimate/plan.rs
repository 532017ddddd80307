//! A model and the way it is run, with the sizes of its weights that follow.

use super::config::Config;
use super::layer::Layer;
use super::model::Model;
use super::recipe::{BFLOAT16_BYTES, Recipe};
use super::shape::Shape;
use crate::model::Category;
use crate::training::{ADAPTER_ELEMENT_BYTES, Matrix, Optimizer, WeightType, ZeroStage};

#[derive(Clone, Copy, Debug)]
pub struct Sharding {
    pub ranks: f64,
    pub stage: ZeroStage,
}

/// Counts are floats, so that no product of them overflows.
#[derive(Clone, Debug)]
pub struct Plan {
    pub config: Option<Config>,
    /// Without it, `model` is a usual one of its size.
    pub shape: Option<Shape>,
    pub model: Model,
    /// N. A typed one stands even where the shape has another.
    pub parameters: f64,
    /// Without it, A comes from the shape or else from the rough fit.
    pub typed_activations: Option<f64>,
    pub recipe: Recipe,
    pub weights: Option<WeightType>,
    pub batch: f64,
    pub length: f64,
    pub optimizer: Optimizer,
    pub lora_rank: Option<u32>,
    pub sharding: Option<Sharding>,
    pub loss_chunks: f64,
    pub is_fused: bool,
    pub offloads_optimizer: bool,
    pub checkpoints: bool,
    pub has_flash_attention: bool,
    pub accumulates: bool,
    pub uses_ddp: bool,
    pub is_inference: bool,
}

impl Plan {
    pub fn tokens(&self) -> f64 {
        self.batch * self.length
    }

    pub fn quantised(&self) -> Option<WeightType> {
        self.weights.filter(|&weights| weights != WeightType::Bfloat16)
    }

    pub fn has_experts(&self) -> bool {
        self.model.block_layers().any(|layer| matches!(layer, Layer::Experts(_)))
    }

    /// Of a weight that is not quantised.
    pub fn weight_bytes(&self) -> f64 {
        if self.weights == Some(WeightType::Bfloat16) { BFLOAT16_BYTES } else { self.recipe.wide_bytes() }
    }

    /// Of a weight as forward meets it, and so of the values between the blocks. FSDP casts before it gathers.
    pub fn working_bytes(&self) -> f64 {
        if self.shards(Category::Gradients) { self.recipe.compute_bytes() } else { self.weight_bytes() }
    }

    /// Of a trained value, its gradient and each of its optimizer's values.
    pub fn trained_bytes(&self) -> f64 {
        self.lora_rank.map_or(self.weight_bytes(), |_| ADAPTER_ELEMENT_BYTES as f64)
    }

    pub fn shards(&self, category: Category) -> bool {
        self.sharding.is_some_and(|sharding| sharding.stage.shards(category))
    }

    pub fn ranks(&self) -> f64 {
        self.sharding.map_or(1.0, |sharding| sharding.ranks)
    }

    /// What the model's weights are multiplied by, so that they come to N.
    pub fn scale(&self) -> f64 {
        self.parameters / self.model.parameters()
    }

    pub fn trained_parameters(&self) -> f64 {
        match self.lora_rank {
            Some(_) => self.model.sum(|layer| self.trained_in(layer)),
            None => self.parameters,
        }
    }

    pub fn trained_in(&self, layer: Layer) -> f64 {
        match (self.lora_rank, layer) {
            (None, _) => layer.parameters(),
            // PEFT joins an expert's gate and up projections, and gives them one adapter of twice the rank.
            (Some(rank), Layer::Experts(experts)) => {
                let [_, up, down] = experts.matrices();
                let joined = Matrix { outputs: 2.0 * up.outputs, ..up };
                experts.count * (2.0 * joined.adapter_elements(rank) + down.adapter_elements(rank))
            }
            (Some(rank), _) => layer.over_matrices(|matrix| matrix.adapter_elements(rank)),
        }
    }

    /// All of the model's weights, where those that are not quantised have `value_bytes` each.
    pub fn model_bytes(&self, value_bytes: f64) -> f64 {
        let layers = self.model.sum(|layer| self.layer_bytes(layer, value_bytes));
        (layers + self.model.own_head_elements() * value_bytes) * self.scale()
    }

    pub fn layer_bytes(&self, layer: Layer, value_bytes: f64) -> f64 {
        let saved_bytes = |weights| {
            layer.over_matrices(|matrix| matrix.elements() * value_bytes - matrix.bytes_as(weights))
        };
        let quantised =
            self.quantised().filter(|_| !matches!(layer, Layer::Experts(_)) || self.is_stored_quantised());
        layer.parameters() * value_bytes - quantised.map_or(0.0, saved_bytes)
    }

    /// Whether the checkpoint comes quantised. Quantising on loading leaves experts out: they are no linear layers.
    pub fn is_stored_quantised(&self) -> bool {
        self.config.as_ref().and_then(|config| config.quantisation.as_ref()?.weights) == self.weights
    }
}
