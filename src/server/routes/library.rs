//! The listed uploads: searched, sorted and paged, for the home page and the API.

use std::num::NonZero;

use axum::Json;
use axum::extract::{Query, State};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::report::PeakSummary;
use crate::server::{App, Result, Routes, Site};
use crate::store::{Listing, Order, Search, Upload};

const PAGE_SIZE: usize = 25;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list))
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LibraryQuery {
    /// The beginnings of words in the name, title, tags, note, job, uploader or pinned notes, also of a run's
    /// files. All must match.
    pub q: Option<String>,
    pub tag: Option<String>,
    pub sort: Option<Order>,
    /// From 1, with 25 uploads each.
    #[param(value_type = Option<u32>, minimum = 1)]
    pub page: Option<NonZero<u32>>,
}

impl LibraryQuery {
    pub async fn run(&self, app: &App) -> Result<Listing> {
        let search = Search {
            text: self.text(),
            tag: self.tag.as_deref().filter(|tag| !tag.is_empty()),
            order: self.order(),
            skip: u64::from(self.page() - 1) * PAGE_SIZE as u64,
            limit: PAGE_SIZE,
        };
        Ok(app.store.catalogue().search(&search).await?)
    }

    pub fn text(&self) -> &str {
        self.q.as_deref().unwrap_or_default()
    }

    pub fn order(&self) -> Order {
        self.sort.unwrap_or_default()
    }

    pub fn page(&self) -> u32 {
        self.page.map_or(1, NonZero::get)
    }

    /// The home page with this query.
    pub fn route(&self) -> String {
        format!("/?{}", serde_urlencoded::to_string(self).unwrap_or_default())
    }
}

#[derive(Serialize, ToSchema)]
struct LibraryPage {
    uploads: Vec<LibraryEntry>,
    has_more: bool,
}

#[derive(Serialize, ToSchema)]
struct LibraryEntry {
    url: String,
    #[serde(flatten)]
    upload: Upload,
    /// For a run, that of its worst rank.
    #[serde(flatten)]
    peak: PeakSummary,
}

/// The listed snapshots and runs.
#[utoipa::path(get, path = "/api/v1/snapshots", params(LibraryQuery), responses((status = OK, body = LibraryPage)))]
async fn list(
    State(app): State<App>,
    site: Site,
    Query(query): Query<LibraryQuery>,
) -> Result<Json<LibraryPage>> {
    let Listing { uploads, has_more } = query.run(&app).await?;
    let entry =
        |upload: Upload| LibraryEntry { url: site.url(upload.route()), peak: upload.summary.clone(), upload };
    Ok(Json(LibraryPage { uploads: uploads.into_iter().map(entry).collect(), has_more }))
}
