//! The sentences that send a reader to a framework, for the features to quote.

/// For a program with [`Mark::LateZeroGrad`](super::Mark::LateZeroGrad).
pub const LATE_ZERO_GRAD: &str =
    "Lightning calls `zero_grad` that late. Also call `self.zero_grad()` in `on_train_batch_end`.";
pub const FUSED_ATTENTION: &str = "In transformers, pass `attn_implementation=\"sdpa\"`.";
pub const CHUNKED_LOSS: &str = "Compute the last layer and the loss together in chunks, as Liger Kernel's and \
    Cut Cross-Entropy's fused losses do, so that the full logits never exist.";
pub const EIGHT_BIT_STATE: &str =
    "It keeps two bytes for each trained weight and needs no scratch, as in bitsandbytes.";
