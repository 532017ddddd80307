//! What a link's query string says about how to look at a snapshot.
//!
//! The keys are a released interface, listed in `docs/tour.md`. `static/snapshot/view.js` is this
//! module's twin in the browser. Links count events, with -1 for the state before the first one.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::analysis::{Analysis, DeviceView};
use crate::model::{DeviceId, Moment};

/// What the bands of the chart stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Category,
    Line,
    Layer,
    Allocation,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Axis {
    #[default]
    Events,
    Time,
}

/// A key that is left out has its default, and a number beyond the trace means the trace's end.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct View {
    pub device: Option<i32>,
    pub from: Option<i64>,
    pub to: Option<i64>,
    /// On the time axis a zoom can end between two events. These count from the first event.
    pub from_us: Option<i64>,
    pub to_us: Option<i64>,
    pub cursor: Option<i64>,
    pub mode: Option<Mode>,
    pub x: Option<Axis>,
    /// The levels drawn as lines, separated by commas.
    pub levels: Option<String>,
}

impl View {
    /// None if the snapshot has no such device.
    pub fn device<'a>(&self, analysis: &'a Analysis) -> Option<DeviceView<'a>> {
        self.device.map_or_else(|| Some(analysis.default_device()), |id| analysis.device(DeviceId(id)))
    }

    /// By default the first OOM, else the peak; in a file without a history, its one state.
    pub fn cursor(&self, device: DeviceView) -> Moment {
        match (self.cursor, device.ooms.first()) {
            (Some(event), _) => moment_of(device, event),
            (None, Some(&oom)) => Moment::after(oom),
            (None, None) => device.timeline.peak().moment,
        }
    }

    /// The moments that the zoom shows.
    pub fn window(&self, device: DeviceView) -> RangeInclusive<Moment> {
        super::chart::Scale::new(device, self).moments()
    }

    pub fn shows_level(&self, key: &str) -> bool {
        self.levels.as_deref().unwrap_or("reserved,held").split(',').any(|level| level == key)
    }

    /// Without a leading `?`, and empty for the default view.
    pub fn query(&self) -> String {
        serde_urlencoded::to_string(self).unwrap_or_default()
    }
}

/// The state after an event of a link.
pub fn moment_of(device: DeviceView, event: i64) -> Moment {
    Moment(event.saturating_add(1).clamp(0, device.timeline.end.0.into()) as u32)
}

/// How links and the page name a moment.
pub fn event_of(moment: Moment) -> i64 {
    i64::from(moment.0) - 1
}
