//! The web server. It is thin: each route parses a request, calls the library and presents the answer.
//!
//! A route group is a file with a `routes()` function, merged below. Handlers take a [`Site`] for
//! links, an [`Opened`] for a snapshot, run heavy work through [`compute`] and fail with [`AppError`].

mod access;
mod app;
mod assets;
mod bar;
mod body;
mod compare;
mod error;
mod estimate;
mod examples;
mod exports;
mod findings;
mod headers;
mod home;
mod labels;
mod library;
mod login;
mod metrics;
mod multipart;
mod openapi;
mod opened;
mod page;
mod panels;
mod predict;
mod progress;
mod run;
mod site;
mod snapshots;
mod upload;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;

pub use access::{Access, TrustedProxy};
use app::AppState;
pub use app::{Settings, serve};
use error::{AppError, Result};
use opened::{Opened, compute};
pub use site::PublicUrl;
use site::{Site, html};
pub use upload::{Created, RUN_HEADER, UploadQuery};

type App = Arc<AppState>;
type Routes = OpenApiRouter<App>;

fn routes() -> Routes {
    Routes::new()
        .merge(home::routes())
        .merge(upload::routes())
        .merge(snapshots::routes())
        .merge(page::routes())
        .merge(panels::routes())
        .merge(predict::routes())
        .merge(estimate::routes())
        .merge(exports::routes())
        .merge(run::routes())
        .merge(compare::routes())
        .merge(library::routes())
        .merge(labels::routes())
        .merge(examples::routes())
        .merge(progress::routes())
        .merge(login::routes())
        .merge(metrics::routes())
        .merge(openapi::routes())
        .merge(assets::routes())
}
