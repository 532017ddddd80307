//! The snapshot page. Its headline, chart and breakdown are in the HTML, and scripts take over from there.

use askama::Template;
use axum::extract::Query;
use axum::response::Html;
use axum::routing::get;

use crate::analysis::DeviceView;
use crate::explore::chart::Chart;
use crate::explore::panels::{Breakdown, BreakdownRow, Facts};
use crate::explore::view::{View, event_of};
use crate::export::picture;
use crate::memory::Work;
use crate::model::{Bytes, Percent};
use crate::report::DeviceReport;
use crate::server::opened::device_of;
use crate::server::widgets::bar::Bar;
use crate::server::widgets::findings::Findings;
use crate::server::{Opened, Result, Routes, Site, compute, html};
use crate::store::Upload;

/// Of the chart that shows until the canvas is painted.
const FIRST_PAINT_COLUMNS: usize = 600;

pub fn routes() -> Routes {
    Routes::new()
        .route("/s/{id}", get(|site, opened, view| page(site, opened, view, false)))
        .route("/s/{id}/peak", get(|site, opened, view| page(site, opened, view, true)))
}

#[derive(Template)]
#[template(path = "snapshot.html")]
struct SnapshotPage<'a> {
    site: Site,
    upload: Upload,
    view: View,
    device: DeviceView<'a>,
    report: DeviceReport,
    findings: Findings,
    facts: Facts,
    state: Breakdown,
    chart: Chart,
}

async fn page(
    site: Site,
    opened: Opened,
    Query(mut view): Query<View>,
    is_at_peak: bool,
) -> Result<Html<String>> {
    let Opened { upload, analysis } = opened;
    compute(analysis.need(Work::View), move || {
        let device = device_of(&analysis, &view)?;
        // A link with a cursor of its own keeps it: those in a finding are relative to the page.
        if is_at_peak {
            view.cursor.get_or_insert(event_of(device.timeline.peak().moment));
        }
        html(&SnapshotPage {
            report: DeviceReport::new(device),
            findings: Findings::new(device),
            facts: Facts::new(&upload.id, device),
            state: Breakdown::new(device, &view),
            chart: Chart::new(device, &view, FIRST_PAINT_COLUMNS),
            site,
            upload,
            view,
            device,
        })
    })
    .await
}

impl SnapshotPage<'_> {
    /// A route below this page, with the view's query string.
    fn with_view(&self, route: &str) -> String {
        let (route, query) = (format!("/s/{}{route}", self.upload.id), self.view.query());
        if query.is_empty() { route } else { format!("{route}?{query}") }
    }

    fn plot(&self) -> String {
        picture::plot_svg(&self.chart)
    }

    /// For a single state: its categories within what is reserved.
    fn bar(&self) -> Bar {
        Bar::new(&self.report.peak_categories, self.state.reserved_bytes.max(self.state.cursor.bytes))
    }

    fn share(&self, row: &BreakdownRow) -> Percent {
        Percent { part: row.bytes, whole: self.state.rows.iter().map(|row| row.bytes).sum() }
    }
}
