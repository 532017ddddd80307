//! What vramscope's recorder notes beside the allocator's trace.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Bytes, Category, Phase, StringId};

/// The GPU that a snapshot was recorded on, as its driver saw it when the file was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema, Deserialize)]
pub struct GpuNote {
    pub name: String,
    pub total_bytes: u64,
    /// In use outside PyTorch's allocator: the CUDA context, libraries such as NCCL, and other processes.
    pub outside_bytes: u64,
}

impl GpuNote {
    pub fn sentence(&self) -> String {
        let (total, outside) = (Bytes(self.total_bytes), Bytes(self.outside_bytes));
        format!(
            "Recorded on {} with {total}, of which {outside} was in use outside PyTorch's allocator.",
            self.name
        )
    }
}

/// About the tensor in one block. An empty string means that it is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    /// The operator that made it, such as `linear`, `MmBackward0` or `aten::mm`.
    pub op: StringId,
    /// The innermost module around it whose inputs needed no gradient, unless that is the whole model.
    pub branch: StringId,
    /// Whether the code asked for float32, which it would then also use beside 16-bit weights.
    pub is_upcast: bool,
    /// Known by identity: the tensor was seen as a weight, a gradient, state or an input.
    pub category: Option<Category>,
    pub is_trained: Option<bool>,
    /// The phase of the call that made it.
    pub phase: Option<Phase>,
}

impl TensorNote {
    /// The shape of a tensor without dimensions.
    pub const SCALAR: &str = "scalar";

    pub fn texts(&self) -> [StringId; 6] {
        [self.module, self.model, self.name, self.shape, self.dtype, self.op]
    }
}
