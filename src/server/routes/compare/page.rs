//! The comparison page, and its picker. Every control is a link, so it works without scripts.

use askama::Template;
use axum::extract::State;
use axum::response::Html;
use indexmap::IndexMap;

use super::differences::Differences;
use super::plot::Plot;
use super::{Choice, Pairs, comparison};
use crate::compare::{Basis, Change, Comparison};
use crate::model::Bytes;
use crate::server::routes::library::LibraryQuery;
use crate::server::widgets::bar::{Bar, Part};
use crate::server::{App, Opened, Result, Site, compute, html};
use crate::store::Upload;

#[derive(Template)]
#[template(path = "compare.html")]
struct ComparePage {
    site: Site,
    choice: Choice,
    uploads: Vec<Upload>,
    /// What the picker offers, if it is open.
    candidates: Option<Vec<Upload>>,
    compared: Option<Compared>,
}

struct Compared {
    comparison: Comparison,
    categories: Vec<IndexMap<String, u64>>,
    plots: Vec<Plot>,
    tables: [Differences; 3],
}

pub async fn page(State(app): State<App>, site: Site, pairs: Pairs) -> Result<Html<String>> {
    let choice = Choice::parse(pairs)?;
    let (opened, need) = choice.open(&app).await?;
    let is_picking = (opened.len() < 2 || choice.search.is_some()) && opened.len() < Comparison::MOST_RUNS;
    let candidates = if is_picking { Some(candidates(&app, &choice).await?) } else { None };
    compute(need, move || {
        let compared = (opened.len() > 1).then(|| Compared::new(&opened, choice.at));
        let uploads = opened.into_iter().map(|one| one.upload).collect();
        html(&ComparePage { site, choice, uploads, candidates, compared })
    })
    .await
}

/// The library's matches or, for a pasted link, its snapshot, which may be unlisted.
async fn candidates(app: &App, choice: &Choice) -> Result<Vec<Upload>> {
    let text = choice.search.as_deref().unwrap_or_default().trim();
    let linked =
        ["/s/", "/r/"].iter().find_map(|route| text.rsplit_once(route)?.1.split(['/', '?', '#']).next());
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
