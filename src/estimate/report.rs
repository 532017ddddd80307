//! An estimate as JSON and as text for people.

use serde::Serialize;
use utoipa::ToSchema;

use super::fit::{MARGIN, Verdict};
use super::formula::{During, Term, peak};
use super::plan::Plan;
use super::recipe::Recipe;
use super::shape::{BlockKind, Layout, Shape};
use crate::capacity::Capacity;
use crate::model::Bytes;
use crate::text::Align::{Left, Right};
use crate::text::{Document, Markup, Table, short_count};
use crate::training::WeightType;

const TRAINING_FORMULA: &str = "what is always alive + the largest of the three phases";
const INFERENCE_FORMULA: &str = "weights + KV cache";

/// The JSON of `vramscope estimate`.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct EstimateReport {
    pub peak_bytes: u64,
    /// The peak with the margin that a verdict asks for.
    pub high_bytes: u64,
    /// `always` in inference.
    pub peak_phase: During,
    pub precision: Recipe,
    /// The precision as a sentence.
    pub recipe: String,
    pub weights: Option<WeightType>,
    pub formula: &'static str,
    pub terms: Vec<Term>,
    /// The config's `model_type`, where that was counted.
    pub architecture: Option<String>,
    pub shape: Option<ShapeSummary>,
    /// N
    pub parameters: u64,
    /// L, the parameters of LoRA's adapters.
    pub adapter_parameters: Option<u64>,
    /// The bytes of a value that forward computes.
    pub value_bytes: f64,
    pub batch: u64,
    pub length: u64,
    /// A
    pub activations_per_token: u64,
    /// `typed`, `shape` or `rough`.
    pub activations_source: &'static str,
    /// What could make the real peak much higher.
    pub unknowns: Vec<String>,
    pub assumptions: Vec<String>,
    /// None where no GPU or capacity was given, as are the keys after it.
    pub capacity: Option<Capacity>,
    pub verdict: Option<Verdict>,
    /// None also where the verdict is `tight` or `unknown`.
    pub fits: Option<bool>,
    /// The largest batch whose peak fits, which may be 0. None without a shape.
    pub largest_batch: Option<u64>,
    /// The same with the margin. None while anything is unknown.
    pub cautious_batch: Option<u64>,
}

/// The sizes that were read or typed, under the names of the form's fields.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ShapeSummary {
    pub layers: u64,
    /// Those of an encoder-decoder model, beside the encoder's `layers`.
    pub decoder_layers: Option<u64>,
    pub hidden: u64,
    pub intermediate: u64,
    pub heads: u64,
    pub kv_heads: u64,
    pub vocabulary: u64,
    pub block: BlockKind,
    pub tied: bool,
    pub experts: Option<u64>,
}

impl ShapeSummary {
    fn new(shape: &Shape) -> Self {
        Self {
            layers: shape.num_hidden_layers,
            decoder_layers: (shape.layout == Layout::EncoderDecoder).then_some(shape.num_decoder_layers),
            hidden: shape.hidden_size,
            intermediate: shape.intermediate_size,
            heads: shape.num_attention_heads,
            kv_heads: shape.num_key_value_heads,
            vocabulary: shape.vocab_size,
            block: if shape.is_gated { BlockKind::Llama } else { BlockKind::Gpt },
            tied: shape.tie_word_embeddings,
            experts: (shape.num_experts > 0).then_some(shape.num_experts),
        }
    }
}

fn context_sentence(capacity: Capacity) -> Option<String> {
    let [total, context] = [capacity.capacity_bytes, capacity.context_bytes].map(Bytes);
    (capacity.context_bytes > 0)
        .then(|| format!("The usable memory is {total} less {context} for the CUDA context."))
}

impl EstimateReport {
    pub fn new(plan: &Plan, capacity: Option<Capacity>) -> Self {
        let (terms, unknowns) = (plan.terms(), plan.unknowns());
        let (peak_bytes, peak_phase) = peak(&terms);
        let (activations, activations_source) = plan.activations_per_token();
        let usable_bytes = capacity.map(|capacity| capacity.usable_bytes);
        let verdict = usable_bytes.map(|bytes| plan.verdict(bytes));
        let largest =
            |is_known: bool, bytes| Some(plan.largest_batch(usable_bytes.filter(|_| is_known)?, bytes));
        let architecture = plan.config.as_ref().and_then(|config| config.architecture.as_ref().ok());
        Self {
            peak_bytes,
            high_bytes: plan.high_bytes(),
            peak_phase,
            precision: plan.recipe,
            recipe: plan.recipe_sentence(),
            weights: plan.weights,
            formula: if plan.is_inference { INFERENCE_FORMULA } else { TRAINING_FORMULA },
            terms,
            architecture: architecture.map(|architecture| architecture.name.clone()),
            shape: plan.shape.as_ref().map(ShapeSummary::new),
            parameters: plan.parameters as u64,
            adapter_parameters: plan.lora_rank.map(|_| plan.trained_parameters() as u64),
            value_bytes: plan.recipe.compute_bytes(),
            batch: plan.batch as u64,
            length: plan.length as u64,
            activations_per_token: activations as u64,
            activations_source,
            assumptions: plan.assumptions().into_iter().chain(capacity.and_then(context_sentence)).collect(),
            capacity,
            verdict,
            fits: match verdict {
                Some(Verdict::Fits) => Some(true),
                Some(Verdict::DoesNotFit) => Some(false),
                Some(Verdict::Tight | Verdict::Unknown) | None => None,
            },
            largest_batch: largest(plan.shape.is_some(), Plan::peak_bytes),
            cautious_batch: largest(unknowns.is_empty(), Plan::high_bytes),
            unknowns,
        }
    }

