//! The report of one device, as Markdown for a bug report or as a page that needs no server.

use std::io;

use askama::Template;
use url::Url;

use crate::analysis::DeviceView;
use crate::explore::instant;
use crate::explore::view::{Mode, View};
use crate::export::picture::{Look, Picture, Theme};
use crate::model::{Bytes, Moment};
use crate::report::{Breakdown, HeldBy, Report};
use crate::text::{Document, Markup, counted};

/// Less high than a picture with a heading.
const CHART_HEIGHT: u32 = 480;

#[derive(Template)]
#[template(path = "export/standalone.html")]
struct Standalone<'a> {
    title: &'a str,
    device: String,
    headline: &'a str,
    link: Option<&'a str>,
    /// These four are markup that is escaped where it is made.
    light_chart: String,
    dark_chart: String,
    report: String,
    footer: String,
}

pub fn markdown(device: DeviceView, view: &View, title: &str, link: Option<&Url>) -> String {
    let mut heading = Document::new(Markup::Markdown);
    heading.paragraph(&format!("Memory snapshot: {title}"));
    let moment = if view.cursor.is_some() { view.cursor(device) } else { instant::shown(device, view) };
    let parts = [
        heading.finish(),
        report(device, view, moment).summary(Markup::Markdown),
        footer(device, Markup::Markdown),
    ];
    let link = link.map(|link| format!("[Open it in vramscope](<{link}>)\n"));
    parts.into_iter().chain(link).collect::<Vec<_>>().join("\n")
}

pub fn html(device: DeviceView, view: &View, title: &str, link: Option<&Url>) -> io::Result<String> {
    let chart = |theme| {
        Picture::new(device, view, None, Look { theme, height: CHART_HEIGHT, ..Look::default() }).svg()
    };
    let report = report(device, view, instant::shown(device, view));
    let mut body = Document::new(Markup::Html);
    report.devices[0].write_body(&mut body);
    body.list(report.dry_run.iter().flat_map(|dry_run| dry_run.remarks()));
    body.list(report.warnings.iter().cloned());
    let page = Standalone {
        title,
        device: device.device.id.to_string(),
        headline: &report.devices[0].headline,
        link: link.map(Url::as_str),
        light_chart: chart(Theme::Light)?,
        dark_chart: chart(Theme::Dark)?,
        report: body.finish(),
        footer: footer(device, Markup::Html),
    };
    page.render().map_err(io::Error::other)
}

/// Without the other devices, and with the tables of the view at a moment.
pub(super) fn report(device: DeviceView, view: &View, moment: Moment) -> Report {
    let mut report = Report::new(device.analysis);
    report.devices.retain(|other| other.device == device.device.id.0);
    let (tree, selection) = (device.training.module_tree(), view.selection(device));
    let by = [
        Some(HeldBy::Line),
        (view.mode == Some(Mode::Layer)).then_some(HeldBy::Layer),
        (tree.is_recorded || view.mode == Some(Mode::Module)).then_some(HeldBy::Module),
    ];
    let by: Vec<_> = by.into_iter().flatten().collect();
    let ids = selection.alive_at(device, moment);
    let mut breakdown = Breakdown::new(device, moment, &ids, &by);
    let limits: Vec<_> =
        selection.category_names(device).into_iter().chain(selection.conditions(device)).collect();
    if !limits.is_empty() {
        let bytes = Bytes(device.timeline.bytes_of(&ids));
        breakdown.caption += &format!(". The tables have only the {bytes} of: {}.", limits.join(", "));
    }
    report.devices[0].breakdown = breakdown;
    report
}

fn footer(device: DeviceView, markup: Markup) -> String {
    let config = &device.analysis.snapshot.settings.config;
    let settings = if config.is_empty() { String::new() } else { format!("Allocator settings: {config}. ") };
    let events = counted(device.device.events.len(), "event");
    let mut footer = Document::new(markup);
    footer.paragraph(&format!("{settings}Made by vramscope {} from {events}.", env!("CARGO_PKG_VERSION")));
    footer.finish()
}
