//! The comparison page, and its picker. Every control is a link, so it works without scripts.

use askama::Template;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Html;
use indexmap::IndexMap;

use super::names::{Detail, Name, names};
use super::plot::Plot;
use super::{Choice, Pairs, comparison, too_many};
use crate::compare::{Basis, Change, Comparison};
use crate::model::Bytes;
use crate::server::routes::library::LibraryQuery;
use crate::server::widgets::bar::{Bar, Part};
use crate::server::widgets::differences::Differences;
use crate::server::{App, AppError, Opened, Result, Site, compute, html};
use crate::store::Upload;
use crate::text::counted;

#[derive(Template)]
#[template(path = "compare.html")]
struct ComparePage {
    site: Site,
    choice: Choice,
    /// A sentence or two on each part of the link that is not compared.
    left_out: Vec<String>,
    uploads: Vec<Upload>,
    names: Vec<Name>,
    /// What the picker offers, if it is open.
    candidates: Option<Vec<Upload>>,
    compared: Option<Compared>,
}

struct Compared {
    comparison: Comparison,
    categories: Vec<IndexMap<String, u64>>,
    plots: Vec<Plot>,
    tables: Vec<Differences>,
}

/// A size, and how it differs from the baseline's where that means something.
struct Figure {
    size: Bytes,
    is_lower_bound: bool,
    change: Option<Change>,
}

struct Figures {
    peak: Figure,
    steady: Option<Figure>,
    reserved: Option<Figure>,
}

pub async fn page(State(app): State<App>, site: Site, pairs: Pairs) -> Result<Html<String>> {
    let mut choice = Choice::parse(pairs)?;
    let left_out = keep_comparable(&app, &mut choice.ids).await?;
    let (opened, need) = choice.open(&app).await?;
    let mut runs = Vec::new();
    for one in &opened {
        runs.push(run_label(&app, &one.upload).await?);
    }
    let is_picking = (opened.len() < 2 || choice.search.is_some()) && opened.len() < Comparison::MOST_RUNS;
    let candidates = if is_picking { Some(candidates(&app, &choice).await?) } else { None };
    compute(need, move || {
        let compared = (opened.len() > 1).then(|| Compared::new(&opened, choice.at));
        let uploads: Vec<_> = opened.into_iter().map(|one| one.upload).collect();
        html(&ComparePage {
            site,
            choice,
            left_out,
            names: names(&uploads, &runs),
            uploads,
            candidates,
            compared,
        })
    })
    .await
}

/// Takes out the ids that lead nowhere and those that are too many, and says so. If none is left, it fails.
async fn keep_comparable(app: &App, ids: &mut Vec<String>) -> Result<Vec<String>> {
    let (count, mut remarks) = (ids.len(), Vec::new());
    if count > Comparison::MOST_RUNS {
        ids.truncate(Comparison::MOST_RUNS);
        remarks.push(format!(
            "{} This leaves out {} at the link's end.",
            too_many(),
            counted(count - ids.len(), "snapshot")
        ));
    }
    let mut last_error = None;
    for (number, id) in (1..).zip(std::mem::take(ids)) {
        match Opened::load(app, &id).await {
            Ok(_) => ids.push(id),
            Err(error) if is_lost(&error) => {
                let baseline = if number == 1 { ", so the baseline is another" } else { "" };
                remarks.push(format!(
                    "Snapshot {number} of {count} in this link is left out{baseline}. {}",
                    error.message
                ));
                last_error = Some(error);
            }
            Err(error) => return Err(error),
        }
    }
    last_error.filter(|_| ids.is_empty()).map_or(Ok(remarks), Err)
}

/// Whether it is the snapshot that fails, and not the server for the moment.
fn is_lost(error: &AppError) -> bool {
    matches!(error.status, StatusCode::NOT_FOUND | StatusCode::GONE | StatusCode::UNPROCESSABLE_ENTITY)
        || error.code == "stored_file_damaged"
}

