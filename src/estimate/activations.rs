//! What forward keeps for backward, and what backward needs beside it, in bytes for each token.
//!
//! The counts are those of the tensors that autograd saves in uncompiled Hugging Face models. For example, a
//! Llama block in bfloat16 keeps for each of its two norms the input in float32, the normalised value and the
//! output; the queries, keys, values and output of attention; and four values for each unit of its MLP.

use super::layer::{Attention, Input, Kernel, Layer, Nonlinearity, Norm};
use super::model::sum;
use super::plan::Plan;
use super::recipe::{FLOAT32_BYTES, Recipe};
use crate::training::Matrix;

/// Dropout's mask has a byte for each value.
const MASK_BYTES: f64 = 1.0;
/// A written-out GELU keeps these beside its input.
const WRITTEN_OUT_VALUES: f64 = 3.0;
/// An expert keeps its gathered input and its output, before and after the tokens are put back in order.
const ROUTED_COPIES: f64 = 3.0;
/// Backward through a layer holds the gradients of its output and of its input.
const GRADIENTS_AT_ONCE: f64 = 2.0;
/// Without backward, a block holds its input, the sum after attention, the normalised sum and the embedding.
const LIVE_HIDDEN_STATES: f64 = 4.0;
/// It also holds its MLP's gate, the up projection and their product.
const LIVE_WIDE_VALUES: f64 = 3.0;

impl Plan {
    /// All that is alive at the end of forward.
    pub fn saved_bytes(&self) -> f64 {
        let in_blocks = if self.checkpoints {
            self.model.block_count() * self.model.hidden * self.working_bytes()
        } else {
            self.model.sum_in_blocks(|layer| self.saved_by(layer))
        };
        let head_input = if self.lora_rank.is_some() { 0.0 } else { self.model.head.inputs };
        let outer = sum(&self.model.outer, |layer| self.saved_by(layer));
        in_blocks + outer + head_input * self.recipe.compute_bytes() + self.saved_by_loss()
    }

    pub fn saved_by_loss(&self) -> f64 {
        let (head, compute) = (self.model.head, self.recipe.compute_bytes());
        let log_probabilities = match self.recipe {
            _ if head.has_float32_loss => FLOAT32_BYTES,
            Recipe::Mixed => compute + FLOAT32_BYTES,
            Recipe::Float32 | Recipe::Bfloat16 => compute,
        };
        let capped = if head.has_capped_logits { compute } else { 0.0 };
        head.vocabulary * (log_probabilities + capped) / self.loss_chunks
    }

    /// The gradients of the log-probabilities and of the logits.
    pub fn loss_temporaries(&self) -> f64 {
        let head = self.model.head;
        let value_bytes = if head.has_float32_loss { FLOAT32_BYTES } else { self.recipe.compute_bytes() };
        GRADIENTS_AT_ONCE * head.vocabulary * value_bytes / self.loss_chunks
    }

    pub fn saved_by_one_block(&self) -> f64 {
        self.model.largest_block(|layer| self.saved_by(layer))
    }

    /// The gradients at a block's widest point.
    pub fn block_temporaries(&self) -> f64 {
        GRADIENTS_AT_ONCE * self.widest_value()
    }

    /// What reading a prompt needs: one block's values at a time, and the keys and values beyond a window, which
    /// are dropped only at the next token.
    pub fn prompt_token_bytes(&self) -> f64 {
        let all = self.model.sum_in_blocks(|layer| match layer {
            Layer::Attention(attention) => attention.cached,
            _ => 0.0,
        });
        let beyond_windows = (all - self.cached_values() / self.length) * self.recipe.compute_bytes();
        let hidden_states = LIVE_HIDDEN_STATES * self.model.hidden * self.working_bytes();
        LIVE_WIDE_VALUES * self.widest_value() + hidden_states + beyond_windows
    }

    /// For a whole sequence, since a layer with a window keeps no more than that.
    pub fn cached_values(&self) -> f64 {
        self.model.sum_in_blocks(|layer| match layer {
            Layer::Attention(Attention { cached, window, .. }) => {
                cached * self.length.min(window.unwrap_or(f64::MAX))
            }
            _ => 0.0,
        })
    }

    /// The copies of weights that forward makes and backward needs, whatever the number of tokens.
    pub fn weight_copy_bytes(&self) -> f64 {
        let compute = self.recipe.compute_bytes();
        let casts = |elements: f64| if self.working_bytes() > compute { elements * compute } else { 0.0 };
        let of_layer = |layer| match layer {
            Layer::Linear { matrix, .. } if self.quantised().is_none() => casts(matrix.elements()),
            // An expert's adapter is added to a copy of its weights.
            Layer::Experts(_) if self.lora_rank.is_some() => {
                layer.over_matrices(Matrix::elements) * self.working_bytes()
            }
            _ => 0.0,
        };
        // Autocast caches the copies of trained weights until forward ends, so checkpointing frees only frozen ones.
        let in_blocks = if self.checkpoints && self.lora_rank.is_some() {
            self.model.largest_block(of_layer)
        } else {
            self.model.sum_in_blocks(of_layer)
        };
        (in_blocks + casts(self.model.head.elements())) * self.scale()
    }

    /// With a padding mask, each sequence needs a position bias of its own.
    pub fn padding_bytes(&self) -> f64 {
        let pairs = |layer| match layer {
            Layer::Attention(Attention { has_position_bias: true, heads, .. }) => {
                heads * self.length * self.length
            }
            _ => 0.0,
        };
        let pairs =
            if self.checkpoints { self.model.largest_block(pairs) } else { self.model.sum_in_blocks(pairs) };
        pairs * (self.batch - 1.0) * self.recipe.compute_bytes()
    }

