//! A snapshot as a picture or a download. Each route takes the query string of the page.

mod downloads;
mod pictures;
mod stream;

use crate::server::Routes;

pub fn routes() -> Routes {
    pictures::routes().merge(downloads::routes())
}
