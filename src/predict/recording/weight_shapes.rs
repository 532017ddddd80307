//! Finds the activations and backward temporaries that take their size from a weight, and not from the
//! batch: autocast's copies, a kernel's rearranged weights, and gradients that are cast or added to others.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::calls;
use super::data::Recording;
use super::passes::Pass;
use super::sources::Operation;
use crate::model::Category;
use crate::predict::run::{Shape, Tensor, Time, count_sizes};

type Counts = HashMap<u64, usize>;

/// Indices into the recording's run, each with its shape.
pub fn find(recording: &Recording) -> Vec<(usize, Shape)> {
    let weights = count_sizes(&recording.weights);
    let halves =
        weights.iter().filter(|_| recording.uses_autocast).map(|(&bytes, &count)| (bytes / 2, count));
    let mut search = Search { recording, halves: halves.collect(), weights, found: Vec::new() };
    for pass in &recording.passes {
        let batch_sizes = search.among_activations(&pass.forward);
        if let Some(backward) = &pass.backward {
            search.among_activations(backward);
            search.among_temporaries(pass, &batch_sizes);
        }
    }
    search.found
}

struct Search<'a> {
    recording: &'a Recording,
    weights: Counts,
    /// The sizes of autocast's copies.
    halves: Counts,
    found: Vec<(usize, Shape)>,
}

impl Search<'_> {
    /// Returns the sizes of the other activations.
    fn among_activations(&mut self, times: &Range<Time>) -> HashSet<u64> {
        let tensors = &self.recording.run.tensors;
        let mut by_size = HashMap::<u64, Vec<usize>>::default();
        for call in calls::between(self.recording, times) {
            for &index in &call.tensors {
                let Tensor { bytes, died, .. } = tensors[index];
                let is_scratch = call.operation == Operation::Projection
                    && died < call.times.end
                    && bytes != tensors[call.output].bytes;
                if is_scratch && self.weight_count(bytes) > 0 {
                    self.found.push((index, Shape::Fixed));
                } else {
                    by_size.entry(bytes).or_default().push(index);
                }
            }
        }
        for (&bytes, indices) in &by_size {
            self.found
                .extend(spread(indices, count(&self.halves, bytes)).map(|index| (index, Shape::WeightCopy)));
        }
        by_size
            .into_iter()
            .filter(|(bytes, indices)| indices.len() > count(&self.halves, *bytes))
            .map(|(bytes, _)| bytes)
            .collect()
    }

    fn among_temporaries(&mut self, pass: &Pass, batch_sizes: &HashSet<u64>) {
        let run = &self.recording.run;
        let born = run.born_in(&pass.after_forward());
        let new_gradients = count_sizes(
            run.tensors[born.clone()].iter().filter(|tensor| tensor.category == Category::Gradients),
        );
        let mut by_size = HashMap::<u64, Vec<usize>>::default();
        for index in born.filter(|&index| run.tensors[index].category == Category::BackwardTemporaries) {
            by_size.entry(run.tensors[index].bytes).or_default().push(index);
        }
        for (bytes, indices) in by_size {
            let fixed_count = match self.weight_count(bytes) {
                0 => 0,
                possible if batch_sizes.contains(&bytes) => {
                    possible.saturating_sub(count(&new_gradients, bytes))
                }
                _ => indices.len(),
            };
            self.found.extend(spread(&indices, fixed_count).map(|index| (index, Shape::Fixed)));
        }
    }

    fn weight_count(&self, bytes: u64) -> usize {
        count(&self.weights, bytes) + count(&self.halves, bytes)
    }
}

fn count(counts: &Counts, bytes: u64) -> usize {
    counts.get(&bytes).copied().unwrap_or(0)
}

/// Where a weight and an activation have one size, only their numbers are known: this picks evenly.
fn spread(indices: &[usize], count: usize) -> impl Iterator<Item = usize> {
    let count = count.min(indices.len());
    (0..count).map(move |pick| indices[pick * indices.len() / count])
}
