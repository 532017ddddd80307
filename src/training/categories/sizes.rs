//! A multiset of sizes. A model is known by the sizes of its parameters, which gradients and state repeat.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sizes(BTreeMap<u64, usize>);

impl Sizes {
    pub fn count_of(&self, size: u64) -> usize {
        self.0.get(&size).copied().unwrap_or(0)
    }

    pub fn contains(&self, size: u64) -> bool {
        self.0.contains_key(&size)
    }

    /// `(size, count)`, the smallest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (u64, usize)> + Clone {
        self.0.iter().map(|(&size, &count)| (size, count))
    }

    pub fn distinct(&self) -> usize {
        self.0.len()
    }

    pub fn count(&self) -> usize {
        self.0.values().sum()
    }

    pub fn bytes(&self) -> u64 {
        self.iter().map(|(size, count)| size * count as u64).sum()
    }

    /// With each size and count changed; counts of 0 drop out.
    pub fn map(&self, change: impl Fn(u64, usize) -> (u64, usize)) -> Self {
        let mut sizes = Self::default();
        for (size, count) in
            self.iter().map(|(size, count)| change(size, count)).filter(|&(_, count)| count > 0)
        {
            *sizes.0.entry(size).or_default() += count;
        }
        sizes
    }

    pub fn filter(&self, keep: impl Fn(u64, usize) -> bool) -> Self {
        Self(self.iter().filter(|&(size, count)| keep(size, count)).collect())
    }

    pub fn divided_by(&self, copies: usize) -> Self {
        self.map(|size, count| (size, count / copies))
    }

    pub fn common_with(&self, other: &Self) -> Self {
        self.map(|size, count| (size, count.min(other.count_of(size))))
    }

    pub fn with(&self, other: &Self) -> Self {
        let mut sum = self.clone();
        other.iter().for_each(|(size, count)| *sum.0.entry(size).or_default() += count);
        sum
    }

    pub fn without(&self, other: &Self) -> Self {
        self.map(|size, count| (size, count.saturating_sub(other.count_of(size))))
    }

    /// The share of these bytes that `other` has too.
    pub fn share_in(&self, other: &Self) -> f64 {
        self.common_with(other).bytes() as f64 / self.bytes().max(1) as f64
    }

    /// Removes one of a size, if there is one.
    pub fn take(&mut self, size: u64) -> bool {
        let Some(count) = self.0.get_mut(&size) else { return false };
        *count -= 1;
        if *count == 0 {
            self.0.remove(&size);
        }
        true
    }
}

impl FromIterator<u64> for Sizes {
    fn from_iter<T: IntoIterator<Item = u64>>(all: T) -> Self {
        let mut sizes = Self::default();
        all.into_iter().for_each(|size| *sizes.0.entry(size).or_default() += 1);
        sizes
    }
}
