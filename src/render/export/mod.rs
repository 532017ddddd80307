//! A view of a snapshot as a file for other programs. Each format has a module, and all write as they go.

use std::io::{self, Write};

use serde::Deserialize;

use super::csv;
use super::picture::{Look, Picture};
use super::view::View;
use crate::analysis::DeviceView;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// A row per allocation
    Csv,
    /// The chart
    Svg,
    /// The chart
    Png,
}

#[derive(Clone, Copy)]
pub struct Export<'a> {
    pub device: DeviceView<'a>,
    pub view: &'a View,
    /// Names the snapshot.
    pub title: &'a str,
    pub look: Look,
}

impl Export<'_> {
    pub fn write(self, format: Format, out: &mut impl Write) -> io::Result<()> {
        let picture = || Picture::new(self.device, self.view, Some(self.title), self.look);
        match format {
            Format::Csv => csv::write(self.device, out),
            Format::Svg => out.write_all(picture().svg()?.as_bytes()),
            Format::Png => out.write_all(&picture().png()?),
        }
    }
}
