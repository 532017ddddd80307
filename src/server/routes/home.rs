//! The home page: where files are dropped, how to record them, and the team's library.

use std::num::NonZero;

use askama::Template;
use axum::extract::{Query, State};
use axum::response::Html;
use axum::routing::get;

use super::examples::{EXAMPLES, Example};
use super::library::LibraryQuery;
use crate::compare::Comparison;
use crate::model::Bytes;
use crate::recorder::{self, WHEEL_ROUTE};
use crate::server::widgets::bar::Bar;
use crate::server::{App, AppError, Result, Routes, Site, html};
use crate::store::{Listing, Order, Retention};

pub fn routes() -> Routes {
    Routes::new().route("/", get(home)).route(WHEEL_ROUTE, get(wheel))
}

async fn wheel() -> Result<Vec<u8>> {
    recorder::wheel().map_err(AppError::internal)
}

#[derive(Template)]
#[template(path = "home.html")]
struct HomePage {
    site: Site,
    query: LibraryQuery,
    listing: Listing,
    has_jobs: bool,
    examples: &'static [Example],
    needs_token: bool,
    retention: Option<Retention>,
}

async fn home(State(app): State<App>, site: Site, Query(query): Query<LibraryQuery>) -> Result<Html<String>> {
    let listing = query.run(&app).await?;
    let access = &app.settings.access;
    // The page then shows an address that only this account can use without the token, and does.
    let is_private = site.viewer.is_own_account && access.is_on_loopback && site.public_origin().is_none();
    let needs_token = access.token.is_some() && !is_private;
    html(&HomePage {
        site,
        query,
        listing,
        has_jobs: app.store.catalogue().has_jobs().await?,
        examples: EXAMPLES,
        needs_token,
        retention: app.store.retention(),
    })
}

impl HomePage {
    fn wheel_url(&self) -> String {
        self.site.url(WHEEL_ROUTE)
    }

    fn is_filtered(&self) -> bool {
        !self.query.text().is_empty() || self.query.tag.is_some() || self.query.page() > 1
    }

    fn sorted_by(&self, order: Order) -> String {
        let sort = if order == Order::Newest && self.query.order() == order { Order::Oldest } else { order };
        self.site.path(LibraryQuery { sort: Some(sort), page: None, ..self.query.clone() }.route())
    }

    /// The `aria-sort` of the column that sorts by `order`.
    fn direction(&self, order: Order) -> Option<&'static str> {
        match (self.query.order(), order) {
            (Order::Oldest, Order::Newest) | (Order::Name, Order::Name) => Some("ascending"),
            (current, _) => (current == order).then_some("descending"),
        }
    }

    fn with_tag(&self, tag: &str) -> String {
        let tag = Some(tag.to_owned()).filter(|tag| !tag.is_empty());
        self.site.path(LibraryQuery { tag, page: None, ..self.query.clone() }.route())
    }

    fn turned(&self, pages: i32) -> String {
        let page = NonZero::new(self.query.page().saturating_add_signed(pages));
        self.site.path(LibraryQuery { page, ..self.query.clone() }.route())
    }
}
