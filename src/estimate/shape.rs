//! Everything about a transformer that decides its memory. Most fields have the names of a `config.json`.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::layer::{Kernel, Norm};
use crate::text::FieldError;

/// Far above any width, length or batch, so that only a slip of the finger is refused.
pub const MAX_SIZE: f64 = 1e8;
const MAX_LAYERS: u64 = 10_000;
/// The usual width of a plain MLP, in hidden sizes.
const PLAIN_WIDTH: u64 = 4;
/// Language models are about this many times as wide as they are deep.
const USUAL_ASPECT: f64 = 128.0;
/// A usual block has this many times the square of the hidden size in weights.
const USUAL_BLOCK_SQUARES: f64 = 12.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum BlockKind {
    /// A gated MLP and RMSNorm, as in Llama, Qwen, Mistral and Gemma
    #[default]
    Llama,
    /// A plain MLP and LayerNorm, as in GPT-2 and BERT
    Gpt,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    #[default]
    Decoder,
    Encoder,
    EncoderDecoder,
    Vision,
}

/// A size of 0 means that there is no such part, or that [`Shape::completed`] works it out.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Shape {
    pub layout: Layout,
    pub num_hidden_layers: u64,
    pub num_decoder_layers: u64,
    pub hidden_size: u64,
    pub dropout: f64,

    // The embeddings and the output head.
    pub vocab_size: u64,
    pub tie_word_embeddings: bool,
    /// Only where positions have a learned table.
    pub max_position_embeddings: u64,
    pub extra_positions: u64,
    pub type_vocab_size: u64,
    /// The embedding's width, which is projected if it is not the hidden size.
    pub word_embed_proj_dim: u64,
    pub final_logit_softcapping: f64,

    // Norms.
    pub norm: Norm,
    pub block_norms: u64,
    pub has_embedding_norm: bool,
    pub has_final_norm: Option<bool>,
    pub use_qk_norm: bool,
    pub parallel_attn: bool,
    pub num_ln_in_parallel_attn: u64,

    // Biases: on all linear layers of a block, or on some.
    pub bias: bool,
    pub attention_bias: bool,
    pub qkv_bias: bool,
    pub output_bias: bool,
    pub mlp_bias: bool,
    pub lm_head_bias: bool,

    // Attention.
    pub attention: Kernel,
    pub num_attention_heads: u64,
    pub num_key_value_heads: u64,
    pub head_dim: u64,
    pub multi_query: bool,
    /// Falcon's, under which `num_kv_heads` counts in spite of `multi_query`.
    pub new_decoder_architecture: bool,
    pub num_kv_heads: u64,
    pub has_fused_qkv: bool,
    /// How many more tensors as wide as the queries its code keeps, by changing their layout.
    pub attention_copies: u64,
    pub attention_dropout: f64,
    pub attn_logit_softcapping: f64,
    pub add_cross_attention: bool,
    pub relative_attention_num_buckets: u64,
    pub has_buckets_in_each_layer: bool,

    // Latent attention.
    pub q_lora_rank: u64,
    pub kv_lora_rank: u64,
    pub qk_nope_head_dim: u64,
    pub qk_rope_head_dim: u64,
    pub v_head_dim: u64,

    // Which layers see only a window.
    pub sliding_window: u64,
    pub use_sliding_window: Option<bool>,
    pub layer_types: Vec<String>,
    /// Every so many layers, one sees everything.
    pub sliding_window_pattern: u64,
    pub first_window_layer: u64,
    pub max_window_layers: Option<u64>,

    // The MLP.
    pub intermediate_size: u64,
    pub hidden_act: String,
    pub is_gated: bool,
    pub has_fused_gate: bool,

    // Experts.
    pub num_experts: u64,
    pub num_experts_per_tok: u64,
    pub moe_intermediate_size: u64,
    pub n_shared_experts: u64,
    /// Qwen's shared expert, which has a gate of its own.
    pub shared_expert_intermediate_size: u64,
    /// gpt-oss's, which have biases and a written-out activation.
    pub has_clamped_experts: bool,
    pub first_k_dense_replace: u64,
    pub decoder_sparse_step: u64,
    pub mlp_only_layers: BTreeSet<u64>,
    pub moe_layers: BTreeSet<u64>,

    // A vision tower.
    pub image_size: u64,
    pub patch_size: u64,
    pub num_channels: u64,
    pub vision_use_head: bool,
    pub projector_input_dim: u64,
    pub projector_output_dim: u64,
    pub vision_output_dim: u64,
}

impl Shape {
    /// Stands in for a model of which only the size is known. It has no vocabulary.
    pub fn usual(parameters: f64) -> Self {
        let hidden = (parameters * USUAL_ASPECT / USUAL_BLOCK_SQUARES).cbrt();
        let sizes = Self {
            num_hidden_layers: (hidden / USUAL_ASPECT).ceil() as u64,
            hidden_size: hidden.ceil() as u64,
            num_attention_heads: 1,
            ..Self::default()
        };
        sizes.with_block(BlockKind::Llama).with_implied_sizes()
    }

