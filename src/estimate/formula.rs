//! The formula, term by term.
//!
//! During backward the activations fall and the gradients rise about evenly, so memory is highest at one of its
//! ends, or else in the optimizer step.

use serde::Serialize;
use utoipa::ToSchema;

use super::plan::Plan;
use crate::model::Category;
use crate::training::{Optimizer, ZeroStage};

/// A line through the activations of several language models, against their parameters.
const ROUGH_SLOPE: f64 = 4.6894e-4;
const ROUGH_INTERCEPT: f64 = 1.8494e6;
/// The formula of a term that needs the model's shape.
pub const UNKNOWN: &str = "unknown";

/// When a term is alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = TermPhase)]
pub enum During {
    Always,
    Backward,
    BackwardEnd,
    Optimizer,
}

impl During {
    pub const PHASES: [Self; 3] = [Self::Backward, Self::BackwardEnd, Self::Optimizer];

    pub fn title(self) -> &'static str {
        match self {
            Self::Always => "Always",
            Self::Backward => "Start of backward",
            Self::BackwardEnd => "End of backward",
            Self::Optimizer => "Optimizer step",
        }
    }
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Term {
    pub key: &'static str,
    pub title: &'static str,
    /// The category whose colour it has.
    pub category: &'static str,
    pub during: During,
    /// `unknown` for a term that is left out.
    pub formula: String,
    pub bytes: u64,
}

impl Term {
    /// Whether it is worth a row: it has a size, or one that is not known.
    pub fn is_present(&self) -> bool {
        self.bytes > 0 || self.formula == UNKNOWN
    }
}

/// The terms that are always alive, with those of the phase that needs most.
pub fn peak(terms: &[Term]) -> (u64, During) {
    let sum = |during| {
        let alive = terms.iter().filter(|term| term.during == during);
        alive.map(|term| term.bytes).fold(0, u64::saturating_add)
    };
    let phases = During::PHASES.into_iter().map(|phase| (sum(phase), phase));
    let highest = phases.filter(|&(bytes, _)| bytes > 0).max_by_key(|&(bytes, _)| bytes);
    let (bytes, phase) = highest.unwrap_or((0, During::Always));
    (sum(During::Always).saturating_add(bytes), phase)
}

/// A formula, and the bytes that it comes to.
type Size = (String, f64);

fn term(key: &'static str, title: &'static str, category: Category, during: During, size: Size) -> Term {
    Term { key, title, category: category.key(), during, formula: size.0, bytes: size.1.round() as u64 }
}

fn only_if(is_needed: bool, size: Size) -> Size {
    if is_needed && size.1 > 0.0 { size } else { ("0".to_owned(), 0.0) }
}

impl Plan {
    pub fn terms(&self) -> Vec<Term> {
        use Category::*;
        use During::{Always, Backward, BackwardEnd};
        let weights = term("weights", "Weights", Parameters, Always, self.weights());
        let gathered = term("gathered", "Gathered weights", Communication, Always, self.gathered());
        if self.is_inference {
            return vec![weights, gathered, term("kv_cache", "KV cache", KvCache, Always, self.kv_cache())];
        }
        let adapters = only_if(self.lora_rank.is_some(), self.trained(Parameters, self.trained_bytes()));
        let gradients = self.trained(Gradients, self.trained_bytes());
        let buckets = self.trained(Communication, self.trained_bytes());
        let buckets = only_if(self.uses_ddp && !self.shards(Gradients), buckets);
        let kept = only_if(self.accumulates, gradients.clone());
        let copies = only_if(true, ("of the linear layers".to_owned(), self.weight_copy_bytes()));
        let [first, last] = self.backward_temporaries();
        vec![
            weights,
            term("adapters", "LoRA adapters", Parameters, Always, adapters),
            term("state", "Optimizer state", OptimizerState, Always, self.state()),
            term("buckets", "DDP buckets", Communication, Always, buckets),
            gathered,
            term("kept_gradients", "Kept gradients", Gradients, Backward, kept),
            term("weight_copies", "Copies of weights", Activations, Backward, copies),
            term("activations", "Activations", Activations, Backward, self.activations()),
            term("backward_temporaries", "Backward temporaries", BackwardTemporaries, Backward, first),
            term("last_gradients", "Gradients", Gradients, BackwardEnd, gradients.clone()),
            term("last_temporaries", "Backward temporaries", BackwardTemporaries, BackwardEnd, last),
            term("gradients", "Gradients", Gradients, During::Optimizer, gradients),
            term("scratch", "Optimizer scratch", OptimizerTemporaries, During::Optimizer, self.scratch()),
        ]
    }

    /// A, and where it comes from.
    pub fn activations_per_token(&self) -> (f64, &'static str) {
        // A number that is not from the shape is for plain training, and changes as the shape's would.
        let change = || {
            let plain = Self { checkpoints: false, lora_rank: None, loss_chunks: 1.0, ..self.clone() };
            self.saved_bytes() / plain.saved_bytes()
        };
        match (self.typed_activations, &self.shape) {
            (Some(values), _) => (values * change(), "typed"),
            (_, Some(_)) => (self.saved_bytes() / self.recipe.compute_bytes(), "shape"),
            (_, None) => ((ROUGH_SLOPE * self.parameters + ROUGH_INTERCEPT) * change(), "rough"),
        }
    }

