//! Values under layers of maxima, for range queries that skip most of them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::column::{Column, Held};
use crate::model::Id;

/// Two cache lines of levels. The layers above then add a fifteenth to the memory.
const FAN_OUT: usize = 16;

#[derive(Debug, Serialize, Deserialize)]
#[serde(bound = "T: bytemuck::Pod")]
pub struct Pyramid<T: 'static> {
    /// The values, then the maximum of every `FAN_OUT` of the layer below, up to one short layer.
    layers: Vec<Column<T>>,
}

impl<T: Copy + Ord> Pyramid<T> {
    pub fn new(values: Vec<T>) -> Self {
        let above = |layer: &Vec<T>| {
            let maxima = layer.chunks(FAN_OUT).filter_map(|chunk| chunk.iter().max().copied());
            (layer.len() > FAN_OUT).then(|| maxima.collect())
        };
        Self { layers: std::iter::successors(Some(values), above).map(Column::from).collect() }
    }

    pub fn values(&self) -> &[T] {
        &self.layers[0]
    }

    /// The index of the first greatest value in the range.
    pub fn first_max(&self, range: Range<usize>) -> Option<usize> {
        self.first_max_in(0, range)
    }

    fn first_max_in(&self, depth: usize, range: Range<usize>) -> Option<usize> {
        let layer = &*self.layers[depth];
        let better = |best: usize, next: usize| if layer[next] > layer[best] { next } else { best };
        let whole = range.start.div_ceil(FAN_OUT)..range.end / FAN_OUT;
        if whole.is_empty() || depth + 1 == self.layers.len() {
            return range.reduce(better);
        }
        let best = self.first_max_in(depth + 1, whole.clone())? * FAN_OUT;
        let (before, after) = (range.start..whole.start * FAN_OUT, whole.end * FAN_OUT..range.end);
        before.chain(best..best + FAN_OUT).chain(after).reduce(better)
    }

    /// The indices in the range whose value is above `floor`, in order.
    pub fn all_above<I: Id>(&self, range: Range<usize>, floor: T) -> Vec<I> {
        let mut found = Vec::new();
        Descent { layers: &self.layers, range, floor }.all(self.layers.len() - 1, 0, &mut found);
        found
    }

    /// The last of [`Self::all_above`], without a visit to the others.
    pub fn last_above(&self, range: Range<usize>, floor: T) -> Option<usize> {
        Descent { layers: &self.layers, range, floor }.last(self.layers.len() - 1, 0)
    }
}

impl<T> Held for Pyramid<T> {
    fn held_bytes(&self) -> u64 {
        self.layers.iter().map(Held::held_bytes).sum()
    }
}

struct Descent<'a, T: 'static> {
    layers: &'a [Column<T>],
    range: Range<usize>,
    floor: T,
}

impl<T: Copy + Ord> Descent<'_, T> {
    fn all<I: Id>(&self, depth: usize, parent: usize, found: &mut Vec<I>) {
        match depth {
            // In a crowd whole groups match, and adding them at once is several times as quick.
            0 if self.all_match(parent) => found.extend(self.places(0, parent).map(I::new)),
            0 => found.extend(self.children(0, parent).map(I::new)),
            _ => self.children(depth, parent).for_each(|child| self.all(depth - 1, child, found)),
        }
    }

    fn last(&self, depth: usize, parent: usize) -> Option<usize> {
        match depth {
            0 => self.children(0, parent).next_back(),
            _ => self.children(depth, parent).rev().find_map(|child| self.last(depth - 1, child)),
        }
    }

    /// The places in a layer, under one of the layer above, that reach into the range.
    fn places(&self, depth: usize, parent: usize) -> Range<usize> {
        let (covered, first) = (FAN_OUT.pow(depth as u32), parent * FAN_OUT);
        (self.range.start / covered).max(first)..self.range.end.div_ceil(covered).min(first + FAN_OUT)
    }

    fn all_match(&self, parent: usize) -> bool {
        let values = self.layers[0].get(self.places(0, parent)).unwrap_or_default();
        values.iter().fold(true, |all, &value| all & (value > self.floor))
    }

    /// Those of its places that may hide a match.
    fn children(&self, depth: usize, parent: usize) -> impl DoubleEndedIterator<Item = usize> {
        let (layer, floor) = (&*self.layers[depth], self.floor);
        self.places(depth, parent).filter(move |&place| layer[place] > floor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::EventId;

    #[test]
    fn finds_what_a_scan_finds() {
        let values: Vec<usize> = (0..700).map(|index| index * 37 % 101).collect();
        let pyramid = Pyramid::new(values.clone());
        for (range, floor) in [(0..700, 99), (15..273, 97), (256..257, 0), (300..300, 0), (1..699, 100)] {
            let above: Vec<_> = range.clone().filter(|&index| values[index] > floor).collect();
            assert_eq!(pyramid.last_above(range.clone(), floor), above.last().copied());
            assert!(pyramid.all_above::<EventId>(range, floor).into_iter().map(Id::index).eq(above));
        }
    }
}