    pub fn with_block(self, kind: BlockKind) -> Self {
        let is_gated = kind == BlockKind::Llama;
        Self { is_gated, norm: if is_gated { Norm::Rms } else { Norm::Layer }, ..self }
    }

    /// With the sizes that the others imply. An error names the form's field that would mend it.
    pub fn completed(self) -> Result<Self, FieldError> {
        let Self { hidden_size: hidden, num_attention_heads: heads, .. } = self;
        for (field, is_missing, what) in [
            ("layers", self.num_hidden_layers == 0, "the number of layers"),
            ("hidden", hidden == 0, "the hidden size"),
            ("heads", heads == 0, "the number of heads beside that of KV heads"),
            (
                "vocabulary",
                self.vocab_size == 0 && self.layout != Layout::Vision,
                "the size of the vocabulary",
            ),
        ] {
            if is_missing {
                return Err(FieldError::new(field, format!("A shape needs {what}.")));
            }
        }
        if self.num_hidden_layers.max(self.num_decoder_layers) > MAX_LAYERS {
            return Err(FieldError::outside("layers", &(1..=MAX_LAYERS)));
        }
        if self.head_dim == 0 && self.kv_lora_rank == 0 && !hidden.is_multiple_of(heads) {
            return Err(FieldError::new(
                "heads",
                format!("Give a number that divides the hidden size, {hidden}."),
            ));
        }
        if self.num_experts > 0 && self.num_experts_per_tok > self.num_experts {
            return Err(FieldError::new(
                "config",
                "It routes each token to more experts than it has. Correct num_experts_per_tok.",
            ));
        }
        let shape = self.with_implied_sizes();
        if !heads.is_multiple_of(shape.num_key_value_heads) {
            return Err(FieldError::new(
                "kv_heads",
                format!("Give a number that divides the {heads} heads."),
            ));
        }
        Ok(shape)
    }

    fn with_implied_sizes(mut self) -> Self {
        let imply = |size: &mut u64, implied: u64| *size = if *size == 0 { implied } else { *size };
        // T5 names its gate and its activation in one word, where `gelu` is the written-out one.
        if let Some(activation) = self.hidden_act.strip_prefix("gated-") {
            self.is_gated = true;
            self.hidden_act = if activation == "gelu" { "gelu_new" } else { activation }.to_owned();
        }
        // A gated MLP is usually as much narrower as keeps its three matrices the size of two.
        let plain_width = PLAIN_WIDTH * self.hidden_size;
        let usual_width =
            if self.is_gated { (plain_width as f64 * 2.0 / 3.0).round() as u64 } else { plain_width };
        imply(&mut self.intermediate_size, usual_width);
        imply(&mut self.moe_intermediate_size, self.intermediate_size);
        imply(&mut self.word_embed_proj_dim, self.hidden_size);
        imply(&mut self.num_decoder_layers, self.num_hidden_layers);
        imply(&mut self.head_dim, self.hidden_size / self.num_attention_heads);
        imply(
            &mut self.num_key_value_heads,
            if self.new_decoder_architecture { self.num_kv_heads } else { self.multi_query.into() },
        );
        imply(&mut self.num_key_value_heads, self.num_attention_heads);
        imply(&mut self.num_ln_in_parallel_attn, if self.new_decoder_architecture { 2 } else { 1 });
        imply(
            &mut self.block_norms,
            if self.parallel_attn && self.num_ln_in_parallel_attn != 2 { 1 } else { 2 },
        );
        imply(&mut self.decoder_sparse_step, 1);
        self
    }

    /// The most tokens that a layer attends to, if that is limited.
    pub fn window(&self, layer: u64) -> Option<u64> {
        let is_windowed = match self.layer_types.get(layer as usize) {
            Some(kind) => kind != "full_attention",
            None => {
                (self.first_window_layer..self.max_window_layers.unwrap_or(u64::MAX)).contains(&layer)
                    && !(layer + 1).is_multiple_of(self.sliding_window_pattern)
            }
        };
        let has_window = self.sliding_window > 0 && self.use_sliding_window != Some(false);
        (has_window && is_windowed).then_some(self.sliding_window)
    }

    pub fn has_experts(&self, layer: u64) -> bool {
        let is_listed = if self.moe_layers.is_empty() {
            layer >= self.first_k_dense_replace && (layer + 1).is_multiple_of(self.decoder_sparse_step)
        } else {
            self.moe_layers.contains(&layer)
        };
        self.num_experts > 0 && is_listed && !self.mlp_only_layers.contains(&layer)
    }
}
