//! When each tensor is born and dies, as a list in which changes can resize, move, add and drop them.

use std::ops::Range;

use super::model::Model;
use crate::model::{AllocationId, Category, LabelId, Moment};
use crate::training::{Part, Pass, Scaling, Tensor, Training};

/// A moment of the recording, with fractions for what a change puts between two events.
pub type Time = f64;
/// Far enough to order two things, and near enough that no recorded event lies between them.
pub const INSTANT: Time = 1.0 / 16.0;
/// More than any device holds. It keeps sums in range.
const MAX_TENSOR_BYTES: u64 = 1 << 50;

pub fn time(moment: Moment) -> Time {
    if moment == Moment::NEVER { Time::INFINITY } else { moment.0.into() }
}

/// One tensor of a schedule.
#[derive(Clone, Copy, Debug)]
pub struct Life {
    pub born: Time,
    pub died: Time,
    pub bytes: u64,
    /// The parts of its size by which it may be smaller, and larger. These add up to a prediction's range.
    pub doubt: [f32; 2],
    pub scaling: Scaling,
    /// How much of it may scale the other way.
    pub mistaken_share: f32,
    /// Autocast's cache holds its copy of a weight until forward ends.
    pub is_weight_copy: bool,
    /// Whether it is the buffer of a sum.
    pub is_staging: bool,
    pub part: Option<Part>,
    pub category: Category,
    pub label: LabelId,
    /// The recorded allocation that gives it a stack, a stream and a pool.
    pub origin: AllocationId,
}

impl Life {
    pub fn is_alive_at(&self, time: Time) -> bool {
        self.born <= time && time < self.died
    }

    /// A new tensor of a fixed size, on the stream of a recorded one.
    pub fn beside(origin: AllocationId, category: Category, bytes: u64, times: Range<Time>) -> Self {
        let (born, died, scaling, label) = (times.start, times.end, Scaling::Fixed, category.into());
        Self {
            born,
            died,
            bytes,
            doubt: [0.0; 2],
            mistaken_share: 0.0,
            scaling,
            is_weight_copy: false,
            is_staging: false,
            part: None,
            category,
            label,
            origin,
        }
    }

    pub fn is_saved_by(&self, pass: &Pass<Time>) -> bool {
        pass.saves(self.category, self.died)
    }

    /// Independent doubts add as squares.
    pub fn doubted(self, doubt: f32) -> Self {
        self.within(1.0 - doubt, 1.0 + doubt)
    }

    /// Its size may be any multiple between these two, which lie around 1.
    pub fn within(self, lowest: f32, highest: f32) -> Self {
        // Fit calls this for each tensor and batch, and `hypot` takes several times as long.
        let joined = |own: f32, other: f32| (f64::from(own).powi(2) + f64::from(other).powi(2)).sqrt() as f32;
        Self { doubt: [joined(self.doubt[0], 1.0 - lowest), joined(self.doubt[1], highest - 1.0)], ..self }
    }

    /// What a change adds is born between two events, though it may share its origin with a recorded tensor.
    pub fn is_born_at_event(&self) -> bool {
        self.born.fract() == 0.0
    }

    /// It may as well be this multiple of its size.
    pub fn or_times(self, factor: f64) -> Self {
        self.within(factor.min(1.0) as f32, factor.max(1.0) as f32)
    }

    /// It is as likely to exist as not.
    pub fn perhaps(self) -> Self {
        self.scaled(0.5).doubted(1.0)
    }

    /// The row of its origin. A request that failed has none.
    pub fn recorded<'a>(&self, training: Training<'a>) -> Option<Tensor<'a>> {
        training.find_tensor(self.origin)
    }

    /// A moment near its origin, on its own axis. That differs for a copy in the assumed rest of a step.
    pub fn time_of(&self, origin: Tensor, moment: Moment) -> Time {
        time(moment) + (self.born - time(origin.life.born)).floor()
    }

    pub fn scaled(self, factor: f64) -> Self {
        Self { bytes: ((self.bytes as f64 * factor).round() as u64).clamp(1, MAX_TENSOR_BYTES), ..self }
    }

    pub fn low_bytes(&self) -> u64 {
        (self.bytes as f64 * f64::from(1.0 - self.doubt[0].min(1.0))) as u64
    }

    pub fn high_bytes(&self) -> u64 {
        self.bytes.saturating_add((self.bytes as f64 * f64::from(self.doubt[1])) as u64)
    }
}

/// A tensor's birth or death.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub time: Time,
    pub index: u32,
    pub is_birth: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Schedule {
    /// In order of birth, once it is tidied.
    pub tensors: Vec<Life>,
    pub model: Model,
}

impl Schedule {
    pub fn add(&mut self, tensors: impl IntoIterator<Item = Life>) {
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
    pub fn made_in(&self, times: &Range<Time>) -> &[Life] {
        &self.tensors[self.born_in(times)]
    }

    pub fn of(&self, category: Category) -> impl DoubleEndedIterator<Item = &Life> + Clone {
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
    fn levels(&self, turns: &[Turn], bytes: impl Fn(&Life) -> u64) -> impl Iterator<Item = u64> {
        turns.iter().scan(0_u128, move |level, turn| {
            let step = u128::from(bytes(&self.tensors[turn.index as usize]));
            *level = if turn.is_birth { *level + step } else { *level - step };
            Some(u64::try_from(*level).unwrap_or(u64::MAX))
        })
    }

    /// When a growing batch would first take the level past the bytes.
    pub fn tightest_time(&self, turns: &[Turn], most_bytes: u64) -> Time {
        let of = |scaling| {
            self.levels(turns, move |tensor| if tensor.scaling == scaling { tensor.bytes } else { 0 })
        };
        let levels = of(Scaling::Fixed).zip(of(Scaling::WithBatch)).zip(turns);
        let multiples = levels
            .map(|((fixed, batch), turn)| ((most_bytes as f64 - fixed as f64) / batch as f64, turn.time));
        multiples.fold((f64::INFINITY, 0.0), |best, next| if next.0 < best.0 { next } else { best }).1
    }

    /// The highest of those sums, and the first time at which it holds.
    pub fn peak(&self, turns: &[Turn], bytes: impl Fn(&Life) -> u64) -> (u64, Time) {
        let levels = self.levels(turns, bytes).zip(turns).map(|(level, turn)| (level, turn.time));
        levels.fold((0, 0.0), |best, next| if next.0 > best.0 { next } else { best })
    }
}
