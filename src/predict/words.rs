//! The sentences on a prediction. The command prints them, and the What if tab shows them as they are.

use std::cmp::Ordering;

use serde::Serialize;

use super::changes::Status;
use super::fit::{Fit, FitOption, FitVerdict};
use super::prediction::Prediction;
use super::reserved::Reserved;
use crate::allocator::Fidelity;
use crate::model::{Bytes, Percent, Phase};
use crate::text::counted;

/// A third of three is a whole batch, though in floating point it may fall just short of one.
const ROUNDING: f64 = 1e-6;
/// Few jobs run for more steps, so a leak that leaves room for as many does not decide the verdict.
const STEPS_OF_A_LONG_JOB: u64 = 100_000;

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Badge {
    pub text: String,
    pub is_good: bool,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct PeakWords {
    /// Such as `Predicted peak: 860 MiB in backward`.
    pub headline: String,
    /// Such as `12% less`. None where no change applies.
    pub difference: Option<Badge>,
    pub remark: String,
    /// One for each change that was asked for.
    pub notes: Vec<Note>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Note {
    pub title: String,
    /// Why the change is not in the prediction.
    pub left_out: Option<&'static str>,
    pub text: String,
}

impl PeakWords {
    pub fn new(prediction: &Prediction) -> Self {
        let &Prediction { peak_bytes, low_bytes, high_bytes, recorded_peak_bytes, .. } = prediction;
        let is_changed = prediction.changes.iter().any(|change| change.effect.status == Status::Applied);
        let (subject, remark) = if is_changed {
            let [low, high, recorded] = [low_bytes, high_bytes, recorded_peak_bytes].map(Bytes);
            ("Predicted peak", format!("Range {low} to {high}, against {recorded} recorded."))
        } else if prediction.is_completed {
            let [low, high] = [low_bytes, high_bytes].map(Bytes);
            (
                "Peak of the whole step",
                format!("Range {low} to {high}. It failed at {}.", Bytes(recorded_peak_bytes)),
            )
        } else if prediction.is_lower_bound {
            let recorded = Bytes(recorded_peak_bytes);
            (
                "Predicted peak",
                format!("That is with the failed request granted, against {recorded} recorded."),
            )
        } else {
            ("As recorded", "Make a change to see what it would need.".to_owned())
        };
        let at_least = if prediction.is_lower_bound { "at least " } else { "" };
        let phase = prediction.peak_phase.map(Phase::in_sentence).map(|phase| format!(" in {phase}"));
        let notes = prediction.changes.iter().map(|change| Note {
            title: change.title.clone(),
            left_out: match change.effect.status {
                Status::Applied => None,
                Status::Already => Some("already so"),
                Status::Unsupported => Some("not predicted"),
            },
            text: change.effect.note.to_string(),
        });
        Self {
            headline: format!("{subject}: {at_least}{}{}", Bytes(peak_bytes), phase.unwrap_or_default()),
            difference: (is_changed && !prediction.is_completed)
                .then(|| difference(peak_bytes, recorded_peak_bytes)),
            remark,
            notes: notes.collect(),
        }
    }
}

fn difference(bytes: u64, recorded_bytes: u64) -> Badge {
    let share = Percent { part: bytes.abs_diff(recorded_bytes), whole: recorded_bytes };
    let text = match bytes.cmp(&recorded_bytes) {
        Ordering::Less => format!("{share} less"),
        Ordering::Equal => "no change".to_owned(),
        Ordering::Greater => format!("{share} more"),
    };
    Badge { text, is_good: bytes < recorded_bytes }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct VerdictWords {
    pub fits: bool,
    pub usable_bytes: u64,
    /// The answer in a word or three.
    pub brief: &'static str,
    /// Such as `It fits in the usable 13.8 GiB of the T4 16 GB.`
    pub answer: String,
    /// The pieces of the sentences that follow, each with its spaces.
    pub details: Vec<Phrase>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Phrase {
    pub text: String,
    /// For a batch size: the scenario's value that tries it.
    pub batch_scale: Option<f64>,
}

impl Phrase {
    fn plain(text: impl Into<String>) -> Self {
        Self { text: text.into(), batch_scale: None }
    }
}

impl VerdictWords {
    /// With the recording's batch size, the largest batch is a size and not a multiple.
    pub fn new(fit: &Fit) -> Option<Self> {
        let &FitVerdict {
            capacity,
            fits,
            largest_batch_scale,
            cautious_batch_scale,
            is_lost_to_gaps,
            is_rough,
            steps_of_room,
            ..
        } = fit.verdict.as_ref()?;
        let (subject, bound) = match (fit.is_cut_short, fit.is_partial) {
            (true, _) => ("Up to the recorded OOM it", "at most "),
            (false, true) => ("Without what was allocated before the profile it", "at most "),
            _ if fit.is_assumed => ("If every weight is trained, it", ""),
            _ if fit.has_recovered => ("Apart from what the caught OOM cut short, it", "at most "),
            _ => ("It", ""),
        };
        let batch = |scale: Option<f64>, unit: &str| match (scale?, fit.recorded_batch.map(f64::from)) {
            (1.0, None) => Some(Phrase { text: "the recorded one".to_owned(), batch_scale: Some(1.0) }),
            (scale, None) => Some(Phrase { text: format!("{scale} {unit}"), batch_scale: Some(scale) }),
            (scale, Some(recorded)) => {
                let size = (scale * recorded + ROUNDING).floor();
                (size > 0.0).then(|| Phrase { text: size.to_string(), batch_scale: Some(size / recorded) })
            }
        };
        let gaps = " The peak alone would, but not with what the allocator reserves beside it.";
        let rough = " Our model of the allocator replays this run poorly, so the gaps are taken to be as large a \
                     share as was recorded.";
        let mut details = Vec::from_iter(capacity.allowance().map(Phrase::plain));
        details.extend(is_lost_to_gaps.then(|| Phrase::plain(gaps)));
        details.extend(is_rough.then(|| Phrase::plain(rough)));
        let answer = format!("{subject} {}", capacity.verdict(fits));
        if let Some(steps) = steps_of_room {
            let outlook = match steps {
                2.. if fits && !fit.is_cut_short => {
                    format!("which fills the GPU within {}", counted(steps as usize, "step"))
                }
                _ => "so no batch fits for long".to_owned(),
            };
            let leak =
                format!("As recorded it leaks {}, {outlook}.", fit.leak_pace.as_deref().unwrap_or_default());
            if steps < STEPS_OF_A_LONG_JOB {
                let for_now = format!(" For the recorded steps it {}", capacity.verdict(fits));
                details
                    .insert(0, Phrase::plain(if fit.is_cut_short { format!(" {answer}") } else { for_now }));
                return Some(Self {
                    fits: false,
                    brief: "leaks",
                    usable_bytes: capacity.usable_bytes,
                    answer: leak,
                    details,
                });
            }
            details.push(Phrase::plain(format!(" {leak}")));
        }
        if let Some(largest) = batch(largest_batch_scale, "times the recorded one") {
            let cautious =
                batch(cautious_batch_scale, "times").filter(|safe| safe.batch_scale < largest.batch_scale);
            details.extend([Phrase::plain(format!(" The largest batch that fits is {bound}")), largest]);
            details.extend(
                cautious
                    .into_iter()
                    .flat_map(|safe| [Phrase::plain(", or "), safe, Phrase::plain(" to be safe")]),
            );
            details.push(Phrase::plain("."));
        } else if !fits {
            details.push(Phrase::plain(" No batch size is found that fits."));
        }
        let brief = match (fits, subject) {
            (false, _) => "does not fit",
            (true, "It") => "fits",
            (true, _) => "may fit",
        };
        Some(Self { fits, brief, usable_bytes: capacity.usable_bytes, answer, details })
    }
}

/// Whether an option fits. None without a capacity.
pub fn outcome(fit: &Fit, option: &FitOption) -> Option<&'static str> {
    Some(match option.fits? {
        false => "does not fit",
        // The rest of a step that failed is unknown, and may well fail too.
        true if fit.is_cut_short => "fits up to the OOM",
        true if fit.verdict.as_ref().is_some_and(|verdict| verdict.leak_bytes > 0) => "fits for now",
        true => "fits",
    })
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ReplayWords {
    /// Such as `Exact replay`.
    pub quality: Badge,
    pub text: String,
}

impl ReplayWords {
    pub fn new(reserved: &Reserved) -> Self {
        let Fidelity {
            allocations,
            matching_addresses,
            recorded_reserved_bytes,
            replayed_reserved_bytes,
            ..
        } = reserved.replay;
        let error_bytes = replayed_reserved_bytes.abs_diff(recorded_reserved_bytes);
        let is_good = reserved.replay.is_close();
        let quality = match (is_good, error_bytes == 0 && matching_addresses == allocations) {
            (_, true) => "Exact replay",
            (true, false) => "Close replay",
            (false, false) => "Poor replay",
        };
        let share = Percent { part: matching_addresses as u64, whole: allocations as u64 };
        let abridged = " The trace is long, so the replays leave out its middle steps.";
        let text = format!(
            "Our model of the allocator reproduces {share} of the recorded addresses, and reserves {} against \
             {} recorded.{}",
            Bytes(replayed_reserved_bytes),
            Bytes(recorded_reserved_bytes),
            if reserved.is_abridged { abridged } else { "" }
        );
        Self { quality: Badge { text: quality.to_owned(), is_good }, text }
    }
}
