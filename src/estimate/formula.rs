//! The formula, term by term.

use serde::Serialize;
use utoipa::ToSchema;

use super::shape::ModelShape;
use crate::model::Category;
use crate::text::short_count;
use crate::training::Optimizer;

/// A line through the activations of several language models, against their parameters.
const ROUGH_SLOPE: f64 = 4.6894e-4;
const ROUGH_INTERCEPT: f64 = 1.8494e6;
/// The loss is computed in float32 whatever the model's type.
const LOSS_VALUE_BYTES: f64 = 4.0;
/// The gradients of the log-probabilities and of the logits.
const LOGIT_GRADIENTS: f64 = 2.0;

const TRAINING_FORMULA: &str = "weights + state + buckets + \
    max(gradients + scratch, activations + backward temporaries + kept gradients)";
const INFERENCE_FORMULA: &str = "weights + KV cache";

/// The numbers that go into the formula. Counts are floats, so that no product of them overflows.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub parameters: f64,
    pub value_bytes: f64,
    pub batch: f64,
    pub length: f64,
    pub optimizer: Optimizer,
    pub is_fused: bool,
    pub accumulates: bool,
    pub uses_ddp: bool,
    pub is_inference: bool,
    /// Without it, A comes from the shape or else from the rough fit.
    pub typed_activations: Option<f64>,
    pub shape: Option<ModelShape>,
}

/// When a term is alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = TermPhase)]
pub enum During {
    Always,
    Backward,
    Optimizer,
}

