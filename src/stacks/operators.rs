//! The names of operators, of backward's nodes and of what those save, as the recorder notes them.

use super::OperationKind::{self, *};

pub const SAVED_ATTENTION_MASK: &str = "saved attn_bias";

pub fn kind(operator: &str) -> Option<OperationKind> {
    Some(match operator {
        "linear" | "addmm" => Projection,
        "matmul" | "rmatmul" | "mm" | "bmm" | "baddbmm" | "einsum" => Product,
        "layer_norm" | "rms_norm" | "group_norm" => Norm,
        "softmax" | "SoftmaxBackward0" => Softmax,
        "log_softmax" | "cross_entropy" | "nll_loss" => Loss,
        "embedding" => Embedding,
        "dropout" => Dropout,
        _ => return None,
    })
}

pub fn is_fused_attention(operator: &str) -> bool {
    operator == "scaled_dot_product_attention"
}

pub fn is_backward_of_linear(node: &str) -> bool {
    matches!(node, "MmBackward0" | "AddmmBackward0")
}
