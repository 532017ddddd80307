//! What a link's query string says about how to look at a snapshot.
//!
//! The keys are a released interface, listed in `docs/tour.md`. `static/js/snapshot/view.js` is this
//! module's twin in the browser. Links count events, with -1 for the state before the first one.

use serde::{Deserialize, Serialize};

use crate::analysis::{Analysis, DeviceView};
use crate::explore::filter::Filter;
use crate::explore::groups::{DEEPEST_MODULES, Depth, GroupBy, Grouping};
use crate::model::{DeviceId, Moment};

/// What the bands of the chart stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Category,
    Module,
    Line,
    Layer,
    Annotation,
    Metadata,
    Allocation,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[cfg_attr(test, derive(ts_rs::TS))]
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
    /// How many levels of the tree the chart by module tells apart.
    pub module_depth: Option<u8>,
    pub x: Option<Axis>,
    /// The levels drawn as lines, separated by commas.
    pub levels: Option<String>,
    /// The zoom of the y axis, in bytes.
    pub bottom: Option<u64>,
    pub top: Option<u64>,
    /// The only categories shown, separated by commas.
    pub category: Option<String>,
    /// The search, and with the next three its filters.
    pub q: Option<String>,
    pub min_size: Option<u64>,
    pub max_size: Option<u64>,
    pub stream: Option<u64>,
    /// The selected module, line of code, layer type, `record_function` range, metadata and allocation.
    pub module: Option<String>,
    pub line: Option<String>,
    pub layer: Option<String>,
    pub annotation: Option<String>,
    pub metadata: Option<String>,
    pub block: Option<u32>,
    /// Whose lines `line`, the chart by line and the tables go by.
    pub depth: Option<Depth>,
    /// The instant that the Range tab compares the cursor with.
    pub mark: Option<i64>,
}

impl View {
    /// None if the snapshot has no such device.
    pub fn device<'a>(&self, analysis: &'a Analysis) -> Option<DeviceView<'a>> {
        self.device.map_or_else(|| Some(analysis.default_device()), |id| analysis.device(DeviceId(id)))
    }

    /// By default the last OOM, else the peak.
    pub fn cursor(&self, device: DeviceView) -> Moment {
        self.cursor.map_or_else(|| device.focus(), |event| moment_of(device, event))
    }

    /// The categories alone. The chart hides what this leaves out.
    pub fn isolation(&self) -> Filter {
        Filter { categories: self.category.clone(), ..Filter::default() }
    }

    /// The categories and the search, which narrow every table.
    pub fn search(&self) -> Filter {
        let text = self.q.clone().filter(|text| !text.trim().is_empty());
        Filter {
            text,
            min_bytes: self.min_size,
            max_bytes: self.max_size,
            stream: self.stream,
            ..self.isolation()
        }
    }

    /// The search within what is selected. The chart highlights these blocks.
    pub fn selection(&self, device: DeviceView) -> Filter {
        let groups = [
            self.layer.clone().map(|key| (GroupBy::Layer, key)),
            self.line.clone().map(|key| (self.lines_with(device, &key), key)),
            self.annotation.clone().map(|key| (GroupBy::Annotation, key)),
            self.metadata.clone().map(|key| (GroupBy::Metadata, key)),
        ];
        Filter {
            groups: groups.into_iter().flatten().collect(),
            module: self.module.clone(),
            ..self.search()
        }
    }

    /// Within a layer type, a line is the place where that layer is called. A line that is none at its
    /// depth is looked for at the others, so that it stays selected when the layer no longer is.
    fn lines_with(&self, device: DeviceView, key: &str) -> GroupBy {
        let meant = if self.layer.is_some() { Depth::Library } else { self.depth() };
        let mut all = [meant].into_iter().chain(Depth::ALL).map(GroupBy::Line);
        all.find(|&by| Grouping::of(device, by).meant_by(key).contains(&true)).unwrap_or(GroupBy::Line(meant))
    }

    /// None where the bands are categories.
    pub fn bands(&self, device: DeviceView) -> Option<GroupBy> {
        match self.mode.unwrap_or_default() {
            Mode::Category | Mode::Allocation => None,
            Mode::Module => Some(GroupBy::Module(self.module_depth(device))),
            Mode::Line => Some(GroupBy::Line(self.depth())),
            Mode::Layer => Some(GroupBy::Layer),
            Mode::Annotation => Some(GroupBy::Annotation),
            Mode::Metadata => Some(GroupBy::Metadata),
        }
    }

    /// By default that of the parts of the repeated blocks, such as `layers.0-31.mlp`.
    pub fn module_depth(&self, device: DeviceView) -> u8 {
        let usual = || device.training.module_tree().depth_of_blocks().map_or(2, |depth| depth as u8 + 1);
        self.module_depth.unwrap_or_else(usual).clamp(1, DEEPEST_MODULES)
    }

    pub fn depth(&self) -> Depth {
        self.depth.unwrap_or_default()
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
