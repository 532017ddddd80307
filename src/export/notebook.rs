//! The output of a notebook's cell: a MIME bundle, of which each viewer shows the richest form that it knows.
//!
//! Jupyter sanitises the HTML of a notebook that it does not trust, which removes style sheets and inline SVG. So the
//! chart is an `<img>` that holds its data, and the rest reads well without its styles.

use std::io::{self, Write};
use std::mem;

use askama::Template;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::picture::{Look, Picture, Theme};
use super::summary;
use crate::analysis::DeviceView;
use crate::explore::instant;
use crate::explore::view::View;
use crate::text::{Document, Markup};

/// About as wide as a cell.
const CHART: Look = Look { theme: Theme::Light, width: 1000, height: 420 };

/// All but the chart is markup that is escaped where it is made.
#[derive(Template)]
#[template(path = "export/notebook.html")]
struct Output {
    subject: String,
    headline: String,
    chart_base64: String,
    findings: String,
    tables: String,
}

pub fn write(device: DeviceView, view: &View, title: &str, out: &mut impl Write) -> io::Result<()> {
    let mut report = summary::report(device, view, instant::shown(device, view));
    let [text, markdown] = [Markup::Text, Markup::Markdown].map(|markup| report.summary(markup));
    let findings = mem::take(&mut report.devices[0].findings);
    let output = Output {
        subject: html(|part| part.paragraph(&subject(device, title))),
        headline: html(|part| part.heading(&report.devices[0].headline)),
        chart_base64: BASE64_STANDARD.encode(Picture::new(device, view, None, CHART).svg()?),
        findings: html(|part| {
            findings.iter().for_each(|finding| finding.write(part));
            part.list(report.dry_run.iter().flat_map(|dry_run| dry_run.remarks()));
            part.list(report.warnings.iter().cloned());
        }),
        tables: html(|part| report.devices[0].write_body(part)),
    };
    let html = output.render().map_err(io::Error::other)?;
    let bundle = serde_json::json!({ "text/html": html, "text/markdown": markdown, "text/plain": text });
    Ok(serde_json::to_writer(out, &bundle)?)
}

/// Such as `profile.pkl · GPU 1 · The file also has GPU 0, GPU 2`.
fn subject(device: DeviceView, title: &str) -> String {
    let shown = device.device.id;
    let others = device.analysis.devices().map(|other| other.device.id).filter(|&id| id != shown);
    match others.map(|id| id.to_string()).collect::<Vec<_>>().join(", ") {
        others if others.is_empty() => format!("{title} · {shown}"),
        others => format!("{title} · {shown} · The file also has {others}"),
    }
}

/// Headings become bold text, or they would join the notebook's table of contents.
fn html(write: impl FnOnce(&mut Document)) -> String {
    let mut document = Document::new(Markup::Html);
    write(&mut document);
    document.finish().replace("h2>", "strong>")
}
