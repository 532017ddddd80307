//! A transformer's shape, and the parameters and activations that follow from it.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::text::FieldError;

/// Model types whose MLP has two matrices and whose norms are single kernels, whatever their activation.
const PLAIN_FAMILIES: [&str; 10] =
    ["gpt2", "gpt_neo", "gpt_neox", "gptj", "gpt_bigcode", "opt", "bloom", "bert", "phi", "starcoder2"];
/// The usual width of a plain MLP, in hidden sizes.
const PLAIN_WIDTH: f64 = 4.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Block {
    /// A gated MLP and RMSNorm, as in Llama, Qwen, Mistral and Gemma
    #[default]
    Llama,
    /// A plain MLP and LayerNorm, as in GPT-2 and BERT
    Gpt,
}

/// What a form or a `config.json` says of a shape. Any part may be missing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outline {
    pub layers: Option<u64>,
    pub hidden: Option<u64>,
    pub intermediate: Option<u64>,
    pub heads: Option<u64>,
    pub kv_heads: Option<u64>,
    pub head_size: Option<u64>,
    pub vocabulary: Option<u64>,
    pub experts: Option<u64>,
    pub active_experts: Option<u64>,
    pub block: Option<Block>,
    pub is_tied: bool,
    /// Whether the GELU is eight operations, as `gelu_new` is, and not one.
    pub has_written_out_gelu: bool,
}

impl Outline {
    pub fn from_config(text: &str) -> Result<Self, FieldError> {
        let error = |message: String| FieldError::new("config", message);
        let whole: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|cause| error(format!("This is not JSON: {cause}. Give the whole config.json.")))?;
        // A multimodal model keeps its language model's keys one level down.
        let get =
            |key: &&str| whole["text_config"].get(key).or(whole.get(key)).filter(|value| !value.is_null());
        let number =
            |keys: &[&str]| keys.iter().filter_map(get).filter_map(Value::as_u64).find(|&number| number > 0);
        let word = |keys: &[&str]| keys.iter().find_map(get).and_then(Value::as_str).unwrap_or_default();
        let (family, activation) =
            (word(&["model_type"]), word(&["hidden_act", "hidden_activation", "activation_function"]));
        let is_gated = family.starts_with("gemma") || ["silu", "swiglu", "swish"].contains(&activation);
        let is_plain = PLAIN_FAMILIES.contains(&family) || (!activation.is_empty() && !is_gated);
        let outline = Self {
            layers: number(&["num_hidden_layers", "n_layer", "num_layers", "n_layers"]),
            hidden: number(&["hidden_size", "n_embd", "d_model", "n_embed", "dim"]),
            intermediate: number(&[
                "moe_intermediate_size",
                "intermediate_size",
                "n_inner",
                "ffn_dim",
                "d_ff",
            ]),
            heads: number(&["num_attention_heads", "n_head", "num_heads", "n_heads"]),
            kv_heads: number(&["num_key_value_heads", "num_kv_heads", "n_kv_heads"]),
            head_size: number(&["head_dim"]),
            vocabulary: number(&["vocab_size"]),
            experts: number(&["num_local_experts", "num_experts", "n_routed_experts"]),
            active_experts: number(&["num_experts_per_tok"]),
            block: Some(if is_plain { Block::Gpt } else { Block::Llama }),
            // transformers leaves the key out where it has the family's default.
            is_tied: get(&"tie_word_embeddings")
                .and_then(Value::as_bool)
                .unwrap_or(is_plain || family.starts_with("gemma")),
            has_written_out_gelu: activation == "gelu_new",
        };
        if outline.layers.is_none() || outline.hidden.is_none() {
            return Err(error(
                "It has no hidden_size and num_hidden_layers. Give a transformer's config.json.".to_owned(),
            ));
        }
        Ok(outline)
    }

    /// Without a number of heads, one head has the whole width, which gives the same sizes.
    fn checked_heads(&self, hidden: u64) -> Result<u64, FieldError> {
        let heads = match self.kv_heads {
            Some(_) => needed("heads", self.heads, "the number of heads beside that of KV heads")?,
            None => self.heads.unwrap_or(1),
        };
        if self.head_size.is_none() && !hidden.is_multiple_of(heads) {
            Err(FieldError::new("heads", format!("Give a number that divides the hidden size, {hidden}.")))
        } else if self.kv_heads.is_some_and(|kv_heads| !heads.is_multiple_of(kv_heads)) {
            Err(FieldError::new("kv_heads", format!("Give a number that divides the {heads} heads.")))
        } else {
            Ok(heads)
        }
    }
}

