//! A run as a list of tensors that changes can resize, move, add and drop.

use std::ops::Range;

use crate::model::{AllocationId, Category, LabelId, Moment};

/// A moment of the recording, with fractions for what a change puts between two events.
pub type Time = f64;
/// Far enough to order two things, and near enough that no recorded event lies between them.
pub const INSTANT: Time = 1.0 / 16.0;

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

/// More than any device holds. It keeps sums in range.
const MAX_TENSOR_BYTES: u64 = 1 << 50;

/// A tensor's birth or death.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    pub time: Time,
    pub index: u32,
    pub is_birth: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Run {
    /// In order of birth, once `add` has run.
    pub tensors: Vec<Tensor>,
}

impl Run {
    /// Also puts back in order what a change has moved, and drops what it has left without a life.
    pub fn add(&mut self, tensors: Vec<Tensor>) {
        self.tensors.extend(tensors);
        self.tensors.retain(|tensor| tensor.born < tensor.died);
        self.tensors.sort_by(|a, b| a.born.total_cmp(&b.born));
    }

    /// The indices of those born after the start, up to and including the end.
    pub fn born_in(&self, times: &Range<Time>) -> Range<usize> {
        let born_by = |time| self.tensors.partition_point(|tensor| tensor.born <= time);
        born_by(times.start)..born_by(times.end.max(times.start))
    }

    pub fn of(&self, category: Category) -> impl DoubleEndedIterator<Item = &Tensor> + Clone {
        self.tensors.iter().filter(move |tensor| tensor.category == category)
    }

    /// In order, deaths before the births of the same time.
    pub fn changes(&self) -> Vec<Change> {
        let indexed = || (0..).zip(&self.tensors);
        let deaths = indexed().map(|(index, tensor)| Change { time: tensor.died, index, is_birth: false });
        let births = indexed().map(|(index, tensor)| Change { time: tensor.born, index, is_birth: true });
        let mut changes: Vec<_> = deaths.filter(|death| death.time.is_finite()).chain(births).collect();
        changes.sort_by(|a, b| a.time.total_cmp(&b.time));
        changes
    }

    /// The sum of `bytes` over the living, after each change.
    pub fn levels(&self, changes: &[Change], bytes: impl Fn(&Tensor) -> u64) -> impl Iterator<Item = u64> {
        changes.iter().scan(0_u128, move |level, change| {
            let step = u128::from(bytes(&self.tensors[change.index as usize]));
            *level = if change.is_birth { *level + step } else { *level - step };
            Some(u64::try_from(*level).unwrap_or(u64::MAX))
        })
    }

    /// The highest of those sums, and the first time at which it holds.
    pub fn peak(&self, changes: &[Change], bytes: impl Fn(&Tensor) -> u64) -> (u64, Time) {
        let levels = self.levels(changes, bytes).zip(changes).map(|(level, change)| (level, change.time));
        levels.fold((0, 0.0), |best, next| if next.0 > best.0 { next } else { best })
    }
}
