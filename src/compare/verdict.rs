//! Which run the sentences hold against the first, and by which figure.

use super::sides::Side;

/// Peaks this near to the first run's count as alike…
const ALIKE_SHARE: f64 = 0.01;
/// …and reserved memory this far from it is then the news.
const RESERVED_SHARE: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Requested,
    Reserved,
}

impl Measure {
    pub fn of(self, run: &Side) -> u64 {
        match self {
            Self::Requested => run.peak_bytes,
            Self::Reserved => run.peak_reserved_bytes,
        }
    }
}

/// A run that an OOM cut short never reached its peak, so it takes no part.
pub struct Verdict {
    /// The index of the lowest of the runs after the first.
    pub lowest: Option<usize>,
    /// Between how many runs it was decided, the first included.
    pub contenders: usize,
    pub measure: Measure,
}

impl Verdict {
    pub fn new(runs: &[Side]) -> Self {
        let first = &runs[0];
        let others = || runs.iter().enumerate().skip(1).filter(|(_, run)| !run.is_cut_short);
        let differs = |measure: Measure, share: f64| {
            let distance = |run| measure.of(run).abs_diff(measure.of(first)) as f64;
            others().any(|(_, run)| distance(run) > share * measure.of(first) as f64)
        };
        let is_about_reserved = !first.is_cut_short
            && others().all(|(_, run)| run.peak_reserved_difference_bytes.is_some())
            && !differs(Measure::Requested, ALIKE_SHARE)
            && differs(Measure::Reserved, RESERVED_SHARE);
        let measure = if is_about_reserved { Measure::Reserved } else { Measure::Requested };
        let lowest = others().min_by_key(|(_, run)| (measure.of(run), run.peak_reserved_bytes));
        let contenders = runs.iter().filter(|run| !run.is_cut_short).count();
        Self { lowest: lowest.map(|(index, _)| index), contenders, measure }
    }
}