    fn activations(&self) -> Size {
        let bytes = self.recipe.compute_bytes();
        (format!("A·batch·length·{bytes}"), self.activations_per_token().0 * self.tokens() * bytes)
    }

    fn shard(&self, category: Category, (formula, bytes): Size) -> Size {
        if self.shards(category) {
            (format!("{formula} / {}", self.ranks()), bytes / self.ranks())
        } else {
            (formula, bytes)
        }
    }

    /// A rank's part of so many bytes for each trained value.
    fn trained(&self, category: Category, bytes: f64) -> Size {
        let symbol = if self.lora_rank.is_some() { "L" } else { "N" };
        self.shard(category, (format!("{symbol}·{bytes}"), self.trained_parameters() * bytes))
    }

    /// Once the gradients are sharded, a rank's own weights are a shard too, and the whole ones are gathered.
    fn weights(&self) -> Size {
        let bytes = self.weight_bytes();
        let formula = match self.quantised() {
            Some(weights) => format!("linear layers in {}", weights.title()),
            None => format!("N·{bytes}"),
        };
        self.shard(Category::Gradients, (formula, self.model_bytes(bytes)))
    }

    fn gathered(&self) -> Size {
        let whole = self.model_bytes(self.working_bytes());
        if !self.shards(Category::Parameters) {
            return only_if(self.shards(Category::Gradients), ("the whole model".to_owned(), whole));
        }
        let bytes = |layer| self.layer_bytes(layer, self.working_bytes()) * self.scale();
        let in_flight = ZeroStage::UNITS_IN_FLIGHT as f64;
        let blocks = in_flight * self.model.largest_block(bytes);
        (format!("{in_flight} blocks + the embeddings"), whole - self.model.sum_in_blocks(bytes) + blocks)
    }

    fn state(&self) -> Size {
        let value_bytes = if self.optimizer == Optimizer::Adamw8bit { 1.0 } else { self.trained_bytes() };
        let bytes = self.optimizer.state_count() as f64 * value_bytes;
        only_if(!self.offloads_optimizer, self.trained(Category::OptimizerState, bytes))
    }

    fn scratch(&self) -> Size {
        let is_needed = self.optimizer.needs_scratch() && !self.is_fused && !self.offloads_optimizer;
        only_if(is_needed, self.trained(Category::OptimizerTemporaries, self.trained_bytes()))
    }

    /// At the start of backward and at its end.
    fn backward_temporaries(&self) -> [Size; 2] {
        if self.shape.is_none() {
            return [(UNKNOWN.to_owned(), 0.0), (UNKNOWN.to_owned(), 0.0)];
        }
        let larger = |a: Size, b: Size| if a.1 >= b.1 { a } else { b };
        let block = |values: f64| values * self.tokens() + self.unreduced_block_bytes();
        let recomputed = if self.checkpoints { self.saved_by_one_block() } else { 0.0 };
        // By the last block's turn, the loss has freed what it saved.
        let last_block = block(recomputed + self.block_temporaries() - self.saved_by_loss());
        let first_block = block(self.saved_by_one_block() + self.block_temporaries());
        let logits = self.loss_temporaries() * self.tokens();
        [
            larger(
                ("gradients of the logits".to_owned(), logits),
                ("of the last block".to_owned(), last_block),
            ),
            larger(
                ("of the first block".to_owned(), first_block),
                ("of the embeddings".to_owned(), self.embedding_temporaries()),
            ),
        ]
    }

    /// FSDP has a block's whole gradients, and a copy that is being reduced.
    fn unreduced_block_bytes(&self) -> f64 {
        let elements = self.model.largest_block(|layer| self.trained_in(layer));
        let copies = if self.shards(Category::Gradients) { ZeroStage::UNITS_IN_FLIGHT as f64 } else { 0.0 };
        copies * elements * self.working_bytes()
    }

    /// Whole gradients of the embedding and the head that wait to be added to others, or to be reduced.
    fn embedding_temporaries(&self) -> f64 {
        let head = self.model.head;
        let tables = match (self.shards(Category::Gradients), head.is_tied) {
            _ if self.lora_rank.is_some() => 0.0,
            (true, true) => 3.0,
            (true, false) => 4.0,
            (false, is_tied) => f64::from(u8::from(is_tied) + u8::from(self.accumulates)),
        };
        tables * head.elements() * self.working_bytes()
    }

    fn kv_cache(&self) -> Size {
        let bytes = self.recipe.compute_bytes();
        match self.shape {
            Some(_) => (format!("cached values·batch·{bytes}"), self.cached_values() * self.batch * bytes),
            None => (UNKNOWN.to_owned(), 0.0),
        }
    }
}
