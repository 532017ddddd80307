//! The pieces that every architecture is built from. Sizes are floats, so that no product of them overflows.

use serde::Deserialize;

use crate::training::Matrix;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Norm {
    /// PyTorch's LayerNorm, which is one kernel and has a bias.
    #[default]
    Layer,
    /// Written out in float32, and cast back before its weight is applied.
    Rms,
    /// T5's, which casts only for the variance, and so keeps a 16-bit input in both types.
    NarrowRms,
    /// Gemma's, which applies its weight in float32 too.
    WideRms,
    /// Cohere's LayerNorm, written out in float32 and without a bias.
    WideLayer,
}

/// How attention is computed by default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kernel {
    #[default]
    Fused,
    /// It keeps a score for each pair of tokens, and takes their softmax in float32.
    Eager,
    /// gpt-oss's, with a learned score for each head and the softmax in the scores' own type.
    EagerWithSinks,
}

/// Who else has a linear layer's input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    Own,
    /// An earlier linear layer reads it too, as the query's does the key's.
    Shared,
    /// The layer that made it keeps it anyway.
    Kept,
}

#[derive(Clone, Copy, Debug)]
pub struct Attention {
    pub kernel: Kernel,
    pub heads: f64,
    /// Each of these is the width of all its heads together.
    pub queries: f64,
    pub keys_and_values: f64,
    pub outputs: f64,
    /// Tensors that are kept only because the code changes their layout.
    pub copies: f64,
    /// The values in the KV cache for each token.
    pub cached: f64,
    pub window: Option<f64>,
    pub has_position_bias: bool,
    pub has_capped_scores: bool,
    pub has_dropout: bool,
}

/// What stands between an MLP's matrices.
#[derive(Clone, Copy, Debug)]
pub struct Nonlinearity {
    pub width: f64,
    pub is_gated: bool,
    /// Whether it is several operations, as `gelu_new` is, and not one.
    pub is_written_out: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Experts {
    pub count: f64,
    pub active: f64,
    pub hidden: f64,
    pub nonlinearity: Nonlinearity,
    pub has_bias: bool,
}

impl Experts {
    /// One expert's gate, up and down projections.
    pub fn matrices(self) -> [Matrix; 3] {
        let (hidden, width) = (self.hidden, self.nonlinearity.width);
        let up = Matrix { outputs: width, inputs: hidden };
        [up, up, Matrix { outputs: hidden, inputs: width }]
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Layer {
    /// Parameters that are only looked up or added, such as an embedding.
    Table(f64),
    /// `weights` is less than `width` where all heads share them.
    Norm {
        kind: Norm,
        width: f64,
        weights: f64,
    },
    Linear {
        matrix: Matrix,
        has_bias: bool,
        input: Input,
    },
    Attention(Attention),
    Nonlinearity(Nonlinearity),
    Experts(Experts),
    Dropout {
        width: f64,
    },
}

impl Layer {
    pub fn linear(inputs: u64, outputs: u64, has_bias: bool, input: Input) -> Self {
        Self::Linear { matrix: Matrix { outputs: outputs as f64, inputs: inputs as f64 }, has_bias, input }
    }

    pub fn norm(kind: Norm, width: u64) -> Self {
        Self::Norm { kind, width: width as f64, weights: width as f64 }
    }

    pub fn table(rows: u64, width: u64) -> Self {
        Self::Table(rows as f64 * width as f64)
    }

    pub fn parameters(self) -> f64 {
        let of_linear =
            |matrix: Matrix, has_bias| matrix.elements() + if has_bias { matrix.outputs } else { 0.0 };
        match self {
            Self::Table(elements) => elements,
            Self::Norm { kind: Norm::Layer, weights, .. } => 2.0 * weights,
            Self::Norm { weights, .. } => weights,
            Self::Linear { matrix, has_bias, .. } => of_linear(matrix, has_bias),
            Self::Experts(Experts { has_bias, .. }) => {
                self.over_matrices(|matrix| of_linear(matrix, has_bias))
            }
            Self::Attention(Attention { kernel: Kernel::EagerWithSinks, heads, .. }) => heads,
            Self::Attention(_) | Self::Nonlinearity(_) | Self::Dropout { .. } => 0.0,
        }
    }

    /// The sum of a size over the matrices that can be quantised or given adapters.
    pub fn over_matrices(self, size: impl Fn(Matrix) -> f64) -> f64 {
        match self {
            Self::Linear { matrix, .. } => size(matrix),
            Self::Experts(experts) => experts.count * experts.matrices().map(size).iter().sum::<f64>(),
            _ => 0.0,
        }
    }
}
