//! The home page.

use askama::Template;
use axum::response::Html;
use axum::routing::get;

use super::{Result, Routes, Site, html};

pub fn routes() -> Routes {
    Routes::new().route("/", get(home))
}

#[derive(Template)]
#[template(path = "home.html")]
struct HomePage {
    site: Site,
}

async fn home(site: Site) -> Result<Html<String>> {
    html(&HomePage { site })
}
