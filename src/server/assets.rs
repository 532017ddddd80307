//! The files under `static`, built into the binary.
//!
//! All of them share one hash in their path, `/static/HASH/js/home.js`. So browsers keep them for good,
//! and modules still import each other by relative paths. A debug build reads them from disk each time.

use std::borrow::Cow;
use std::sync::LazyLock;

use axum::extract::Path;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use rust_embed::Embed;
use strum::VariantArray;

use super::{AppError, Result, Routes};
use crate::explore::palette;
use crate::model::Category;

const CATEGORY_STYLES: &str = "css/categories.css";
const HASH_LENGTH: usize = 12;
/// For what is no category: `series-0` and so on.
pub const SERIES_CLASSES: usize = 20;

#[derive(Embed)]
#[folder = "static"]
struct Static;

static HASH: LazyLock<String> = LazyLock::new(|| {
    let mut hasher = blake3::Hasher::new();
    for file in Static::iter().filter_map(|name| Static::get(&name)) {
        hasher.update(&file.metadata.sha256_hash());
    }
    hasher.update(category_styles().as_bytes());
    hasher.finalize().to_hex()[..HASH_LENGTH].to_owned()
});

pub fn routes() -> Routes {
    Routes::new().route("/static/{hash}/{*file}", get(asset))
}

pub fn route(file: &str) -> String {
    format!("/static/{}/{file}", *HASH)
}

/// A file's content, for a page that cannot link to it.
pub fn text(file: &str) -> String {
    Static::get(file).map(|file| String::from_utf8_lossy(&file.data).into_owned()).unwrap_or_default()
}

/// The snapshot page's scripts, for a browser to fetch ahead. None where it could not keep them.
pub fn of_snapshot_page() -> impl Iterator<Item = Cow<'static, str>> {
    let is_needed = |name: &str| ["js/snapshot/", "js/chart/"].iter().any(|start| name.starts_with(start));
    Static::iter().filter(move |name| is_needed(name) && !cfg!(debug_assertions))
}

/// A page from a replica of another version asks with another hash. It gets our file, but must not keep it.
async fn asset(Path((hash, name)): Path<(String, String)>) -> Result<Response> {
    let (kind, content) = match Static::get(&name) {
        Some(file) => (file.metadata.mimetype().to_owned(), file.data),
        None if name == CATEGORY_STYLES => {
            ("text/css".to_owned(), Cow::Owned(category_styles().into_bytes()))
        }
        None => return Err(AppError::not_found("There is no such file.")),
    };
    let never_changes = hash == *HASH && !cfg!(debug_assertions);
    let caching = if never_changes { "private, max-age=31536000, immutable" } else { "no-store" };
    Ok(([(header::CONTENT_TYPE, kind.as_str()), (header::CACHE_CONTROL, caching)], content).into_response())
}

/// Each colour as a variable, `--category-parameters`, and as a class, `category-parameters`, that sets `--color`.
fn category_styles() -> String {
    let categories = Category::VARIANTS.iter();
    let categories =
        categories.map(|&category| (format!("category-{}", category.key()), palette::of_category(category)));
    let series = (0..SERIES_CLASSES).map(|index| (format!("series-{index}"), palette::of_series(index)));
    let rules =
        |(name, colour)| format!(":root {{ --{name}: {colour}; }}\n.{name} {{ --color: {colour}; }}\n");
    categories.chain(series).map(rules).collect()
}
