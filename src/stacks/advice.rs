//! The sentences that send a reader to a framework, for the features to quote.

use super::{Code, Mark};
use crate::model::Snapshot;

/// For a program with [`Mark::LateZeroGrad`](super::Mark::LateZeroGrad).
pub const LATE_ZERO_GRAD: &str =
    "Lightning calls `zero_grad` that late. Also call `self.zero_grad()` in `on_train_batch_end`.";
pub const FUSED_ATTENTION: &str = "In transformers, pass `attn_implementation=\"sdpa\"`.";
pub const CHUNKED_LOSS: &str = "Compute the last layer and the loss together in chunks, as Liger Kernel's and \
    Cut Cross-Entropy's fused losses do, so that the full logits never exist.";
/// The framework of [`Mark::SleepsInPool`].
pub const SLEEPER: &str = "vLLM";
pub const KEPT_PREDICTIONS: &str = "Set `eval_accumulation_steps=1`, which moves them to the host, or reduce them \
    in `preprocess_logits_for_metrics`.";
pub const EIGHT_BIT_STATE: &str =
    "It keeps two bytes for each trained weight and needs no scratch, as in bitsandbytes.";

// The edits of a plan: in a plain loop, and with [`Mark::Trainer`].
pub const FUSE: (&str, &str) = ("Pass `fused=True` to the optimizer.", "Set `optim=\"adamw_torch_fused\"`.");
pub const CHECKPOINT: (&str, &str) = (
    "Call each block as `checkpoint(block, x, use_reentrant=False)`, or in transformers call \
     `model.gradient_checkpointing_enable()`.",
    "Set `gradient_checkpointing=True`.",
);
pub const ACCUMULATE: (&str, &str) = (
    "Split each batch in {parts}, and call `(loss / {count}).backward()` on each part before `optimizer.step()`.",
    "Divide `per_device_train_batch_size` by {parts}, and set `gradient_accumulation_steps={count}`.",
);
pub const AUTOCAST: (&str, &str) =
    ("Run forward and the loss under `torch.autocast(\"cuda\", torch.bfloat16)`.", "Set `bf16=True`.");
pub const EIGHT_BIT: (&str, &str) =
    ("Use `bitsandbytes.optim.AdamW8bit`.", "Set `optim=\"adamw_bnb_8bit\"`.");
pub const FUSE_ATTENTION: (&str, &str) = (
    "Compute attention with `F.scaled_dot_product_attention`, or in transformers pass `attn_implementation=\"sdpa\"`.",
    "Load the model with `attn_implementation=\"sdpa\"`.",
);
pub const CHUNK_LOSS: (&str, &str) = (
    "Split the last hidden states in {chunks}, and run the output layer and the loss on each part under `checkpoint`.",
    "Set `use_liger_kernel=True`, whose loss works in chunks.",
);
pub const OFFLOAD: (&str, &str) = (
    "Wrap the optimizer in torchao's `CPUOffloadOptimizer`, or use DeepSpeed's `offload_optimizer`.",
    "Give `deepspeed` a config with `\"offload_optimizer\": {\"device\": \"cpu\"}`.",
);
pub const HALF_WEIGHTS: (&str, &str) = (
    "Call `model.to(torch.bfloat16)` before you make the optimizer.",
    "Load the model with `dtype=torch.bfloat16`.",
);
pub const LORA: &str =
    "Wrap the model in `peft.get_peft_model(model, LoraConfig(r={rank}, target_modules=\"all-linear\"))`.";
pub const FOUR_BITS: &str =
    "Load the model with `quantization_config=BitsAndBytesConfig(load_in_4bit=True)`.";
pub const SHARD: (&str, &str) = (
    "Call `fully_shard` on each block and on the model, and start it with `torchrun`.",
    "Set `fsdp=\"full_shard auto_wrap\"`, and start it with `torchrun`.",
);

/// The variable has the name under which the file lists it.
pub fn expandable_segments(snapshot: &Snapshot, code: &Code) -> String {
    let names = ["PYTORCH_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF", "PYTORCH_NPU_ALLOC_CONF"];
    let listed = names.into_iter().find(|name| snapshot.settings.listed.iter().any(|(key, _)| key == name));
    let usual = if code.uses(Mark::Npu) { "PYTORCH_NPU_ALLOC_CONF" } else { "PYTORCH_CUDA_ALLOC_CONF" };
    format!(
        "Set `{}=expandable_segments:True`, which lets the allocator join free memory.",
        listed.unwrap_or(usual)
    )
}
