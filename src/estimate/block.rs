//! The layers of one transformer block, from the shape.

use super::layer::{Attention, Experts, Input, Kernel, Layer, Nonlinearity, Norm};
use super::shape::{Layout, Shape};

const WRITTEN_OUT_ACTIVATIONS: [&str; 2] = ["gelu_new", "gelu_fast"];

/// What tells a model's blocks apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Variant {
    pub is_decoder: bool,
    pub window: Option<u64>,
    pub has_experts: bool,
}

impl Shape {
    pub fn block(&self, variant: Variant) -> Vec<Layer> {
        let norm = Layer::norm(self.norm, self.hidden_size);
        let dropout = self.dropout_over(self.hidden_size);
        let mut layers = vec![norm; self.block_norms as usize];
        let attention = self.attention_layer(variant);
        layers.extend(if self.kv_lora_rank > 0 { self.latent(attention) } else { self.projected(attention) });
        layers.extend(dropout);
        if self.add_cross_attention || (self.layout == Layout::EncoderDecoder && variant.is_decoder) {
            layers.push(norm);
            layers.extend(self.projected(Attention { has_position_bias: false, ..attention }));
            layers.extend(dropout);
        }
        // With one norm in a block, attention and the MLP read the same input.
        let input = if self.block_norms == 1 { Input::Shared } else { Input::Own };
        layers.extend(if variant.has_experts {
            self.mixture()
        } else {
            self.mlp(self.intermediate_size, input)
        });
        layers.extend(dropout);
        layers
    }

    pub fn dropout_over(&self, width: u64) -> Option<Layer> {
        (self.dropout > 0.0).then_some(Layer::Dropout { width: width as f64 })
    }

    pub fn nonlinearity(&self, width: u64) -> Nonlinearity {
        let is_written_out = WRITTEN_OUT_ACTIVATIONS.contains(&self.hidden_act.as_str());
        Nonlinearity { width: width as f64, is_gated: self.is_gated, is_written_out }
    }

    fn attention_layer(&self, variant: Variant) -> Attention {
        let queries = (self.num_attention_heads * self.head_dim) as f64;
        let keys_and_values = (2 * self.num_key_value_heads * self.head_dim) as f64;
        // PyTorch's fused kernels cannot cap the scores.
        let has_capped_scores = self.attn_logit_softcapping > 0.0;
        Attention {
            kernel: if has_capped_scores { Kernel::Eager } else { self.attention },
            heads: self.num_attention_heads as f64,
            queries,
            keys_and_values,
            outputs: queries,
            copies: self.attention_copies as f64 * queries,
            cached: if variant.is_decoder { keys_and_values } else { 0.0 },
            window: variant.window.map(|tokens| tokens as f64),
            has_position_bias: self.relative_attention_num_buckets > 0,
            has_capped_scores,
            has_dropout: self.attention_dropout > 0.0,
        }
    }

    /// Attention between its usual projections.
    fn projected(&self, attention: Attention) -> Vec<Layer> {
        let [queries, keys] =
            [self.num_attention_heads, self.num_key_value_heads].map(|heads| heads * self.head_dim);
        let has_bias = self.bias || self.attention_bias;
        let project = |width, input| Layer::linear(self.hidden_size, width, has_bias || self.qkv_bias, input);
        let mut layers = if self.has_fused_qkv {
            vec![project(queries + 2 * keys, Input::Own)]
        } else {
            vec![project(queries, Input::Own), project(keys, Input::Shared), project(keys, Input::Shared)]
        };
        if self.use_qk_norm {
            layers.extend([queries, keys].map(|width| {
                // Only Cohere's has weights for each head.
                let weights = if self.norm == Norm::WideLayer { width } else { self.head_dim };
                Layer::Norm { kind: self.norm, width: width as f64, weights: weights as f64 }
            }));
        }
        layers.push(Layer::Attention(attention));
        layers.push(Layer::linear(queries, self.hidden_size, has_bias || self.output_bias, Input::Kept));
        layers
    }

    /// DeepSeek's attention, which expands its keys and values from one narrow vector, and caches only that.
    fn latent(&self, attention: Attention) -> Vec<Layer> {
        let Self { hidden_size: hidden, num_attention_heads: heads, attention_bias: has_bias, .. } = *self;
        let queries = heads * (self.qk_nope_head_dim + self.qk_rope_head_dim);
        let expanded = heads * (self.qk_nope_head_dim + self.v_head_dim);
        let (outputs, cached) = (heads * self.v_head_dim, self.kv_lora_rank + self.qk_rope_head_dim);
        let mut layers = match self.q_lora_rank {
            0 => vec![Layer::linear(hidden, queries, false, Input::Own)],
            rank => vec![
                Layer::linear(hidden, rank, has_bias, Input::Own),
                Layer::norm(self.norm, rank),
                Layer::linear(rank, queries, false, Input::Own),
            ],
        };
        layers.extend([
            Layer::linear(hidden, cached, has_bias, Input::Shared),
            Layer::norm(self.norm, self.kv_lora_rank),
            Layer::linear(self.kv_lora_rank, expanded, false, Input::Own),
            Layer::Attention(Attention {
                queries: queries as f64,
                // The values are a view, which keeps the whole expansion alive.
                keys_and_values: (queries + expanded) as f64,
                outputs: outputs as f64,
                cached: cached as f64,
                ..attention
            }),
            Layer::linear(outputs, hidden, has_bias, Input::Kept),
        ]);
        layers
    }

    fn mlp(&self, width: u64, input: Input) -> Vec<Layer> {
        let has_bias = self.bias || self.mlp_bias;
        let up = |width, input| Layer::linear(self.hidden_size, width, has_bias, input);
        let mut layers = match (self.is_gated, self.has_fused_gate) {
            (true, true) => vec![up(2 * width, input)],
            (true, false) => vec![up(width, input), up(width, Input::Shared)],
            (false, _) => vec![up(width, input)],
        };
        layers.push(Layer::Nonlinearity(self.nonlinearity(width)));
        let dropout = self.dropout_over(width).filter(|_| self.layout == Layout::EncoderDecoder);
        layers.extend(dropout);
        // ReLU keeps its output where other functions keep their input.
        let is_kept = self.hidden_act == "relu" && !self.is_gated && dropout.is_none();
        layers.push(Layer::linear(
            width,
            self.hidden_size,
            has_bias,
            if is_kept { Input::Kept } else { Input::Own },
        ));
        layers
    }

    /// The router, the routed experts and the shared ones.
    fn mixture(&self) -> Vec<Layer> {
        let nonlinearity = self.nonlinearity(self.moe_intermediate_size);
        let mut layers = vec![
            Layer::linear(self.hidden_size, self.num_experts, self.has_clamped_experts, Input::Own),
            Layer::Experts(Experts {
                count: self.num_experts as f64,
                active: self.num_experts_per_tok.max(1) as f64,
                hidden: self.hidden_size as f64,
                nonlinearity: Nonlinearity { is_written_out: self.has_clamped_experts, ..nonlinearity },
                has_bias: self.has_clamped_experts,
            }),
        ];
        if self.n_shared_experts > 0 {
            layers.extend(self.mlp(self.n_shared_experts * self.moe_intermediate_size, Input::Shared));
        }
        if self.shared_expert_intermediate_size > 0 {
            layers.extend(self.mlp(self.shared_expert_intermediate_size, Input::Shared));
            layers.push(Layer::linear(self.hidden_size, 1, false, Input::Shared));
        }
        layers
    }
}
