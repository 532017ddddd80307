//! What a sharded run divides among its ranks, and among how many.

use super::{Precision, Sizes, Training};
use crate::model::{Category, is_most};
use crate::stacks::Mark;

/// Gradients below this share of the trained weights are one rank's part of them.
const WHOLE_GRADIENTS_SHARE: f64 = 0.75;

#[derive(Clone, Copy, Debug)]
pub struct Sharding {
    /// None where the trace does not settle it.
    pub ranks: Option<u32>,
    pub shards_parameters: bool,
    pub shards_gradients: bool,
}

impl Training<'_> {
    pub fn sharding(self) -> Option<Sharding> {
        let pass = self.typical_pass().filter(|_| self.code.uses(Mark::Sharding))?;
        let gathered = self.tensors_born(&pass.forward).filter(|tensor| tensor.is(Category::Communication));
        let gathered: Sizes = gathered.map(|tensor| tensor.life.size_bytes).collect();
        let weights = &self.weights().sizes;
        let shards_parameters = is_most(gathered.bytes(), weights.bytes());
        let gradient_bytes = self.trace.timeline.bytes_of(&self.typical_gradients());
        let shards_gradients = shards_parameters
            || (gradient_bytes as f64) < WHOLE_GRADIENTS_SHARE * self.trained_bytes() as f64;
        // Weights that are gathered in 16 bits from float32 shards show half the number. A job's ranks may also
        // be divided among several groups.
        let ranks = match (self.trace.device.ranks, gathering_ratio(weights, &gathered)) {
            (Some(noted), Some(ratio))
                if noted == ratio || noted / 2 == ratio && self.precision() == Precision::Half =>
            {
                Some(noted)
            }
            (_, Some(ratio)) => Some(ratio).filter(|_| self.precision() != Precision::Half),
            (noted, None) => noted,
        };
        Some(Sharding { ranks, shards_parameters, shards_gradients })
    }
}

/// The multiple of the shards' sizes that explains the most of them, if that is most of their bytes.
fn gathering_ratio(shards: &Sizes, gathered: &Sizes) -> Option<u32> {
    let (largest, _) = shards.iter().max()?;
    let ratios = gathered
        .iter()
        .filter(|&(size, _)| largest > 0 && size % largest == 0)
        .map(|(size, _)| size / largest);
    let explained = |ratio: u64| {
        shards.map(|size, count| (size, count.min(gathered.count_of(size.saturating_mul(ratio))))).bytes()
    };
    let ratio = ratios.filter(|&ratio| ratio > 1).max_by_key(|&ratio| explained(ratio))?;
    u32::try_from(ratio).ok().filter(|_| is_most(explained(ratio), shards.bytes()))
}
