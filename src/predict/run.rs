//! A run as a list of tensors that changes can resize, move, add and drop.

use std::ops::Range;

use foldhash::HashMap;

use crate::model::{AllocationId, Category, LabelId, Moment};

/// A moment of the recording, with fractions for what a change puts between two events.
pub type Time = f64;
/// Far enough to order two things, and near enough that no recorded event lies between them.
pub const INSTANT: Time = 1.0 / 16.0;
/// More than any device holds. It keeps sums in range.
const MAX_TENSOR_BYTES: u64 = 1 << 50;

pub fn time(moment: Moment) -> Time {
    if moment == Moment::NEVER { Time::INFINITY } else { moment.0.into() }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// It grows with the batch.
    Batch,
    Fixed,
    /// Autocast's 16-bit copy of a weight, which its cache holds until forward ends.
    WeightCopy,
}

#[derive(Clone, Copy, Debug)]
pub struct Tensor {
    pub born: Time,
    pub died: Time,
    pub bytes: u64,
    /// The part of its size by which it may be larger or smaller. These add up to a prediction's range.
    pub doubt: f32,
    pub shape: Shape,
    pub category: Category,
    pub label: LabelId,
    /// The recorded allocation that gives it a stack, a stream and a pool.
    pub origin: AllocationId,
}

impl Tensor {
    pub fn is_alive_at(&self, time: Time) -> bool {
        self.born <= time && time < self.died
    }

    /// A new tensor on the same stream.
    pub fn beside(&self, category: Category, bytes: u64, life: Range<Time>) -> Self {
        let (born, died, label) = (life.start, life.end, category.into());
        Self { born, died, bytes, doubt: 0.0, shape: Shape::Fixed, category, label, origin: self.origin }
    }

    /// Independent doubts add as squares.
    pub fn doubted(self, doubt: f32) -> Self {
        Self { doubt: self.doubt.hypot(doubt), ..self }
    }

    pub fn scaled(self, factor: f64) -> Self {
        Self { bytes: ((self.bytes as f64 * factor).round() as u64).clamp(1, MAX_TENSOR_BYTES), ..self }
    }

    pub fn low_bytes(&self) -> u64 {
        (self.bytes as f64 * f64::from(1.0 - self.doubt.min(1.0))) as u64
    }

    pub fn high_bytes(&self) -> u64 {
        self.bytes.saturating_add((self.bytes as f64 * f64::from(self.doubt)) as u64)
    }
}

pub fn total_bytes<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> u64 {
    tensors.into_iter().fold(0, |total, tensor| total.saturating_add(tensor.bytes))
}

pub fn count_sizes<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> HashMap<u64, usize> {
    let mut counts = HashMap::default();
    tensors.into_iter().for_each(|tensor| *counts.entry(tensor.bytes).or_default() += 1);
    counts
}

/// A tensor's birth or death.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub time: Time,
    pub index: u32,
    pub is_birth: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Run {
    /// In order of birth, once it is tidied.
    pub tensors: Vec<Tensor>,
}

impl Run {
    pub fn add(&mut self, tensors: impl IntoIterator<Item = Tensor>) {
        self.tensors.extend(tensors);
        self.tidy();
    }

    /// Puts back in order what a change has moved, and drops what it has left without a life.
    pub fn tidy(&mut self) {
        self.tensors.retain(|tensor| tensor.born < tensor.died);
        self.tensors.sort_by(|a, b| a.born.total_cmp(&b.born));
    }

    /// The indices of those born after the start, up to and including the end.
    pub fn born_in(&self, times: &Range<Time>) -> Range<usize> {
        let born_by = |time| self.tensors.partition_point(|tensor| tensor.born <= time);
        born_by(times.start)..born_by(times.end.max(times.start))
    }

    /// The tensors of [`Self::born_in`].
    pub fn made_in(&self, times: &Range<Time>) -> &[Tensor] {
        &self.tensors[self.born_in(times)]
    }

    pub fn of(&self, category: Category) -> impl DoubleEndedIterator<Item = &Tensor> + Clone {
        self.tensors.iter().filter(move |tensor| tensor.category == category)
    }

    /// In order, deaths before the births of the same time.
    pub fn order(&self) -> Vec<Turn> {
        let indexed = || (0..).zip(&self.tensors);
        let deaths = indexed().map(|(index, tensor)| Turn { time: tensor.died, index, is_birth: false });
        let births = indexed().map(|(index, tensor)| Turn { time: tensor.born, index, is_birth: true });
        let mut turns: Vec<_> = deaths.filter(|death| death.time.is_finite()).chain(births).collect();
        turns.sort_by(|a, b| a.time.total_cmp(&b.time));
        turns
    }

    /// The sum of `bytes` over the living, after each turn.
    fn levels(&self, turns: &[Turn], bytes: impl Fn(&Tensor) -> u64) -> impl Iterator<Item = u64> {
        turns.iter().scan(0_u128, move |level, turn| {
            let step = u128::from(bytes(&self.tensors[turn.index as usize]));
            *level = if turn.is_birth { *level + step } else { *level - step };
            Some(u64::try_from(*level).unwrap_or(u64::MAX))
        })
    }

    /// The highest of those sums, and the first time at which it holds.
    pub fn peak(&self, turns: &[Turn], bytes: impl Fn(&Tensor) -> u64) -> (u64, Time) {
        let levels = self.levels(turns, bytes).zip(turns).map(|(level, turn)| (level, turn.time));
        levels.fold((0, 0.0), |best, next| if next.0 > best.0 { next } else { best })
    }
}
