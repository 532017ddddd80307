//! The breakdown at the cursor, which is also the chart's legend.

use std::cmp::Reverse;

use serde::Serialize;

use super::parts::Amount;
use super::range::Range;
use crate::analysis::{Cohort, DeviceView, Stackless, Tally};
use crate::explore::cache::Cache;
use crate::explore::census;
use crate::explore::chart::{Marker, Scale, Series, Split, Times};
use crate::explore::filter::Filter;
use crate::explore::view::{View, event_of};
use crate::model::{Bytes, Moment, Percent};

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Breakdown {
    pub cursor: Marker,
    /// The ends of the Range tab's range on the x axis.
    pub range: [f64; 2],
    /// Such as `At the peak`.
    pub title: &'static str,
    /// Such as `backward, step 2`.
    pub when: Option<String>,
    /// Since the first event.
    pub time_us: Option<i64>,
    /// The categories that the rows are limited to, where they are no categories themselves.
    pub only: Option<String>,
    /// The bands of the view's mode, the largest first.
    pub rows: Vec<BreakdownRow>,
    pub allocated_bytes: u64,
    pub reserved_bytes: u64,
    pub held_bytes: u64,
    /// How much was classified without a stack, and what would settle it.
    pub inferred: Option<String>,
    pub recording_advice: Option<&'static str>,
    /// What the search and the selection match, if there are any.
    pub matches: Option<Matches>,
    /// The first OOM after the cursor, or else the first of all.
    pub next_oom: Option<i64>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct BreakdownRow {
    #[serde(flatten)]
    pub series: Series,
    pub bytes: u64,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Matches {
    here: Amount,
    count_in_trace: usize,
}

impl Matches {
    fn new(device: DeviceView, filter: &Filter, moment: Moment, alive: &[Cohort]) -> Self {
        let matcher = filter.matcher(device);
        let count = || device.timeline.ids().filter(|&id| matcher.passes(device, id)).count();
        let count_in_trace = *Cache::of(device).match_counts.get(filter.clone(), count);
        Self { here: Tally::of(device, filter.among(device, moment, alive)).into(), count_in_trace }
    }
}

impl Breakdown {
    pub fn new(device: DeviceView, view: &View) -> Self {
        let (timeline, moment, scale) = (device.timeline, view.cursor(device), Scale::new(device, view));
        let alive = census::cohorts_at(device, moment);
        let rows = rows(device, view, &alive);
        let (cursor, inferred) =
            (Marker::new(device, &scale, moment), Stackless::among(device, alive.iter().copied()));
        let share = Percent { part: inferred.bytes, whole: cursor.bytes };
        let selection = view.selection(device);
        let later_ooms = &device.ooms[device.ooms.partition_point(|&oom| Moment::after(oom) <= moment)..];
        Self {
            cursor,
            range: Range::ends(device, view).map(|end| scale.position(end.next()) as f64),
            title: title(device, moment),
            when: device.when(moment),
            time_us: Times::of(device).map(|times| times.at(moment).max(0)),
            only: view.bands(device).and_then(|_| view.isolation().category_names(device)),
            rows,
            allocated_bytes: timeline.allocated().at(moment),
            reserved_bytes: timeline.reserved.at(moment),
            held_bytes: device.private_pools().map_or(0, |pools| pools.held_bytes(moment)),
            inferred: inferred
                .advice
                .map(|_| format!("{share} ({}) inferred without a stack", Bytes(inferred.bytes))),
            recording_advice: inferred.advice,
            matches: (selection != view.isolation())
                .then(|| Matches::new(device, &selection, moment, &alive)),
            next_oom: later_ooms.first().or(device.ooms.first()).map(|&oom| event_of(Moment::after(oom))),
        }
    }
}

fn rows(device: DeviceView, view: &View, alive: &[Cohort]) -> Vec<BreakdownRow> {
    let split = Split::of(device, view);
    let (band_of, mut bytes) = (split.band_finder(device), vec![0; split.series.len()]);
    // The rows of categories also bring back those that are left out.
    let shown = view.bands(device).map_or_else(Filter::default, |_| view.isolation());
    for cohort in shown.among(device, view.cursor(device), alive) {
        bytes[band_of(cohort.id)] += cohort.bytes(device);
    }
    let used = (0..bytes.len()).filter(|&band| split.is_used[band]);
    let mut rows: Vec<_> =
        used.map(|band| BreakdownRow { series: split.series[band].clone(), bytes: bytes[band] }).collect();
    rows.sort_by_key(|row| (row.series.key.is_empty(), Reverse(row.bytes)));
    rows
}

fn title(device: DeviceView, moment: Moment) -> &'static str {
    if moment.event().is_some_and(|event| device.ooms.binary_search(&event).is_ok()) {
        "At the OOM"
    } else if !device.timeline.has_history() {
        "In use"
    } else if moment == device.timeline.peak().moment {
        "At the peak"
    } else {
        "At the cursor"
    }
}
