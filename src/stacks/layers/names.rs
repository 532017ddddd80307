//! The names by which a stack gives away its layer. In each table the first row that matches wins.

use super::layer::Layer::{self, *};
use crate::stacks::frameworks::FORWARD_FUNCTION;

/// Python functions, C++ operators and autograd nodes, in lower case and without underscores:
/// `layer_norm`, `native_layer_norm_backward` and `NativeLayerNormBackward0` all hold `layernorm`.
pub const FUNCTIONS: &[(&str, Layer)] = &[
    ("loss|crossentropy|kldiv|criterion|logsoftmax", Loss),
    ("rotary|rotatehalf|^(apply)?rope", Rotary),
    ("attention|attn|sdpa|causalmask", Attention),
    ("rmsnorm", RmsNorm),
    ("layernorm", LayerNorm),
    ("batchnorm", BatchNorm),
    ("groupnorm|instancenorm", GroupNorm),
    ("conv(transpose)?1d", Conv1d),
    ("conv(transpose)?2d", Conv2d),
    ("conv(transpose)?3d", Conv3d),
    ("convolution|^convforward", Convolution),
    ("embedding", Embedding),
    (
        "^(cudnn|mkldnn|miopen|thnnfused)?(lstm|gru|rnn)(input|data|cell|layer|tanh|relu|flatten|backward|$)",
        Recurrent,
    ),
    ("(max|avg)(un)?pool", Pooling),
    ("upsample|^interpolate|pixelshuffle", Upsampling),
    ("dropout|droppath|stochasticdepth", Dropout),
    (
        "gelu|silu|swish|swiglu|geglu|sigmoid|softplus|^(leaky|[pr])?relu|^(hard)?tanh|^(threshold|mish|[cs]?elu|glu)(backward|$)",
        Activation,
    ),
    ("^(bi)?linear($|backward|forward)|^addmm|^mm($|backward)|^matmul[48]bit", Linear),
    ("softmax", Softmax),
    ("^(matmul|bmm|baddbmm|einsum)", MatrixProduct),
];

/// The path, in lower case, of a module's `forward` or `__init__`.
pub const FILES: &[(&str, Layer)] = &[
    (r"/(\w*_)?loss(es)?\.py$|cross_entropy\w*\.py$", Loss),
    (r"/(rope|\w*rotary\w*)\.py$", Rotary),
    (r"(attention|attn)\w*\.py$", Attention),
    (r"rms_?norm\.py$", RmsNorm),
    (r"layer_?norm\.py$", LayerNorm),
    (r"batch_?norm\.py$", BatchNorm),
    (r"(group|instance)_?norm\.py$", GroupNorm),
    (r"/conv\.py$", Convolution),
    (r"/torch/nn/modules/sparse\.py$|/embeddings?\.py$", Embedding),
    (r"/(rnn|lstm|gru)\.py$", Recurrent),
    (r"/pooling\.py$", Pooling),
    (r"/(upsampling|pixelshuffle)\.py$", Upsampling),
    (r"/dropout\.py$", Dropout),
    (r"/activations?\.py$", Activation),
    (
        r"/linear\.py$|/transformers/pytorch_utils\.py$|/bitsandbytes/|/peft/tuners/lora/(layer|bnb)\.py$",
        Linear,
    ),
    (r"/softmax\.py$", Softmax),
    (r"torchinductor|/torch/_inductor/|<eval_with_key>", Compiled),
];

/// What a function with no telling name is, by the operators that its own lines call:
/// one for each pattern of the first list, and none but those that the second pattern matches.
pub const RECIPES: &[(&[&str], &str, Layer)] = &[
    (&["^scaleddotproduct"], "", Attention),
    (&["softmax", PRODUCT], "", Attention),
    (&["^r?sqrt", "^(var|std|sub)", "^mean"], ARITHMETIC, LayerNorm),
    (&["^r?sqrt", "^(pow|square)", "^mean"], ARITHMETIC, RmsNorm),
    (&[PRODUCT], "^(matmul|einsum|add|to|clone|contiguous|reshape)", Linear),
];
const PRODUCT: &str = "^(matmul|bmm|baddbmm|einsum)";
const ARITHMETIC: &str =
    "^(r?sqrt|mean|var|std|sum|sub|add|mul|div|pow|square|reciprocal|to|type|clone|contiguous)";

/// The functions that hold a module's own code.
pub const MODULE_FUNCTIONS: &[&str] = &[FORWARD_FUNCTION, "__init__"];
/// What lies between a module's `forward` and its caller.
pub const MODULE_FILE: &str = "/torch/nn/modules/module.py";
pub const OPTIMIZER_FOLDER: &str = "/torch/optim/";
