//! The report of one device, as Markdown for a bug report or as a page that needs no server.

use std::io;

use askama::Template;

use super::Export;
use crate::render::picture::{Look, Picture, Theme};
use crate::render::{Document, Markup, Report};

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

pub fn markdown(export: Export) -> String {
    let mut heading = Document::new(Markup::Markdown);
    heading.paragraph(&format!("Memory snapshot: {}", export.title));
    let link = export.link.map(|link| format!("[Open it in vramscope](<{link}>)\n"));
    let parts =
        [heading.finish(), report(export).summary(Markup::Markdown), footer(export, Markup::Markdown)];
    parts.into_iter().chain(link).collect::<Vec<_>>().join("\n")
}

pub fn html(export: Export) -> io::Result<String> {
    let chart = |theme| {
        Picture::new(
            export.device,
            export.view,
            None,
            Look { theme, height: CHART_HEIGHT, ..Look::default() },
        )
        .svg()
    };
    let report = report(export);
    let mut body = Document::new(Markup::Html);
    report.devices[0].write_body(&mut body);
    body.list(report.warnings.iter().cloned());
    let page = Standalone {
        title: export.title,
        device: export.device.device.id.to_string(),
        headline: &report.devices[0].headline,
        link: export.link.map(url::Url::as_str),
        light_chart: chart(Theme::Light)?,
        dark_chart: chart(Theme::Dark)?,
        report: body.finish(),
        footer: footer(export, Markup::Html),
    };
    page.render().map_err(io::Error::other)
}

fn report(export: Export) -> Report {
    let mut report = Report::new(export.device.analysis);
    report.devices.retain(|device| device.device == export.device.device.id.0);
    report
}

fn footer(export: Export, markup: Markup) -> String {
    let config = &export.device.analysis.snapshot.settings.config;
    let settings = if config.is_empty() { String::new() } else { format!("Allocator settings: {config}. ") };
    let events = export.device.device.events.len();
    let mut footer = Document::new(markup);
    footer.paragraph(&format!(
        "{settings}Made by vramscope {} from {events} events.",
        env!("CARGO_PKG_VERSION")
    ));
    footer.finish()
}
