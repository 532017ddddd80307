//! The legend, which is also the breakdown at the cursor.

use std::borrow::Cow;

use super::drawing::{Anchor, Drawing, Rect, Type};
use super::ink::Ink;
use super::plot::line_colour;
use crate::analysis::DeviceView;
use crate::explore::chart::{Band, Chart, Series};
use crate::explore::instant;
use crate::explore::palette::Colour;
use crate::explore::view::{View, event_of};
use crate::model::{Bytes, Percent};
use crate::text::capitalised;

pub const WIDTH: i32 = 304;
const TEXT_SIZE: i32 = 13;
const TALLEST_ROW: i32 = 27;
const SHORTEST_ROW: i32 = 16;
/// The room that the title and the rules take.
const FRAME_ROWS: usize = 2;
const SWATCH: i32 = 12;
const NAME_INDENT: i32 = 20;
const SHARE_WIDTH: i32 = 48;
const SIZE_WIDTH: i32 = 70;

enum Key {
    Swatch(Colour),
    Line(Colour),
    Dashes(Colour),
}

struct Row<'a> {
    key: Key,
    name: Cow<'a, str>,
    bytes: u64,
}

pub fn draw(drawing: &mut Drawing, area: Rect, device: DeviceView, view: &View, chart: &Chart) {
    let moment = instant::shown(device, view);
    let (name, event) = (capitalised(&device.at(moment)), event_of(moment));
    let one_event = View { from: Some(event), to: Some(event), x: None, ..view.clone() };
    let ink = drawing.ink;
    let (mut bands, levels) = rows(chart, &Chart::new(device, &one_event, 1), ink);
    let whole = device.timeline.requested.at(moment);
    let (height, other_rows) = (area.bottom - area.top, levels.len() + FRAME_ROWS);
    keep_largest(&mut bands, ((height / SHORTEST_ROW) as usize).saturating_sub(other_rows));
    let pitch = (height / (bands.len() + other_rows) as i32).min(TALLEST_ROW);
    let (mut y, strong) = (area.top, Type::new(TEXT_SIZE, ink.text).bold());
    drawing.text(&name, (area.left, y), Anchor::Start, strong);
    drawing.text(&Bytes(whole).to_string(), (area.right - SHARE_WIDTH, y), Anchor::End, strong);
    for (group, whole) in [(bands, Some(whole)), (levels, None)].iter().filter(|(group, _)| !group.is_empty())
    {
        drawing.horizontal([area.left, area.right], y + pitch / 2 + pitch / 6, ink.grid);
        y += pitch / 3;
        for row in group {
            y += pitch;
            row.draw(drawing, area, y, *whole);
        }
    }
}

/// The chart's bands as they are stacked, the top one first, and then what is no part of the total.
/// The sizes are those in the one column of `state`.
fn rows<'a>(chart: &'a Chart, state: &Chart, ink: Ink) -> (Vec<Row<'a>>, Vec<Row<'a>>) {
    let (held, bands): (Vec<_>, Vec<_>) =
        chart.bands.iter().rev().partition(|band| band.key == Series::HELD_KEY);
    let band_row = |band: &'a Band| Row {
        key: Key::Swatch(band.colour),
        name: if band.is_uncertain {
            format!("{} (uncertain)", band.name).into()
        } else {
            band.name.as_str().into()
        },
        bytes: state.bands.iter().find(|other| other.key == band.key).map_or(0, |band| band.bytes[0]),
    };
    let lines = chart.lines.iter().map(|line| Row {
        key: Key::Line(line_colour(line.key, ink)),
        name: line.name.into(),
        bytes: state.lines.iter().find(|other| other.key == line.key).map_or(0, |line| line.bytes[0]),
    });
    let capacity = chart.capacity_bytes.map(|bytes| Row {
        key: Key::Dashes(ink.danger),
        name: "Capacity".into(),
        bytes,
    });
    let levels = held.into_iter().map(band_row).chain(lines).chain(capacity);
    (bands.into_iter().map(band_row).collect(), levels.collect())
}

fn keep_largest(rows: &mut Vec<Row>, count: usize) {
    while rows.len() > count
        && let Some(smallest) = (0..rows.len()).min_by_key(|&index| rows[index].bytes)
    {
        rows.remove(smallest);
    }
}

impl Row<'_> {
    fn draw(&self, drawing: &mut Drawing, area: Rect, y: i32, whole: Option<u64>) {
        let (left, right) = (area.left, area.left + SWATCH);
        match self.key {
            Key::Swatch(colour) => {
                drawing.rect(Rect { left, top: y - SWATCH / 2, right, bottom: y + SWATCH / 2 }, colour)
            }
            Key::Line(colour) => drawing.rect(Rect { left, top: y - 1, right, bottom: y + 1 }, colour),
            Key::Dashes(colour) => drawing.dashed([left, right], y, colour),
        }
        let muted = Type::new(TEXT_SIZE, drawing.ink.muted);
        let style = if self.bytes == 0 { muted } else { Type::new(TEXT_SIZE, drawing.ink.text) };
        let name = style.fit(&self.name, WIDTH - NAME_INDENT - SIZE_WIDTH - SHARE_WIDTH);
        drawing.text(&name, (left + NAME_INDENT, y), Anchor::Start, style);
        let size = if self.bytes == 0 { "–".to_owned() } else { Bytes(self.bytes).to_string() };
        drawing.text(&size, (area.right - SHARE_WIDTH, y), Anchor::End, style);
        if let Some(whole) = whole.filter(|_| self.bytes > 0) {
            drawing.text(
                &Percent { part: self.bytes, whole }.to_string(),
                (area.right, y),
                Anchor::End,
                muted,
            );
        }
    }
}
