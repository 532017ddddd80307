//! The sentences of an estimate: its recipe, what it takes for granted, and what it does not know.

use super::layer::Layer;
use super::plan::Plan;
use super::recipe::Recipe;
use super::shape::Layout;
use crate::model::{Bytes, Category};
use crate::text::short_count;
use crate::training::WeightType;

/// A typed N may be rounded this much, as "7B" is for 6.74B, and still be that of the shape.
const PARAMETERS_TOLERANCE: f64 = 0.1;

/// The sentences whose condition holds.
fn those_that_apply<const N: usize>(sentences: [(bool, &str); N]) -> impl Iterator<Item = String> {
    sentences.into_iter().filter(|&(applies, _)| applies).map(|(_, sentence)| sentence.to_owned())
}

impl Plan {
    pub fn recipe_sentence(&self) -> String {
        let name = match self.recipe {
            Recipe::Mixed => "Mixed precision",
            Recipe::Bfloat16 if self.is_inference || self.lora_rank.is_some() => "Bfloat16",
            recipe => recipe.title(),
        };
        let wide = if self.recipe == Recipe::Bfloat16 { "16 bits" } else { "float32" };
        let weights = match self.weights {
            None => format!("weights in {wide}"),
            Some(WeightType::Bfloat16) => "weights in 16 bits".to_owned(),
            Some(quantised) => format!("linear layers in {} and other weights in {wide}", quantised.title()),
        };
        let detail = match self.recipe {
            _ if self.is_inference => weights,
            Recipe::Mixed if self.lora_rank.is_some() => {
                format!("frozen {weights}, adapters in float32, and forward in 16 bits")
            }
            _ if self.lora_rank.is_some() => format!("frozen {weights}, and adapters in float32"),
            Recipe::Float32 => "weights, gradients and activations all have 4 bytes a value".to_owned(),
            Recipe::Mixed => "float32 master weights and gradients, and forward in 16 bits".to_owned(),
            Recipe::Bfloat16 => "no master weights, and no float32 optimizer state".to_owned(),
        };
        format!("{name}: {detail}.")
    }

    /// What could make the real peak much higher. While there is any, no verdict says that it fits.
    pub fn unknowns(&self) -> Vec<String> {
        let (has_shape, trains) = (self.shape.is_some(), !self.is_inference);
        let config = self.config.as_ref();
        let refusal = config.and_then(|config| config.architecture.as_ref().err());
        let quantisation = config.and_then(|config| config.quantisation.as_ref());
        let odd_method = quantisation.filter(|read| read.weights.is_none() && self.weights.is_none());
        let mut sentences: Vec<_> = refusal.cloned().into_iter().collect();
        sentences.extend(odd_method.map(|read| {
            format!(
                "The config's quantisation, \"{}\", is not counted: the weights are taken as whole.",
                read.method
            )
        }));
        sentences.extend(those_that_apply([
            (
                !has_shape && trains && self.typed_activations.is_none(),
                "The activations are a rough guess from the number of parameters, and can be wrong by a factor of two or more.",
            ),
            (!has_shape && trains, "The backward temporaries need the model's shape, and are left out."),
            (!has_shape && !trains, "The KV cache needs the model's shape, and is left out."),
            (
                has_shape && (self.scale() - 1.0).abs() > PARAMETERS_TOLERANCE,
                &format!(
                    "The shape has {} parameters, not {}, so its activations may be those of another model.",
                    short_count(self.model.parameters()),
                    short_count(self.parameters)
                ),
            ),
            (
                !self.model.tower.is_empty(),
                &format!(
                    "The vision tower's {} parameters are counted, but not the activations of images.",
                    short_count(self.model.tower_parameters())
                ),
            ),
            (
                self.has_experts() && self.quantised().is_some() && self.is_stored_quantised(),
                "The experts are counted as quantised, but some loaders unpack them to 16 bits.",
            ),
        ]));
        sentences
    }

    pub fn assumptions(&self) -> Vec<String> {
        let (has_shape, trains) = (self.shape.is_some(), !self.is_inference);
        let keeps_scores =
            |layer| matches!(layer, Layer::Attention(attention) if self.keeps_scores(attention));
        let is_eager = self.model.block_layers().any(keeps_scores);
        let has_two_stacks = self.shape.as_ref().is_some_and(|shape| shape.layout == Layout::EncoderDecoder);
        let is_16_bit = self.config.as_ref().is_some_and(|config| config.is_16_bit);
        let stored = self.config.as_ref().and_then(|config| config.quantisation.as_ref()?.weights);
        let divides_model = self.lora_rank.is_some() || self.weights.is_some() || self.checkpoints;
        let allowance = self.allowance_bytes();
        let need = if trains { "A batch with padding" } else { "Reading all prompts at once" };
        those_that_apply([
            (
                is_16_bit && self.recipe == Recipe::Float32,
                "The config's dtype has 16 bits, but this estimate is for float32.",
            ),
            (
                stored.is_some() && stored == self.weights,
                "The weights are quantised as the config's quantization_config says.",
            ),
            (
                self.has_experts() && self.quantised().is_some() && !self.is_stored_quantised(),
                "The experts are not quantised: a loader does that only to plain linear layers.",
            ),
            (
                stored.is_some() && self.weights.is_none(),
                "The config's quantization_config is not applied: quantised weights cannot be trained without LoRA.",
            ),
            (
                !has_shape && (divides_model || self.shards(Category::Gradients)),
                "The blocks are taken to be those of a usual language model of this size.",
            ),
            (
                has_shape && trains && !is_eager && self.typed_activations.is_none(),
                "The model is not compiled, has fused attention, and takes a loss over the vocabulary at every token.",
            ),
            (
                is_eager,
                "By default this architecture has attention scores for every pair of tokens. Flash attention has none.",
            ),
            (has_two_stacks, "The source and the target both have the given length."),
            (self.lora_rank.is_some(), "Every linear layer but the output head has an adapter."),
            (self.sharding.is_some(), "The sizes are those of one rank, and so is the batch."),
            (self.offloads_optimizer && trains, "The optimizer's state and its step are on the host."),
            (
                allowance > 0,
                &format!("{need} can need about {} more, which a verdict allows for.", Bytes(allowance)),
            ),
            (true, "The CUDA context, library workspaces and fragmentation come on top."),
        ])
        .collect()
    }
}
