//! Built-in snapshots that open in one click.

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::response::Redirect;
use axum::routing::post;
use futures_util::stream;

use crate::server::{App, AppError, Result, Routes, Site};
use crate::store::Labels;

pub struct Example {
    pub key: &'static str,
    pub title: &'static str,
    pub description: &'static str,
    file: &'static [u8],
}

pub const EXAMPLES: &[Example] = &[
    Example {
        key: "training",
        title: "Training GPT-2",
        description: "Where the memory of a step goes",
        file: include_bytes!("../../../fixtures/cuda/gpt2.python-whole.pickle.gz"),
    },
    Example {
        key: "out-of-memory",
        title: "Out of memory",
        description: "A batch that does not fit",
        file: include_bytes!("../../../fixtures/cuda/oom-device-full.python-whole.pickle.gz"),
    },
    Example {
        key: "fragmentation",
        title: "Fragmentation",
        description: "Out of memory with room to spare",
        file: include_bytes!("../../../fixtures/cuda/oom-fragmented.all-whole.pickle.gz"),
    },
    Example {
        key: "leak",
        title: "A leak",
        description: "A loop that keeps each step's graph",
        file: include_bytes!("../../../fixtures/cuda/gpt-leak-graph.python-whole.pickle.gz"),
    },
    Example {
        key: "generation",
        title: "Generating with Llama",
        description: "A long prompt, then a KV cache",
        file: include_bytes!("../../../fixtures/cuda/llama-generate.python-whole.pickle.gz"),
    },
];

pub fn routes() -> Routes {
    Routes::new().route("/examples/{key}", post(open))
}

/// Each visitor gets an unlisted copy to label and pin. The file itself is stored once.
async fn open(State(app): State<App>, site: Site, Path(key): Path<String>) -> Result<Redirect> {
    let example = EXAMPLES.iter().find(|example| example.key == key);
    let example = example.ok_or_else(|| AppError::not_found("There is no such example."))?;
    let mut intake = app.store.intake(site.submission())?;
    intake.add(&format!("{key}.pickle.gz"), stream::iter([Ok(Bytes::from_static(example.file))])).await?;
    let labels = Labels { title: Some(example.title.to_owned()), unlisted: Some(true), ..Labels::default() };
    Ok(site.redirect(intake.finish(labels).await?.upload.route()))
}
