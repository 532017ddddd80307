//! What the allocator would reserve for a forecast, and the least memory in which that completes.

use serde::Serialize;
use utoipa::ToSchema;

use super::changes::{ChangeReport, waste};
use super::forecast::Forecast;
use super::scenario::Scenario;
use super::schedule::{Life, time};
use crate::allocator::{Command, Fidelity, Replay, Request, Script};
use crate::analysis::DeviceView;
use crate::findings::Kind;
use crate::model::{Id, MIB, Settings};

/// What `max_split_size_mb` is tried at unless the scenario gives it.
const USUAL_SPLIT_BYTES: u64 = 128 * MIB;

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Reserved {
    /// How well the model of the allocator reproduces the recording as it was.
    pub replay: Fidelity,
    /// The forecast from an empty cache: under the scenario's settings, then under the others.
    pub settings: Vec<UnderSettings>,
    /// Whether the trace is so long that these replays, and those of Fit, leave out its middle steps.
    pub is_abridged: bool,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct UnderSettings {
    /// As in `PYTORCH_CUDA_ALLOC_CONF`, or `default`.
    pub name: String,
    /// The most that is reserved where memory is plenty.
    pub reserved_bytes: u64,
    /// The least memory in which every request is granted, without the CUDA context.
    pub smallest_capacity_bytes: u64,
}

impl Reserved {
    /// None for a file without segments or without history.
    pub fn new(view: DeviceView, scenario: &Scenario) -> Option<Self> {
        let (replay, forecast) = (view.replay()?, &Forecast::abridged(view, scenario));
        let (script, (peak_bytes, _)) = (script(forecast, &replay, |tensor| tensor.bytes), forecast.peak());
        let chosen = settings(&replay, scenario);
        let plain = Settings { expandable_segments: false, max_split_bytes: None, ..chosen.clone() };
        let expandable = Settings { expandable_segments: true, ..plain.clone() };
        let limited =
            Settings { max_split_bytes: chosen.max_split_bytes.or(Some(USUAL_SPLIT_BYTES)), ..plain.clone() };
        let others = [plain, expandable, limited].into_iter().filter(|other| *other != chosen);
        let under = |settings: Settings| {
            let policy = replay.policy(&settings);
            let reserved_bytes = script.run(&policy).peak_reserved_bytes;
            let smallest_capacity_bytes =
                script.smallest_capacity(&policy, peak_bytes.saturating_sub(1), reserved_bytes);
            UnderSettings { name: name(&settings), reserved_bytes, smallest_capacity_bytes }
        };
        let settings = std::iter::once(chosen.clone()).chain(others).map(under).collect();
        let is_abridged = forecast.recording.is_abridged;
        Some(Self { replay: view.fidelity()?, settings, is_abridged })
    }
}

/// Tells whether forecasts complete within a capacity.
pub struct Judge<'a> {
    replay: Option<Replay<'a>>,
    budget_bytes: u64,
    /// Whether the replay is too poor to rest a verdict on. The recording's share of gaps then stands in for it.
    pub is_rough: bool,
}

impl<'a> Judge<'a> {
    pub fn new(view: DeviceView<'a>, budget_bytes: u64) -> Self {
        match view.fidelity() {
            Some(fidelity) if !fidelity.is_close() => {
                let filled =
                    view.timeline.peak().bytes as f64 / fidelity.recorded_reserved_bytes.max(1) as f64;
                Self {
                    replay: None,
                    budget_bytes: (budget_bytes as f64 * filled.min(1.0)).ceil() as u64,
                    is_rough: true,
                }
            }
            _ => Self { replay: view.replay(), budget_bytes, is_rough: false },
        }
    }

    /// `bytes` gives each tensor's size. Without segments to learn from, only their sum counts.
    pub fn fits(&self, forecast: &Forecast, scenario: &Scenario, bytes: impl Fn(&Life) -> u64) -> bool {
        let completes = |replay: &Replay| {
            let policy = replay.policy(&settings(replay, scenario)).within(self.budget_bytes);
            script(forecast, replay, &bytes).completes(&policy)
        };
        forecast.schedule.peak(&forecast.order, &bytes).0 <= self.budget_bytes
            && self.replay.as_ref().is_none_or(completes)
    }

    /// Whether `expandable_segments:True` is left to try.
    pub fn can_expand(&self, scenario: &Scenario) -> bool {
        self.replay.as_ref().is_some_and(|replay| !settings(replay, scenario).expandable_segments)
    }
}

fn settings(replay: &Replay, scenario: &Scenario) -> Settings {
    let recorded = replay.settings();
    let max_split_bytes = scenario.max_split_size_mb.map(|mb| u64::from(mb) * MIB);
    Settings {
        expandable_segments: recorded.expandable_segments || scenario.expandable_segments,
        max_split_bytes: max_split_bytes.or(recorded.max_split_bytes),
        ..recorded
    }
}

fn name(settings: &Settings) -> String {
    let expandable = settings.expandable_segments.then(|| "expandable_segments:True".to_owned());
    let limit = settings.max_split_bytes.map(|bytes| format!("max_split_size_mb:{}", bytes / MIB));
    let parts: Vec<_> = expandable.into_iter().chain(limit).collect();
    if parts.is_empty() { "default".to_owned() } else { parts.join(",") }
}

fn script(forecast: &Forecast, replay: &Replay, bytes: impl Fn(&Life) -> u64) -> Script {
    let requests = &replay.script.requests;
    let is_freed = |change: &ChangeReport| change.key == "free_waste";
    let shares = forecast.changes.iter().any(is_freed) && waste::has(forecast.view, Kind::IdleCache);
    let first_private = shares.then(|| requests.iter().find(|request| request.pool.is_private())).flatten();
    // Freeing an idle cache is using one stream, and one private pool.
    let request = |tensor: &Life| match (
        Request { bytes: bytes(tensor), ..requests[tensor.origin.index()] },
        first_private,
    ) {
        (own, Some(first)) if own.pool.is_private() => {
            Request { pool: first.pool, stream: first.stream, ..own }
        }
        (own, _) if shares => Request { stream: 0, ..own },
        (own, _) => own,
    };
    let mut flushes = replay.flushes.iter().peekable();
    let mut commands = Vec::with_capacity(forecast.order.len());
    for turn in &forecast.order {
        while let Some(&(_, flush)) = flushes.next_if(|&&(moment, _)| time(moment) < turn.time) {
            commands.push(flush);
        }
        commands.push(if turn.is_birth { Command::Allocate(turn.index) } else { Command::Free(turn.index) });
    }
    Script {
        requests: forecast.schedule.tensors.iter().map(request).collect(),
        commands,
        old_segments: Vec::new(),
        dropped_pools: replay.script.dropped_pools.clone(),
    }
}
