//! The comparison of snapshots, as a page and as JSON. Its link is its list of ids, so nothing is stored.

mod names;
mod page;
mod plot;

use axum::Json;
use axum::extract::{Query, State};
use axum::routing::get;
use indexmap::IndexSet;
use utoipa_axum::routes;

use crate::compare::{Basis, Comparison};
use crate::memory::{Need, Work};
use crate::server::{App, AppError, Opened, Result, Routes, compute};

pub fn routes() -> Routes {
    Routes::new().route("/compare", get(page::page)).routes(routes!(compare))
}

/// A query string. `s` repeats, which a plain struct cannot take.
#[derive(Clone, Debug, Default)]
struct Choice {
    ids: Vec<String>,
    at: Basis,
    /// The picker's search; it is open whenever there is one.
    search: Option<String>,
}

type Pairs = Query<Vec<(String, String)>>;

impl Choice {
    fn parse(Query(pairs): Pairs) -> Result<Self> {
        let mut choice = Self::default();
        for (key, value) in pairs {
            match (key.as_str(), value.as_str()) {
                ("s", _) => choice.ids.push(value),
                ("q", _) => choice.search = Some(value),
                ("at", "peak") => choice.at = Basis::Peak,
                ("at", "steady") => choice.at = Basis::Steady,
                ("at", _) => return Err(AppError::bad_request("`at` is either peak or steady.")),
                _ => {}
            }
        }
        Ok(choice)
    }

    /// The ids come last, so that one more can be appended.
    fn route(&self) -> String {
        let at = (self.at == Basis::Steady).then_some(("at", "steady"));
        let search = self.search.as_deref().map(|text| ("q", text));
        let ids = self.ids.iter().map(|id| ("s", id.as_str()));
        let pairs: Vec<_> = at.into_iter().chain(search).chain(ids).collect();
        format!("/compare?{}", serde_urlencoded::to_string(pairs).unwrap_or_default())
    }

    /// Each is first opened alone, so that snapshots which cannot fit together are refused and not waited for.
    async fn open(&self, app: &App) -> Result<(Vec<Opened>, Need)> {
        let mut need = Need::default();
        for id in IndexSet::<&String>::from_iter(&self.ids) {
            need = need.and(Opened::load(app, id).await?.analysis.need(Work::Comparison));
            need.check()?;
        }
        let mut opened = Vec::new();
        for id in &self.ids {
            opened.push(Opened::load(app, id).await?);
        }
        Ok((opened, need))
    }
}

fn too_many() -> String {
    format!("At most {} snapshots can be compared at once.", Comparison::MOST_RUNS)
}

fn comparison(opened: &[Opened], at: Basis) -> Comparison {
    let runs = opened.iter().map(|one| (one.upload.label().to_owned(), one.analysis.default_device()));
    Comparison::new(&runs.collect::<Vec<_>>(), at)
}

/// What `vramscope diff --format json` prints.
#[utoipa::path(
    get,
    path = "/api/v1/compare",
    params(
        ("s" = Vec<String>, Query, description = "2 to 8 ids, the baseline first. A run stands for its worst rank."),
        ("at" = Option<String>, Query, description = "`peak` (the default) or `steady`"),
    ),
    responses((status = OK, body = Comparison))
)]
async fn compare(State(app): State<App>, pairs: Pairs) -> Result<Json<Comparison>> {
    let choice = Choice::parse(pairs)?;
    if choice.ids.len() < 2 {
        return Err(AppError::bad_request("Name two or more snapshots, as in ?s=ID&s=ID."));
    }
    if choice.ids.len() > Comparison::MOST_RUNS {
        return Err(AppError::bad_request(too_many()));
    }
    // Unlike the page it leaves out nothing, since a script would not notice that its baseline is another.
    let (opened, need) = choice.open(&app).await?;
    compute(need, move || Ok(Json(comparison(&opened, choice.at)))).await
}
