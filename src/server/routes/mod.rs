//! A file or folder for each group of routes, with its pages and its JSON.

mod compare;
mod estimate;
mod examples;
mod exports;
mod health;
mod home;
mod jobs;
mod labels;
mod library;
pub mod login;
pub mod openapi;
mod page;
mod panels;
mod predict;
mod report;
mod run;
pub mod upload;

use super::{Routes, assets};

pub fn all() -> Routes {
    Routes::new()
        .merge(home::routes())
        .merge(upload::routes())
        .merge(report::routes())
        .merge(page::routes())
        .merge(panels::routes())
        .merge(predict::routes())
        .merge(estimate::routes())
        .merge(exports::routes())
        .merge(run::routes())
        .merge(compare::routes())
        .merge(jobs::routes())
        .merge(library::routes())
        .merge(labels::routes())
        .merge(examples::routes())
        .merge(login::routes())
        .merge(health::routes())
        .merge(openapi::routes())
        .merge(assets::routes())
}
