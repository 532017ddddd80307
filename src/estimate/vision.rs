//! Models that put a vision tower before a language model. Only the tower's weights are counted.

use serde_json::{Value, json};

use super::block::Variant;
use super::layer::{Input, Layer, Norm};
use super::model::Blocks;
use super::shape::Shape;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Multimodal {
    Gemma3,
    Llama4,
    Llava,
}

impl Multimodal {
    pub fn named(model_type: &str) -> Option<Self> {
        match model_type {
            "gemma3" => Some(Self::Gemma3),
            "llama4" => Some(Self::Llama4),
            "llava" => Some(Self::Llava),
            _ => None,
        }
    }

    /// Those of `text_config` and `vision_config`, where they name none.
    pub fn default_families(self) -> [&'static str; 2] {
        match self {
            Self::Gemma3 => ["gemma3_text", "siglip_vision_model"],
            Self::Llama4 => ["llama4_text", "llama4_vision_model"],
            Self::Llava => ["llama", "clip_vision_model"],
        }
    }

    /// What stands for a missing `vision_config`.
    pub fn default_tower(self) -> Value {
        match self {
            Self::Llava => json!({
                "num_hidden_layers": 24, "hidden_size": 1024, "intermediate_size": 4096,
                "num_attention_heads": 16, "image_size": 336, "patch_size": 14,
            }),
            Self::Gemma3 | Self::Llama4 => json!({}),
        }
    }

    /// From the `tie_word_embeddings` of the whole config and of its language model.
    pub fn is_tied(self, whole: Option<bool>, text: bool) -> bool {
        match self {
            Self::Gemma3 => whole.unwrap_or(true),
            Self::Llama4 => text,
            Self::Llava => whole.unwrap_or(false) || text,
        }
    }

    pub fn tower(self, vision: &Shape, text_hidden: u64) -> Vec<Blocks> {
        let hidden = vision.hidden_size;
        let norm = Layer::norm(Norm::Layer, hidden);
        let side = vision.image_size.checked_div(vision.patch_size).unwrap_or(0);
        let patch_values = (vision.patch_size.pow(2)).saturating_mul(vision.num_channels);
        // One more row is the patches' bias, or else a class token, which also has a position and a norm.
        let mut layers =
            vec![Layer::table(patch_values, hidden), Layer::table(side * side + 1, hidden), norm];
        if vision.has_embedding_norm {
            layers.extend([Layer::table(1, hidden), norm]);
        }
        if vision.vision_use_head {
            // It pools with a learned query, in a block that has one norm.
            layers.push(Layer::table(1, hidden));
            layers.extend(Shape { block_norms: 1, ..vision.clone() }.block(Variant::default()));
        }
        let linear = |inputs, outputs, has_bias| Layer::linear(inputs, outputs, has_bias, Input::Own);
        layers.extend(match self {
            Self::Gemma3 => vec![Layer::norm(Norm::WideRms, hidden), Layer::table(hidden, text_hidden)],
            Self::Llama4 => vec![
                linear(vision.intermediate_size, vision.projector_input_dim, false),
                linear(vision.projector_output_dim, vision.projector_output_dim, false),
                linear(vision.vision_output_dim, text_hidden, false),
            ],
            Self::Llava => vec![linear(hidden, text_hidden, true), linear(text_hidden, text_hidden, true)],
        });
        vision.blocks().into_iter().chain([Blocks { count: 1.0, layers }]).collect()
    }
}
