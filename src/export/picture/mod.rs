//! A view of the chart as an SVG or PNG that stands alone, in a chat preview or a bug report.
//!
//! The picture is laid out once, as a list of figures, which plotters then paints in either format.

mod axes;
mod drawing;
mod font;
mod ink;
mod legend;
mod paint;
mod plot;
#[cfg(test)]
mod tests;

use std::io;

use serde::Deserialize;

use drawing::{Anchor, Drawing, Rect, Type};
use ink::Ink;
pub use ink::Theme;
use plot::Plot;
pub use plot::{curve_svg, plot_svg};

use crate::analysis::DeviceView;
use crate::explore::chart::Chart;
use crate::explore::instant;
use crate::explore::view::View;
use crate::report::headline;

const MARGIN: i32 = 32;
const TITLE_Y: i32 = 34;
const HEADLINE_Y: i32 = 66;
const HEADLINE_SIZES: [i32; 5] = [24, 22, 20, 18, 16];
const PLOT_TOP: i32 = 112;
const CAPTION_SIZE: i32 = 15;
const BRAND: &str = "vramscope";

/// The size is in CSS pixels, and the default is the one that link previews show whole.
#[derive(Clone, Copy, Debug, Deserialize, clap::Args, utoipa::IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
#[command(next_help_heading = "Picture (svg, png)")]
pub struct Look {
    /// Light or dark
    #[arg(long, value_enum, default_value_t)]
    #[param(inline)]
    pub theme: Theme,
    /// From 800 to 2400; a PNG has twice as many pixels
    #[arg(long, value_name = "PIXELS", default_value_t = Look::default().width)]
    pub width: u32,
    /// From 400 to 1600
    #[arg(long, value_name = "PIXELS", default_value_t = Look::default().height)]
    pub height: u32,
}

impl Default for Look {
    fn default() -> Self {
        Self { theme: Theme::Light, width: 1200, height: 630 }
    }
}

impl Look {
    fn size(self) -> (i32, i32) {
        (self.width.clamp(800, 2400) as i32, self.height.clamp(400, 1600) as i32)
    }
}

pub struct Picture(Drawing);

impl Picture {
    /// `title` names the snapshot. Without one the heading is left out, for a page that has its own.
    pub fn new(device: DeviceView, view: &View, title: Option<&str>, look: Look) -> Self {
        let (width, height) = look.size();
        let mut drawing = Drawing::new(width, height, Ink::of(look.theme));
        let mut top = match title {
            Some(title) => heading(&mut drawing, device, title),
            None => MARGIN,
        };
        if let Some(caption) = instant::narrowing(device, view, instant::shown(device, view)) {
            let style = Type::new(CAPTION_SIZE, drawing.ink.text);
            drawing.text(
                &style.fit(&caption, width - 2 * MARGIN),
                (MARGIN, top - CAPTION_SIZE),
                Anchor::Start,
                style,
            );
            top += CAPTION_SIZE;
        }
        let (left, right) = (MARGIN + axes::Y_AXIS_WIDTH, width - MARGIN - legend::WIDTH - MARGIN);
        let chart = Chart::new(device, view, (right - left) as usize);
        let has_history = device.timeline.has_history();
        let below = if has_history { axes::x_axis_height(&chart) } else { 0 };
        let plot = Plot { chart: &chart, area: Rect { left, top, right, bottom: height - MARGIN - below } };

        axes::y_axis(&mut drawing, plot);
        plot.draw(&mut drawing);
        if has_history {
            axes::x_axis(&mut drawing, plot);
            plot.mark(&mut drawing);
        }
        let area = Rect { left: right + MARGIN, top, right: width - MARGIN, bottom: height - MARGIN };
        legend::draw(&mut drawing, area, device, view, &chart);
        Self(drawing)
    }

    pub fn svg(&self) -> io::Result<String> {
        paint::svg(&self.0)
    }

    pub fn png(&self) -> io::Result<Vec<u8>> {
        paint::png(&self.0)
    }
}

/// Returns where the plot may begin.
fn heading(drawing: &mut Drawing, device: DeviceView, title: &str) -> i32 {
    let (ink, right) = (drawing.ink, drawing.width - MARGIN);
    let small = Type::new(14, ink.muted);
    drawing.text(BRAND, (right, TITLE_Y), Anchor::End, small.bold());
    let suffix = format!("  ·  {}", device.device.id);
    let room = right - 2 * MARGIN - small.bold().width_of(BRAND) - small.width_of(&suffix);
    drawing.text(&(small.fit(title, room) + &suffix), (MARGIN, TITLE_Y), Anchor::Start, small);

    let (headline, room) = (headline(device), right - MARGIN);
    let [larger @ .., smallest] = HEADLINE_SIZES.map(|size| Type::new(size, ink.text).bold());
    let style = larger.into_iter().find(|style| style.width_of(&headline) <= room).unwrap_or(smallest);
    drawing.text(&style.fit(&headline, room), (MARGIN, HEADLINE_Y), Anchor::Start, style);
    PLOT_TOP
}