fn needed(field: &'static str, value: Option<u64>, what: &str) -> Result<u64, FieldError> {
    value.ok_or_else(|| FieldError::new(field, format!("A shape needs {what}.")))
}

/// Counts are floats, so that no product of them overflows.
#[derive(Clone, Copy, Debug)]
pub struct ModelShape {
    layers: f64,
    hidden: f64,
    intermediate: f64,
    /// The widths of all query heads together, and of all key heads.
    queries: f64,
    keys: f64,
    pub vocabulary: f64,
    experts: f64,
    active_experts: f64,
    block: Block,
    is_tied: bool,
    has_written_out_gelu: bool,
}

impl ModelShape {
    /// None where the outline gives no size at all.
    pub fn new(outline: Outline) -> Result<Option<Self>, FieldError> {
        let Outline { layers, hidden, intermediate, heads, kv_heads, vocabulary, .. } = outline;
        if [layers, hidden, intermediate, heads, kv_heads, vocabulary].iter().all(Option::is_none) {
            return Ok(None);
        }
        let layers = needed("layers", layers, "the number of layers")?;
        let hidden = needed("hidden", hidden, "the hidden size")?;
        let heads = outline.checked_heads(hidden)?;
        let block = outline.block.unwrap_or_default();
        let head_size = outline.head_size.unwrap_or(hidden / heads) as f64;
        // A gated MLP is usually as much narrower as keeps its three matrices the size of two.
        let usual_width = PLAIN_WIDTH * hidden as f64 * 2.0 / block.mlp_matrices();
        Ok(Some(Self {
            layers: layers as f64,
            hidden: hidden as f64,
            intermediate: intermediate.map_or(usual_width.round(), |width| width as f64),
            queries: heads as f64 * head_size,
            keys: kv_heads.unwrap_or(heads) as f64 * head_size,
            vocabulary: needed("vocabulary", vocabulary, "the size of the vocabulary")? as f64,
            experts: outline.experts.unwrap_or(1) as f64,
            active_experts: outline.active_experts.unwrap_or(1) as f64,
            block,
            is_tied: outline.is_tied,
            has_written_out_gelu: outline.has_written_out_gelu,
        }))
    }

    /// Without biases and position tables, which are small.
    pub fn parameters(&self) -> f64 {
        let attention = 2.0 * self.hidden * (self.queries + self.keys);
        let mlp = self.experts * self.block.mlp_matrices() * self.hidden * self.intermediate;
        let tables = if self.is_tied { 1.0 } else { 2.0 };
        self.layers * (attention + mlp + 2.0 * self.hidden)
            + self.hidden
            + tables * self.vocabulary * self.hidden
    }

    /// The values that autograd keeps for a token in an eager model with fused attention, before the loss.
    pub fn saved_values(&self) -> f64 {
        // RMSNorm is written out, and keeps its input, the normalised value and its output; LayerNorm keeps
        // two.
        // A gated MLP keeps gate, its activation, up and their product; a plain one the activation's input
        // and output.
        let (norm, mlp) = match self.block {
            Block::Llama => (3.0, 4.0),
            Block::Gpt if self.has_written_out_gelu => (2.0, 5.0),
            Block::Gpt => (2.0, 2.0),
        };
        let attention = 2.0 * (self.queries + self.keys);
        let layer = 2.0 * norm * self.hidden + attention + self.active_experts * mlp * self.intermediate;
        self.layers * layer + norm * self.hidden
    }

    /// A token's keys and values in all layers.
    pub fn cached_values(&self) -> f64 {
        2.0 * self.layers * self.keys
    }
}

impl Block {
    fn mlp_matrices(self) -> f64 {
        match self {
            Self::Llama => 3.0,
            Self::Gpt => 2.0,
        }
    }
}
