//! Whether an estimate fits, and the largest batch that does.

use serde::Serialize;
use utoipa::ToSchema;

use super::formula::peak;
use super::plan::Plan;
use super::shape::MAX_SIZE;

/// Room for the formula's error, and for workspaces and fragmentation.
pub const MARGIN: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = EstimateVerdict)]
pub enum Verdict {
    /// With the margin, and with every term known.
    Fits,
    /// Only without the margin.
    Tight,
    /// What is known fits, but not everything is known.
    Unknown,
    DoesNotFit,
}

impl Plan {
    pub fn verdict(&self, usable_bytes: u64) -> Verdict {
        if self.known_bytes() > usable_bytes {
            Verdict::DoesNotFit
        } else if !self.unknowns().is_empty() {
            Verdict::Unknown
        } else if self.high_bytes() > usable_bytes {
            Verdict::Tight
        } else {
            Verdict::Fits
        }
    }

    pub fn peak_bytes(&self) -> u64 {
        peak(&self.terms()).0
    }

    /// The peak with its margin.
    pub fn high_bytes(&self) -> u64 {
        (self.peak_bytes().saturating_add(self.allowance_bytes()) as f64 * (1.0 + MARGIN)) as u64
    }

    /// What only some programs need, and so is no term: reading all prompts at once, or padding a batch.
    pub fn allowance_bytes(&self) -> u64 {
        match self.shape {
            Some(_) if self.is_inference => (self.prompt_token_bytes() * self.tokens()) as u64,
            Some(_) => self.padding_bytes() as u64,
            None => 0,
        }
    }

    /// The largest batch at which `bytes` is within what is usable, or 0.
    pub fn largest_batch(&self, usable_bytes: u64, bytes: fn(&Self) -> u64) -> u64 {
        let (mut fitting, mut too_large) = (0, MAX_SIZE as u64 + 1);
        let mut plan = self.clone();
        while too_large - fitting > 1 {
            let batch = fitting.midpoint(too_large);
            plan.batch = batch as f64;
            if bytes(&plan) <= usable_bytes {
                fitting = batch;
            } else {
                too_large = batch;
            }
        }
        fitting
    }

    /// The peak without rough activations, which may be too high as well as too low.
    fn known_bytes(&self) -> u64 {
        let is_rough = self.shape.is_none() && self.typed_activations.is_none();
        if is_rough { Self { batch: 0.0, ..self.clone() }.peak_bytes() } else { self.peak_bytes() }
    }
}
