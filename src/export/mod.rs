//! A view of a snapshot as a file for other programs. Those that grow with the trace write as they go.

mod columns;
pub mod csv;
mod notebook;
mod pandas;
mod perfetto;
pub mod picture;
mod snapshot;
mod summary;
#[cfg(test)]
mod tests;

use std::io::{self, Write};

use clap::ValueEnum;
use serde::Deserialize;
use url::Url;

use crate::analysis::DeviceView;
use crate::explore::chart::Scale;
use crate::explore::view::View;
use crate::model::AllocationId;
use picture::{Look, Picture};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ValueEnum, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ExportFormat)]
pub enum Format {
    /// A row per allocation
    Csv,
    /// The chart, to scale freely
    Svg,
    /// The chart, for chat and slides
    Png,
    /// The summary, for a bug report
    Markdown,
    /// The chart and the tables at its cursor, in one file that needs no server
    Html,
    /// A snapshot of the zoomed range, with categories, that PyTorch's own tools read
    Pickle,
    /// Allocations, stacks and frames as a pickle of plain columns
    Pandas,
    /// A trace with a counter per category, for ui.perfetto.dev
    Perfetto,
    /// The headline, chart and findings as a MIME bundle, the output of a notebook's cell
    Jupyter,
}

impl Format {
    /// How a file's name ends, and its media type.
    pub fn file_type(self) -> (&'static str, &'static str) {
        match self {
            Self::Csv => ("csv", "text/csv; charset=utf-8"),
            Self::Svg => ("svg", "image/svg+xml"),
            Self::Png => ("png", "image/png"),
            Self::Markdown => ("md", "text/markdown; charset=utf-8"),
            Self::Html => ("html", "text/html; charset=utf-8"),
            Self::Pickle => ("pickle", "application/octet-stream"),
            Self::Pandas => ("pandas.pickle", "application/octet-stream"),
            Self::Perfetto => ("perfetto.json", "application/json"),
            Self::Jupyter => ("jupyter.json", "application/json"),
        }
    }

    /// The format whose ending the name has. `.pandas.pickle` wins over `.pickle`.
    pub fn of_file_name(name: &str) -> Option<Self> {
        let has_ending = |format: &Self| name.to_lowercase().ends_with(&format!(".{}", format.file_type().0));
        Self::value_variants()
            .iter()
            .copied()
            .filter(has_ending)
            .max_by_key(|format| format.file_type().0.len())
    }

    pub fn is_binary(self) -> bool {
        matches!(self, Self::Png | Self::Pickle | Self::Pandas)
    }
}

#[derive(Clone, Copy)]
pub struct Export<'a> {
    pub device: DeviceView<'a>,
    pub view: &'a View,
    /// Names the snapshot.
    pub title: &'a str,
    /// The page that shows this view.
    pub link: Option<&'a Url>,
    pub look: Look,
    /// Only a pickle holds whole paths that this can blank.
    pub blanks_paths: bool,
}

impl Export<'_> {
    pub fn write(self, format: Format, out: &mut impl Write) -> io::Result<()> {
        let (device, window) = (self.device, Scale::new(self.device, self.view).moments());
        let picture = || Picture::new(device, self.view, Some(self.title), self.look);
        match format {
            Format::Csv => csv::write(device, self.allocations(), out),
            Format::Svg => out.write_all(picture().svg()?.as_bytes()),
            Format::Png => out.write_all(&picture().png()?),
            Format::Markdown => {
                out.write_all(summary::markdown(device, self.view, self.title, self.link).as_bytes())
            }
            Format::Html => {
                out.write_all(summary::html(device, self.view, self.title, self.link)?.as_bytes())
            }
            Format::Pickle => snapshot::write(device, window, self.blanks_paths, out),
            Format::Pandas => pandas::write(device, &self.allocations(), out),
            Format::Perfetto => perfetto::write(device, window, out),
            Format::Jupyter => notebook::write(device, self.view, self.title, out),
        }
    }

    /// Those that are alive within the zoom and pass the search.
    fn allocations(self) -> Vec<AllocationId> {
        let alive = self.device.timeline.alive_during(Scale::new(self.device, self.view).moments());
        self.view.search().matcher(self.device).keep(self.device, alive)
    }
}
