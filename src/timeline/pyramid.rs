//! Values under layers of maxima, for range queries that skip most of them.

use std::ops::Range;

const FAN_OUT: usize = 16;

#[derive(Debug)]
pub struct Pyramid<T> {
    /// The values, then the maximum of every `FAN_OUT` of the layer below, up to one short layer.
    layers: Vec<Vec<T>>,
}

impl<T: Copy + Ord> Pyramid<T> {
    pub fn new(values: Vec<T>) -> Self {
        let above = |layer: &Vec<T>| {
            let maxima = layer.chunks(FAN_OUT).filter_map(|chunk| chunk.iter().max().copied());
            (layer.len() > FAN_OUT).then(|| maxima.collect())
        };
        Self { layers: std::iter::successors(Some(values), above).collect() }
    }

    pub fn values(&self) -> &[T] {
        &self.layers[0]
    }

    /// The index of the first greatest value in the range.
    pub fn first_max(&self, range: Range<usize>) -> Option<usize> {
        self.first_max_in(0, range)
    }

    fn first_max_in(&self, depth: usize, range: Range<usize>) -> Option<usize> {
        let layer = &self.layers[depth];
        let better = |best: usize, next: usize| if layer[next] > layer[best] { next } else { best };
        let whole = range.start.div_ceil(FAN_OUT)..range.end / FAN_OUT;
        if whole.is_empty() || depth + 1 == self.layers.len() {
            return range.reduce(better);
        }
        let best = self.first_max_in(depth + 1, whole.clone())? * FAN_OUT;
        let (before, after) = (range.start..whole.start * FAN_OUT, whole.end * FAN_OUT..range.end);
        before.chain(best..best + FAN_OUT).chain(after).reduce(better)
    }

    /// Visits, in order, the indices in the range whose value is above `floor`.
    pub fn visit_above(&self, range: Range<usize>, floor: T, visit: &mut impl FnMut(usize)) {
        self.descend(self.layers.len() - 1, 0, &range, floor, visit);
    }

    fn descend(
        &self,
        depth: usize,
        first: usize,
        range: &Range<usize>,
        floor: T,
        visit: &mut impl FnMut(usize),
    ) {
        let covered = FAN_OUT.pow(depth as u32);
        let indices = (range.start / covered).max(first)..range.end.div_ceil(covered).min(first + FAN_OUT);
        for index in indices.filter(|&index| self.layers[depth][index] > floor) {
            match depth {
                0 => visit(index),
                _ => self.descend(depth - 1, index * FAN_OUT, range, floor, visit),
            }
        }
    }
}
