//! A job's page. It is about one point at a time, and every control is a link to another.

use askama::Template;
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;

use super::chart::Chart;
use super::no_such_job;
use crate::history::{History, Point};
use crate::memory::Need;
use crate::model::Bytes;
use crate::server::layers::punctuation::MARKS;
use crate::server::site::job_route;
use crate::server::widgets::differences::Differences;
use crate::server::{App, Result, Site, compute, html};

const ROWS_PER_PAGE: usize = 8;
/// That a sentence leaves after a link.
const MOST_STRAY_MARKS: usize = 4;

#[derive(Deserialize)]
pub struct Choice {
    /// The id of the upload that the page is about.
    at: Option<String>,
    list: Option<List>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum List {
    Jumps,
    All,
}

#[derive(Template)]
#[template(path = "job.html")]
struct JobPage {
    site: Site,
    history: History,
    chosen: usize,
    /// Whether the link names an upload that is no point of this job.
    is_choice_lost: bool,
    list: List,
    /// The indices of the list's points, the latest first.
    listed: Vec<usize>,
    chart: Chart,
}

pub async fn page(
    State(app): State<App>,
    site: Site,
    Path(name): Path<String>,
    Query(choice): Query<Choice>,
) -> Result<Response> {
    let names = std::iter::successors(Some(&*name), |name| {
        name.strip_suffix(|mark| mark == '/' || MARKS.contains(mark))
    });
    for candidate in names.take(1 + MOST_STRAY_MARKS) {
        match app.store.catalogue().history(candidate).await? {
            Some(history) if candidate == name => {
                let page = move || html(&JobPage::new(site, history, choice));
                return Ok(compute(Need::default(), page).await?.into_response());
            }
            Some(_) => return Ok(site.redirect(job_route(candidate)).into_response()),
            None => {}
        }
    }
    Err(no_such_job())
}

impl JobPage {
    fn new(site: Site, history: History, Choice { at, list }: Choice) -> Self {
        let points = &history.points;
        let found = at.as_ref().and_then(|id| points.iter().position(|point| point.id == *id));
        let chosen = found.unwrap_or_else(|| history.news());
        let list = list.unwrap_or(if points.iter().any(Point::stands_out) { List::Jumps } else { List::All });
        let listed = (0..points.len()).rev().filter(|&index| list == List::All || points[index].stands_out());
        Self {
            is_choice_lost: at.is_some() && found.is_none(),
            listed: listed.collect(),
            chart: Chart::new(&history, chosen),
            site,
            history,
            chosen,
            list,
        }
    }

    fn link(&self, index: usize) -> String {
        self.link_with(index, self.list)
    }

    fn link_with(&self, index: usize, list: List) -> String {
        let (job, id) = (job_route(&self.history.name), &self.history.points[index].id);
        let list = if list == List::All { "all" } else { "jumps" };
        self.site.path(format_args!("{job}?list={list}&at={id}"))
    }

    /// The chosen point, after the one that it is held against.
    fn sides(&self) -> Vec<(char, usize)> {
        ('A'..).zip(self.history.points[self.chosen].previous.into_iter().chain([self.chosen])).collect()
    }

    /// None once it has expired.
    fn upload_link(&self, index: usize) -> Option<String> {
        let point = &self.history.points[index];
        let kind = if *point.snapshot_id.as_ref()? == point.id { "s" } else { "r" };
        Some(self.site.path(format_args!("/{kind}/{}", point.id)))
    }

    /// None unless both files are still stored.
    fn comparison_link(&self, index: usize) -> Option<String> {
        let point = &self.history.points[index];
        let before = self.history.points[point.previous?].snapshot_id.as_ref()?;
        // A run's own id stands for the rank that ran out of memory.
        let after =
            point.snapshot_id.as_ref().map(|id| if point.measured.is_cut_short { &point.id } else { id })?;
        Some(self.site.path(format_args!("/compare?s={before}&s={after}")))
    }

    fn caveats(&self) -> Vec<String> {
        let has_expired = self.sides().iter().any(|&(_, index)| self.upload_link(index).is_none());
        let expiry = "The file of an expired upload is gone, so only its categories are left, and no modules or lines.";
        has_expired.then(|| expiry.to_owned()).into_iter().chain(self.history.caveats(self.chosen)).collect()
    }

    fn categories(&self) -> Differences {
        let is_comparable = !self.history.points[self.chosen].is_lower_bound();
        Differences::by_category(self.history.categories(self.chosen), is_comparable)
    }

    /// Where the list's page begins that has the chosen point, or the nearest before it.
    fn first_row(&self) -> usize {
        let place = self.listed.partition_point(|&index| index > self.chosen);
        place.min(self.listed.len().saturating_sub(1)) / ROWS_PER_PAGE * ROWS_PER_PAGE
    }

    fn rows(&self) -> Vec<usize> {
        self.listed.iter().copied().skip(self.first_row()).take(ROWS_PER_PAGE).collect()
    }

    /// The link to the list's page that lies so many pages back in time.
    fn turned(&self, pages: isize) -> Option<String> {
        let row = self.first_row().checked_add_signed(pages * ROWS_PER_PAGE as isize)?;
        Some(self.link(*self.listed.get(row)?))
    }
}
