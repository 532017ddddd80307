//! The frame of a comparison's curves. They stretch to its box, while its text and lines keep their size.

use askama::Template;

use crate::analysis::DeviceView;
use crate::compare::{Measure, Overlay, Stretch};
use crate::explore::ticks;
use crate::export::picture::curve_svg;
use crate::model::is_most;

/// About one for each pixel or two.
const STEP_COLUMNS: usize = 600;
const TRACE_COLUMNS: usize = 300;
/// More steps than this leave no room for their names.
const MOST_STEPS: usize = 8;
const MOST_TICKS: i32 = 6;
/// Keeps the highest curve off the frame.
const HEADROOM: f64 = 1.04;

#[derive(Template)]
#[template(path = "compare/plot.html")]
pub struct Plot {
    title: &'static str,
    remark: &'static str,
    overlay: Overlay,
    highest_bytes: u64,
}

impl askama::filters::HtmlSafe for Plot {}

impl Plot {
    /// The steady steps and the whole traces on one scale if that suits both, then what is reserved. Lone states have no curve.
    pub fn all(views: &[DeviceView]) -> Vec<Self> {
        let timelines = || views.iter().map(|view| view.timeline);
        let peak_bytes = timelines().map(|timeline| timeline.peak().bytes).max().unwrap_or(0).max(1);
        let reserved_bytes = timelines().map(|timeline| timeline.reserved.peak().bytes).max().unwrap_or(0);
        let plot = |title, remark, highest_bytes, overlay| Self { title, remark, overlay, highest_bytes };
        let whole = |measure| Overlay::of_whole_traces(views, measure, TRACE_COLUMNS, MOST_STEPS);
        let has_history = timelines().any(|timeline| timeline.has_history());
        let plots = [
            Overlay::of_steady_steps(views, STEP_COLUMNS).map(|overlay| {
                // Beside a spike, such as an OOM's, the steps would be flat lines.
                let own_bytes =
                    overlay.curves.iter().flatten().flatten().fold(1, |most, &bytes| bytes.max(most));
                let highest_bytes = if is_most(own_bytes, peak_bytes) { peak_bytes } else { own_bytes };
                plot("A steady step", "Stretched so that the phases line up", highest_bytes, overlay)
            }),
            has_history.then(|| plot("Whole traces", "", peak_bytes, whole(Measure::Requested))),
            (has_history && reserved_bytes > 0)
                .then(|| plot("Reserved", "By the allocator", reserved_bytes, whole(Measure::Reserved))),
        ];
        plots.into_iter().flatten().collect()
    }

    fn columns(&self) -> usize {
        self.overlay.curves.first().map_or(0, Vec::len)
    }

    fn top_bytes(&self) -> f64 {
        HEADROOM * self.highest_bytes as f64
    }

    /// From the top, as a share of the height.
    fn depth(&self, bytes: u64) -> f64 {
        1.0 - bytes as f64 / self.top_bytes()
    }

    /// Round sizes in the unit of the highest, each with its depth in percent.
    fn ticks(&self) -> Vec<(String, f64)> {
        let ticks = ticks::sizes([0, self.highest_bytes], MOST_TICKS);
        ticks.into_iter().map(|(bytes, label)| (label, 100.0 * self.depth(bytes))).collect()
    }

    /// Where a stretch starts and where its middle is, in percent.
    fn span(&self, stretch: &Stretch) -> (f64, f64) {
        let percent = |column: usize| 100.0 * column as f64 / self.columns() as f64;
        (percent(stretch.columns.start), percent(stretch.columns.start.midpoint(stretch.columns.end)))
    }

    fn curve(&self, curve: &[Option<u64>]) -> String {
        curve_svg(curve, self.top_bytes())
    }
}
