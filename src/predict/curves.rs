//! A forecast as a chart, on the recording's axis of events.

use serde::Serialize;
use utoipa::ToSchema;

use super::forecast::Forecast;
use super::schedule::{Time, Turn};
use crate::analysis::MAX_COLUMNS;
use crate::model::{Id, Moment};

/// As in the recorded chart, each column shows its highest instant.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Curves {
    /// Column `i` holds the events from `edges[i]` up to `edges[i + 1]`. Event -1 is the state before the
    /// first.
    pub edges: Vec<i64>,
    /// The predicted bytes of each label, from the bottom up, without those that are always empty.
    pub bands: Vec<PredictedBand>,
    /// The recorded total.
    pub recorded_bytes: Vec<u64>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct PredictedBand {
    pub key: String,
    pub bytes: Vec<u64>,
}

impl Curves {
    pub fn new(forecast: &Forecast, width: usize) -> Self {
        let (timeline, labels) = (forecast.view.timeline, &forecast.view.analysis.labels);
        // The assumed rest of a failed step lies past the trace.
        let last_turn = forecast.order.last().map_or(0, |turn| turn.time.round() as usize);
        let moment_count = timeline.end.index().max(last_turn) + 1;
        let column_count = width.clamp(1, MAX_COLUMNS).min(moment_count);
        let edges: Vec<_> = (0..=column_count).map(|column| column * moment_count / column_count).collect();

        let mut levels = Levels { forecast, by_label: vec![0; labels.len()] };
        let mut rest = &forecast.order[..];
        // Blocks that are older than the trace are there before the first column.
        levels.highest_over(take_before(&mut rest, Time::MIN_POSITIVE));
        let columns: Vec<_> = edges[1..]
            .iter()
            .map(|&end| levels.highest_over(take_before(&mut rest, end as f64 - 0.5)))
            .collect();
        let bands = labels.iter().map(|(id, label)| PredictedBand {
            key: label.key().to_owned(),
            bytes: columns.iter().map(|column| column[id.index()]).collect(),
        });
        let recorded = |edge: &[usize]| {
            let moments = Moment::new(edge[0])..=Moment::new(edge[1] - 1).min(timeline.end);
            if moments.is_empty() { 0 } else { timeline.requested.peak_in(moments).bytes }
        };
        Self {
            bands: bands.filter(|band| band.bytes.iter().any(|&bytes| bytes > 0)).collect(),
            recorded_bytes: edges.windows(2).map(recorded).collect(),
            edges: edges.iter().map(|&moment| moment as i64 - 1).collect(),
        }
    }
}

fn take_before<'a>(turns: &mut &'a [Turn], time: Time) -> &'a [Turn] {
    let (before, after) = turns.split_at(turns.partition_point(|turn| turn.time < time));
    *turns = after;
    before
}

struct Levels<'a> {
    forecast: &'a Forecast<'a>,
    by_label: Vec<u64>,
}

impl Levels<'_> {
    /// Takes the turns, and returns the highest state that one of them leads to.
    fn highest_over(&mut self, turns: &[Turn]) -> Vec<u64> {
        let (mut highest, mut most_bytes) = (self.by_label.clone(), 0);
        for turn in turns {
            let tensor = &self.forecast.schedule.tensors[turn.index as usize];
            let level = &mut self.by_label[tensor.label.index()];
            *level = if turn.is_birth {
                level.saturating_add(tensor.bytes)
            } else {
                level.saturating_sub(tensor.bytes)
            };
            let total: u128 = self.by_label.iter().copied().map(u128::from).sum();
            if total >= most_bytes {
                most_bytes = total;
                highest.copy_from_slice(&self.by_label);
            }
        }
        highest
    }
}