async fn run_label(app: &App, upload: &Upload) -> Result<Option<String>> {
    let Some(run_id) = &upload.run_id else { return Ok(None) };
    Ok(Some(app.store.upload(run_id).await?.label().to_owned()))
}

/// The library's matches or, for a pasted link, its snapshot, which may be unlisted.
async fn candidates(app: &App, choice: &Choice) -> Result<Vec<Upload>> {
    let text = choice.search.as_deref().unwrap_or_default().trim();
    let linked = ["/s/", "/r/"]
        .iter()
        .find_map(|route| text.rsplit_once(route)?.1.split(|letter: char| !letter.is_alphanumeric()).next());
    let mut uploads = match linked {
        Some(id) => Vec::from_iter(app.store.upload(id).await.ok()),
        None => LibraryQuery { q: Some(text.to_owned()), ..LibraryQuery::default() }.run(app).await?.uploads,
    };
    uploads.retain(|upload| !choice.ids.contains(&upload.id));
    Ok(uploads)
}

impl Compared {
    fn new(opened: &[Opened], at: Basis) -> Self {
        let comparison = comparison(opened, at);
        let views: Vec<_> = opened.iter().map(|one| one.analysis.default_device()).collect();
        let categories = (0..opened.len()).map(|run| categories_of(&comparison, run)).collect();
        Self { categories, plots: Plot::all(&views), tables: Differences::all(&comparison), comparison }
    }

    fn figures(&self, index: usize) -> Figures {
        let run = &self.comparison.runs[index];
        let figure = |bytes, difference: Option<i64>| Figure {
            size: Bytes(bytes),
            is_lower_bound: false,
            change: difference.filter(|_| index > 0 && self.comparison.is_comparable(index)).map(Change),
        };
        Figures {
            peak: Figure {
                is_lower_bound: run.is_cut_short,
                ..figure(run.peak_bytes, Some(run.peak_difference_bytes))
            },
            steady: run.steady_peak_bytes.map(|bytes| figure(bytes, run.steady_peak_difference_bytes)),
            reserved: (run.peak_reserved_bytes > 0)
                .then(|| figure(run.peak_reserved_bytes, run.peak_reserved_difference_bytes)),
        }
    }

    fn bar(&self, run: usize) -> Bar {
        let totals = self.categories.iter().map(|categories| categories.values().sum());
        Bar::new(&self.categories[run], totals.max().unwrap_or(0))
    }

    fn legend(&self) -> Vec<Part> {
        Bar::legend(&self.categories)
    }
}

/// A run's categories at the moment of comparison, in the order of the chart.
fn categories_of(comparison: &Comparison, run: usize) -> IndexMap<String, u64> {
    let mut categories = comparison.runs[run].peak_categories.clone();
    categories.values_mut().for_each(|bytes| *bytes = 0);
    categories.extend(comparison.categories.iter().map(|row| (row.key.clone(), row.bytes[run])));
    categories
}

impl ComparePage {
    fn link(&self, change: impl FnOnce(&mut Choice)) -> String {
        let mut choice = Choice { search: None, ..self.choice.clone() };
        change(&mut choice);
        self.site.path(choice.route())
    }

    fn link_at(&self, at: Basis) -> String {
        self.link(|choice| choice.at = at)
    }

    fn link_with(&self, id: &str) -> String {
        self.link(|choice| choice.ids.push(id.to_owned()))
    }

    fn link_without(&self, run: usize) -> String {
        self.link(|choice| drop(choice.ids.remove(run)))
    }

    fn link_from(&self, baseline: usize) -> String {
        self.link(|choice| choice.ids[..=baseline].rotate_right(1))
    }

    fn picker_link(&self) -> String {
        self.link(|choice| choice.search = Some(String::new()))
    }

    fn has_room(&self) -> bool {
        self.uploads.len() < Comparison::MOST_RUNS
    }
}