impl During {
    pub fn title(self) -> &'static str {
        match self {
            Self::Always => "Always",
            Self::Backward => "Start of backward",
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
    pub formula: String,
    pub bytes: u64,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Estimate {
    pub peak_bytes: u64,
    /// `backward` or `optimizer`, or `always` in inference.
    pub peak_phase: During,
    pub formula: &'static str,
    pub terms: Vec<Term>,
    /// N
    pub parameters: u64,
    /// P
    pub value_bytes: f64,
    pub batch: u64,
    pub length: u64,
    /// A
    pub activations_per_token: u64,
    /// `typed`, `shape` or `rough`.
    pub activations_source: &'static str,
    pub assumptions: Vec<String>,
}

impl Estimate {
    pub fn new(plan: &Plan) -> Self {
        let terms = if plan.is_inference { plan.inference_terms() } else { plan.training_terms() };
        let (peak_bytes, peak_phase) = peak(&terms);
        let (activations, activations_source) = plan.activations_per_token();
        Self {
            peak_bytes,
            peak_phase,
            formula: if plan.is_inference { INFERENCE_FORMULA } else { TRAINING_FORMULA },
            terms,
            parameters: plan.parameters as u64,
            value_bytes: plan.value_bytes,
            batch: plan.batch as u64,
            length: plan.length as u64,
            activations_per_token: activations as u64,
            activations_source,
            assumptions: plan.assumptions(),
        }
    }

    /// What the symbols of the formulas stand for.
    pub fn symbols(&self) -> String {
        let Self { value_bytes, batch, length, .. } = self;
        let (parameters, activations) =
            (short_count(self.parameters as f64), short_count(self.activations_per_token as f64));
        let activations = match (self.peak_phase, self.activations_source) {
            (During::Always, _) => String::new(),
            (_, "rough") => format!(", A = {activations} (rough)"),
            (_, "shape") => format!(", A = {activations} (from the shape)"),
            _ => format!(", A = {activations}"),
        };
        format!("N = {parameters}, P = {value_bytes}, batch = {batch}, length = {length}{activations}")
    }
}

/// The terms that are always alive, with those of the phase that needs more.
fn peak(terms: &[Term]) -> (u64, During) {
    let sum = |during| {
        let alive = terms.iter().filter(|term| term.during == during);
        alive.map(|term| term.bytes).fold(0, u64::saturating_add)
    };
    let (bytes, phase) = match (sum(During::Backward), sum(During::Optimizer)) {
        (0, 0) => (0, During::Always),
        (backward, optimizer) if backward >= optimizer => (backward, During::Backward),
        (_, optimizer) => (optimizer, During::Optimizer),
    };
    (sum(During::Always).saturating_add(bytes), phase)
}

fn term(
    key: &'static str,
    title: &'static str,
    category: Category,
    during: During,
    (formula, bytes): (String, f64),
) -> Term {
    Term { key, title, category: category.key(), during, formula, bytes: bytes.round() as u64 }
}

impl Plan {
    fn activations_per_token(&self) -> (f64, &'static str) {
        match (self.typed_activations, self.shape) {
            (Some(values), _) => (values, "typed"),
            (_, Some(shape)) => {
                (shape.saved_values() + shape.vocabulary * self.loss_bytes() / self.value_bytes, "shape")
            }
            (_, None) => (ROUGH_SLOPE * self.parameters + ROUGH_INTERCEPT, "rough"),
        }
    }

    fn loss_bytes(&self) -> f64 {
        self.value_bytes.max(LOSS_VALUE_BYTES)
    }

    fn weights(&self) -> Term {
        let size = ("N·P".to_owned(), self.parameters * self.value_bytes);
        term("weights", "Weights", Category::Parameters, During::Always, size)
    }

    /// The formula and the bytes of some copies of the weights.
    fn copies(&self, count: u64) -> (String, f64) {
        let formula = match count {
            0 => "0".to_owned(),
            1 => "N·P".to_owned(),
            _ => format!("{count}·N·P"),
        };
        (formula, count as f64 * self.parameters * self.value_bytes)
    }

    fn training_terms(&self) -> Vec<Term> {
        use Category::*;
        use During::{Always, Backward};
        let tokens = self.batch * self.length;
        let state = match self.optimizer {
            Optimizer::Adamw8bit => ("2·N".to_owned(), 2.0 * self.parameters),
            optimizer => self.copies(optimizer.state_count()),
        };
        let scratch = self.copies((self.optimizer.needs_scratch() && !self.is_fused).into());
        let activations =
            ("A·batch·length·P".to_owned(), self.activations_per_token().0 * tokens * self.value_bytes);
        let temporaries = self.shape.map_or(("unknown".to_owned(), 0.0), |shape| {
            let formula = format!("{LOGIT_GRADIENTS}·vocabulary·batch·length·{}", self.loss_bytes());
            (formula, LOGIT_GRADIENTS * shape.vocabulary * tokens * self.loss_bytes())
        });
        let (buckets, kept) = (self.copies(self.uses_ddp.into()), self.copies(self.accumulates.into()));
        vec![
            self.weights(),
            term("state", "Optimizer state", OptimizerState, Always, state),
            term("buckets", "DDP buckets", Communication, Always, buckets),
            term("kept_gradients", "Kept gradients", Gradients, Backward, kept),
            term("activations", "Activations", Activations, Backward, activations),
            term("backward_temporaries", "Backward temporaries", BackwardTemporaries, Backward, temporaries),
            term("gradients", "Gradients", Gradients, During::Optimizer, self.copies(1)),
            term("scratch", "Optimizer scratch", OptimizerTemporaries, During::Optimizer, scratch),
        ]
    }

    fn inference_terms(&self) -> Vec<Term> {
        let cache = self.shape.map_or(("unknown".to_owned(), 0.0), |shape| {
            let bytes = shape.cached_values() * self.batch * self.length * self.value_bytes;
            ("2·layers·KV heads·head size·batch·length·P".to_owned(), bytes)
        });
        vec![self.weights(), term("kv_cache", "KV cache", Category::KvCache, During::Always, cache)]
    }

    fn assumptions(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        let rough = format!(
            "A is rough: it comes from the fit A = {ROUGH_SLOPE:e}·N + {ROUGH_INTERCEPT:e}, which can be wrong \
             by a factor of two or more. Give the model's shape or its config.json for a better one."
        );
        if self.is_inference {
            if self.shape.is_none() {
                sentences.push("The KV cache is left out: its size needs the model's shape.");
            }
            sentences.push("The prompt's activations are left out. They live for one layer at a time.");
        } else {
            match (self.typed_activations, self.shape) {
                (Some(_), _) => {}
                (None, None) => sentences.push(&rough),
                (None, Some(_)) => sentences.push(
                    "A counts what an eager model with fused attention keeps for backward, without \
                     checkpointing, autocast or dropout.",
                ),
            }
            if self.shape.is_none() {
                sentences.push(
                    "Backward temporaries are left out: they are mostly the gradients of the logits, whose \
                     size needs the model's shape.",
                );
            }
        }
        sentences.push(
            "The CUDA context, library workspaces and the allocator's rounding and fragmentation come on top.",
        );
        sentences.into_iter().map(str::to_owned).collect()
    }
}
