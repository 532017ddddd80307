//! An estimate as JSON and as text for people.

use serde::Serialize;
use utoipa::ToSchema;

use super::formula::{During, Estimate};
use crate::capacity::Capacity;
use crate::model::Bytes;
use crate::text::Align::{Left, Right};
use crate::text::{Document, Markup, Table};

/// The JSON of `vramscope estimate`.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct EstimateReport {
    #[serde(flatten)]
    pub estimate: Estimate,
    /// None where no GPU or capacity was given.
    pub capacity: Option<Capacity>,
    pub fits: Option<bool>,
}

impl EstimateReport {
    pub fn new(estimate: Estimate, capacity: Option<Capacity>) -> Self {
        let fits = capacity.map(|capacity| estimate.peak_bytes <= capacity.usable_bytes);
        Self { estimate, capacity, fits }
    }

    pub fn headline(&self) -> String {
        let is_rough =
            self.estimate.activations_source == "rough" && self.estimate.peak_phase != During::Always;
        let when = match self.estimate.peak_phase {
            During::Always => "",
            During::Backward => " at the start of backward",
            During::Optimizer => " in the optimizer step",
        };
        format!("{} {}{when}.", if is_rough { "Roughly" } else { "About" }, Bytes(self.estimate.peak_bytes))
    }

    pub fn fit(&self) -> Option<String> {
        let capacity = self.capacity?;
        Some(format!("It {}{}", capacity.verdict(self.fits?), capacity.allowance().unwrap_or_default()))
    }

    pub fn summary(&self, markup: Markup) -> String {
        let mut document = Document::new(markup);
        document.heading(&self.headline());
        self.fit().iter().for_each(|sentence| document.paragraph(sentence));
        let mut table = Table::new([("Term", Left), ("Alive", Left), ("Formula", Left), ("Size", Right)]);
        for term in &self.estimate.terms {
            table.row([
                term.title.to_owned(),
                term.during.title().to_owned(),
                term.formula.clone(),
                Bytes(term.bytes).to_string(),
            ]);
        }
        document.table(&table);
        document.paragraph(&format!("Total = {}", self.estimate.formula));
        document.paragraph(&self.estimate.symbols());
        document.list(self.estimate.assumptions.iter().cloned());
        document.finish()
    }
}
