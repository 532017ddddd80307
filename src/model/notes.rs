//! What vramscope's recorder notes beside the allocator's trace.

use super::{Category, StringId};

/// About the tensor in one block. An empty string means that it is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct TensorNote {
    /// Such as `model.layers.7.mlp.gate_proj`.
    pub module: StringId,
    /// What the program calls the model that has the module, such as `ref_model`.
    pub model: StringId,
    /// Such as `weight` or `exp_avg`.
    pub name: StringId,
    /// Such as `2x1024x3584`, or [`Self::SCALAR`].
    pub shape: StringId,
    pub dtype: StringId,
    /// The operator that made it, such as `aten::mm`.
    pub op: StringId,
    /// Known by identity: the tensor was seen as a weight, a gradient, state or an input.
    pub category: Option<Category>,
    pub is_trained: Option<bool>,
}

impl TensorNote {
    /// The shape of a tensor without dimensions.
    pub const SCALAR: &str = "scalar";

    pub fn texts(&self) -> [StringId; 6] {
        [self.module, self.model, self.name, self.shape, self.dtype, self.op]
    }
}
