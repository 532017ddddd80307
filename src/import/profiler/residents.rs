//! What was allocated before a profile shows only as a total. Operators' arguments name parts of it.

use std::collections::{BTreeMap, BTreeSet};

use super::shapes::{Arguments, Shape};
use super::spans::{self, Span};
use crate::import::ImportError;
use crate::import::tree::Tree;
use crate::model::{Category, StringId, TensorNote};
use crate::stacks::{CACHE_WRITERS, EMBEDDING_OPERATOR, WEIGHT_ARGUMENTS};

/// The arguments that last longer than their operator.
#[derive(Default)]
pub struct Residents {
    /// Each use of a weight, with its time and thread, and whether it is an embedding's table.
    weights: Vec<((f64, u64), Shape, bool)>,
    /// For each operator that writes to a cache, its largest arguments in all its calls.
    caches: BTreeMap<String, Vec<Shape>>,
}

impl Residents {
    pub fn add(&mut self, operator: &str, arguments: &Arguments, place: (f64, u64)) {
        if let Some(&(_, index)) = WEIGHT_ARGUMENTS.iter().find(|row| row.0 == operator) {
            self.weights
                .extend(arguments.tensor(index).map(|shape| (place, shape, operator == EMBEDDING_OPERATOR)));
        } else if CACHE_WRITERS.iter().any(|part| operator.contains(part)) {
            let largest = arguments.tensors().map(|shape| shape.bytes()).max();
            let caches = arguments.tensors().filter(|shape| Some(shape.bytes()) == largest);
            self.caches.entry(operator.to_owned()).or_default().extend(caches);
        }
    }

    /// The tensors with their sizes. None of them if they are more than `room_bytes`, as when weights are gathered.
    pub fn tensors(
        mut self,
        spans: &[Span],
        room_bytes: u64,
        tree: &mut Tree,
    ) -> Result<Vec<(u64, TensorNote)>, ImportError> {
        let (mut tensors, mut room_bytes) = (Vec::new(), room_bytes);
        self.weights.sort_by(|a, b| a.0.0.total_cmp(&b.0.0));
        let modules = spans::modules(self.weights.iter().map(|weight| weight.0), spans, tree)?;
        let sets = [
            (Category::KvCache, self.distinct_caches()),
            (Category::Parameters, self.distinct_weights(&modules)),
        ];
        for (category, set) in sets {
            let bytes = set.iter().fold(0, |sum: u64, (_, shape)| sum.saturating_add(shape.bytes()));
            let Some(rest) = room_bytes.checked_sub(bytes) else { continue };
            room_bytes = rest;
            for (module, shape) in set.into_iter().filter(|(_, shape)| shape.bytes() > 0) {
                tensors.push((
                    shape.bytes(),
                    TensorNote { module, category: Some(category), ..shape.note(tree) },
                ));
            }
        }
        Ok(tensors)
    }

    /// Each forward looks up its tokens once, and writes to every layer's cache. One writer may call another.
    fn distinct_caches(&self) -> Vec<(StringId, &Shape)> {
        let forwards = self.weights.iter().filter(|weight| weight.2).count().max(1);
        let writes = self.caches.values().max_by_key(|writes| writes.len()).map_or(&[][..], Vec::as_slice);
        writes[..writes.len() / forwards].iter().map(|shape| (StringId::default(), shape)).collect()
    }

    /// Equal weights are told apart by their module. Where no module shows, each shape counts once.
    fn distinct_weights(&self, modules: &[StringId]) -> Vec<(StringId, &Shape)> {
        let tables: BTreeSet<_> =
            self.weights.iter().filter(|weight| weight.2).map(|weight| &weight.1).collect();
        let mut distinct = BTreeMap::new();
        for ((_, shape, is_table), &module) in self.weights.iter().zip(modules) {
            // An output layer may be tied to the table. Autocast calls an operator again with a narrower copy.
            if *is_table || !tables.contains(shape) {
                distinct.entry((module, shape.sizes())).or_insert((module, shape));
            }
        }
        distinct.into_values().collect()
    }
}
