//! The web server. It is thin: each route parses a request, calls the library and presents the answer.
//!
//! `app` wraps the `routes` in the `layers`, and the other files are what both are made of. A handler takes
//! a [`Site`] for links and an [`Opened`] for a snapshot, runs heavy work through [`compute`], and fails
//! with an [`AppError`].

mod access;
mod answers;
mod app;
mod assets;
mod body;
mod compute;
mod error;
mod headers;
mod layers;
mod metrics;
mod opened;
mod peer;
mod progress;
mod public_url;
mod routes;
mod session;
mod site;
mod state;
mod widgets;

pub use access::{Access, DELETE_TOKEN_HEADER, TrustedProxy};
pub use app::serve;
use compute::compute;
use error::{AppError, Result};
use opened::Opened;
pub use public_url::PublicUrl;
pub use routes::upload::{Announcement, Created, RUN_HEADER, UploadQuery};
use site::{Site, html};
pub use state::Settings;
use state::{App, Routes};