    pub fn headline(&self) -> String {
        let when = match self.peak_phase {
            During::Always => "",
            During::Backward => " at the start of backward",
            During::BackwardEnd => " at the end of backward",
            During::Optimizer => " in the optimizer step",
        };
        format!(
            "{} {}{when}.",
            if self.unknowns.is_empty() { "About" } else { "Roughly" },
            Bytes(self.peak_bytes)
        )
    }

    /// The verdict, and the largest batch.
    pub fn fit(&self) -> Option<String> {
        let capacity = self.capacity?;
        let whole =
            capacity.gpu.map_or(Bytes(capacity.capacity_bytes).to_string(), |name| format!("the {name}"));
        let room = format!("the usable {} of {whole}", Bytes(capacity.usable_bytes));
        let margin = format!("a margin of {:.0}%", MARGIN * 100.0);
        let verdict = match self.verdict? {
            Verdict::Fits => format!("It fits in {room}, even with {margin}."),
            Verdict::Tight => format!(
                "Too close to call: with {margin} it needs {}, more than {room}.",
                Bytes(self.high_bytes)
            ),
            Verdict::Unknown if self.peak_bytes > capacity.usable_bytes => {
                format!("It probably does not fit in {room}, but not everything is known.")
            }
            Verdict::Unknown => format!("Not enough is known to say whether {room} will do."),
            Verdict::DoesNotFit => format!("It does not fit in {room}."),
        };
        let batch = match (self.largest_batch, self.cautious_batch) {
            (None, _) => String::new(),
            (Some(0), _) if self.batch == 1 => String::new(),
            (Some(0), _) => " A batch of 1 is too large as well.".to_owned(),
            (Some(largest), None) => format!(" By what is known, the largest batch is {largest}."),
            (Some(largest), Some(0)) => {
                format!(" The largest batch is {largest}, and none leaves the margin.")
            }
            (Some(largest), Some(cautious)) if cautious < largest => {
                format!(" The largest batch is {cautious}, or {largest} without the margin.")
            }
            (Some(largest), Some(_)) => format!(" The largest batch is {largest}."),
        };
        Some(verdict + &batch)
    }

    /// What the symbols of the formulas stand for.
    pub fn symbols(&self) -> String {
        let count = |value: u64| short_count(value as f64);
        let architecture = self.architecture.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
        let mut symbols = vec![format!("N = {} parameters{architecture}", count(self.parameters))];
        symbols
            .extend(self.adapter_parameters.map(|adapters| format!("L = {} in adapters", count(adapters))));
        if self.peak_phase != During::Always {
            let doubt = if self.activations_source == "rough" { " (rough)" } else { "" };
            symbols.push(format!("A = {} values a token{doubt}", count(self.activations_per_token)));
        }
        format!("{}, batch = {}, length = {}", symbols.join(", "), self.batch, self.length)
    }

    pub fn summary(&self, markup: Markup) -> String {
        let mut document = Document::new(markup);
        document.heading(&self.headline());
        document.paragraph(&self.recipe);
        self.fit().iter().for_each(|sentence| document.paragraph(sentence));
        let mut table = Table::new([("Term", Left), ("Alive", Left), ("Formula", Left), ("Size", Right)]);
        for term in self.terms.iter().filter(|term| term.is_present()) {
            let size = if term.bytes == 0 { "?".to_owned() } else { Bytes(term.bytes).to_string() };
            table.row([term.title.to_owned(), term.during.title().to_owned(), term.formula.clone(), size]);
        }
        document.table(&table);
        document.paragraph(&format!("Total = {}", self.formula));
        document.paragraph(&self.symbols());
        document.list(self.unknowns.iter().chain(&self.assumptions).cloned());
        document.finish()
    }
}