    pub fn keeps_scores(&self, attention: Attention) -> bool {
        attention.kernel != Kernel::Fused && !self.has_flash_attention
    }

    fn widest_value(&self) -> f64 {
        let (compute, wide) = (self.recipe.compute_bytes(), self.recipe.wide_bytes());
        let bytes = self.model.block_layers().map(|layer| match layer {
            Layer::Nonlinearity(function) => {
                function.width * if function.is_written_out { wide } else { compute }
            }
            Layer::Experts(experts) => {
                experts.active * experts.nonlinearity.width.max(experts.hidden) * self.working_bytes()
            }
            Layer::Attention(attention) if self.keeps_scores(attention) => {
                attention.heads * self.length * self.softmax_bytes(attention)
            }
            Layer::Attention(attention) if attention.has_position_bias => {
                attention.heads * self.length * compute
            }
            _ => 0.0,
        });
        bytes.fold(0.0, f64::max)
    }

    fn saved_by(&self, layer: Layer) -> f64 {
        let (compute, wide) = (self.recipe.compute_bytes(), self.recipe.wide_bytes());
        match layer {
            Layer::Table(_) => 0.0,
            Layer::Dropout { width } => width * MASK_BYTES,
            Layer::Norm { kind, width, .. } => width * self.saved_by_norm(kind),
            Layer::Linear { matrix, input, .. } => self.saved_by_linear(matrix, input),
            Layer::Attention(attention) => self.saved_by_attention(attention),
            Layer::Nonlinearity(function) => function.saved_bytes(compute, wide),
            // Autocast leaves the experts' grouped products in the weights' type.
            Layer::Experts(experts) => {
                let (function, bytes) = (experts.nonlinearity, self.working_bytes());
                let around = (ROUTED_COPIES * experts.hidden + function.width) * bytes;
                experts.active * (around + function.saved_bytes(bytes, bytes))
            }
        }
    }

    fn saved_by_norm(&self, kind: Norm) -> f64 {
        // The normalised value is needed only for the gradient of the norm's weight.
        let normalised = |bytes| if self.lora_rank.is_some() { 0.0 } else { bytes };
        match kind {
            Norm::Layer => self.recipe.wide_bytes(),
            Norm::NarrowRms if self.working_bytes() < FLOAT32_BYTES => {
                self.saved_by_norm(Norm::Rms) + self.working_bytes()
            }
            Norm::Rms | Norm::NarrowRms => FLOAT32_BYTES + normalised(self.working_bytes()),
            Norm::WideRms => FLOAT32_BYTES + normalised(FLOAT32_BYTES),
            Norm::WideLayer => 2.0 * FLOAT32_BYTES + normalised(FLOAT32_BYTES),
        }
    }

    /// A layer whose input has another type than it computes in keeps a copy of its own.
    fn saved_by_linear(&self, matrix: Matrix, input: Input) -> f64 {
        let compute = self.recipe.compute_bytes();
        let (value_bytes, is_copied) = match (self.lora_rank, self.recipe) {
            (Some(_), Recipe::Bfloat16) => (self.trained_bytes(), true),
            (Some(_), Recipe::Mixed) => (compute, true),
            _ => (compute, input == Input::Shared && self.working_bytes() > compute),
        };
        let inputs = if is_copied || input == Input::Own { matrix.inputs } else { 0.0 };
        (inputs + self.lora_rank.map_or(0.0, f64::from)) * value_bytes
    }

    fn saved_by_attention(&self, attention: Attention) -> f64 {
        let Attention { heads, queries, keys_and_values, outputs, copies, .. } = attention;
        let compute = self.recipe.compute_bytes();
        let keeps_scores = self.keeps_scores(attention);
        let is_masked =
            !self.has_flash_attention && attention.window.is_some_and(|window| window <= self.length);
        // With a mask or without a fused kernel, grouped keys and values are repeated for every head.
        let repeated = if is_masked || keeps_scores { queries + outputs } else { 0.0 };
        let pair_bytes = if keeps_scores {
            heads * self.saved_by_score(attention)
        } else if attention.has_position_bias {
            // The sequences of a batch share it.
            heads * compute / self.batch
        } else if is_masked {
            compute
        } else {
            0.0
        };
        (queries + keys_and_values.max(repeated) + outputs + copies) * compute + self.length * pair_bytes
    }

    fn saved_by_score(&self, attention: Attention) -> f64 {
        let (compute, softmax) = (self.recipe.compute_bytes(), self.softmax_bytes(attention));
        let parts = [
            (true, softmax),
            (attention.has_dropout || softmax > compute, compute),
            (attention.has_dropout, MASK_BYTES),
            (attention.has_capped_scores, compute),
        ];
        parts.into_iter().filter_map(|(is_kept, bytes)| is_kept.then_some(bytes)).sum()
    }

    fn softmax_bytes(&self, attention: Attention) -> f64 {
        if attention.kernel == Kernel::EagerWithSinks { self.recipe.wide_bytes() } else { FLOAT32_BYTES }
    }
}

impl Nonlinearity {
    /// Its input and, with a gate, the two factors. Autocast takes a written-out one's power in `wide_bytes`.
    fn saved_bytes(self, value_bytes: f64, wide_bytes: f64) -> f64 {
        let (steps, output) = if self.is_written_out {
            (WRITTEN_OUT_VALUES * wide_bytes, wide_bytes)
        } else {
            (0.0, value_bytes)
        };
        let factors = if self.is_gated { output + value_bytes } else { 0.0 };
        self.width * (value_bytes + steps + factors)
    }
}
