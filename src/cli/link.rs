//! The server and the upload or job that a link names.

use std::error::Error;

use reqwest::Url;

use super::client::{self, Server};
use crate::store::ID_LENGTH;

const EXPECTED: &str = "expected a link such as http://lab-host:7878/s/ID";

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

#[derive(Clone)]
pub struct Link {
    pub server: Server,
    /// An upload's id, or a job's name as the link has it.
    pub id: String,
}

/// Any link to a snapshot or a run.
pub fn to_upload(text: &str) -> Result<Link> {
    let Link { server, id: rest } = after(text, &["/s/", "/r/", "/api/v1/snapshots/", "/api/v1/runs/"])?;
    let id = rest.split('/').next().filter(|id| !id.is_empty()).ok_or(EXPECTED)?;
    Ok(Link { server, id: id.to_owned() })
}

pub enum Target {
    Upload(Link),
    Job(Link),
}

/// A link to a job's page on which an upload is chosen names that upload.
pub fn to_upload_or_job(text: &str) -> Result<Target> {
    // A job may be called `team/s/small`.
    if let Some(link) =
        to_upload(text).ok().filter(|link| link.id.len() == ID_LENGTH || !text.contains("/jobs/"))
    {
        return Ok(Target::Upload(link));
    }
    let job = after(text, &["/api/v1/jobs/"]).or_else(|_| after(text, &["/jobs/"]))?;
    Ok(match Url::parse(text)?.query_pairs().find(|(key, _)| key == "at") {
        Some((_, id)) => Target::Upload(Link { id: id.into_owned(), ..job }),
        None => Target::Job(job),
    })
}

/// Cuts the path at the last of the routes in it. What comes before is the server's prefix.
fn after(text: &str, routes: &[&str]) -> Result<Link> {
    let mut url = Url::parse(text).map_err(|_| EXPECTED)?;
    let path = url.path().to_owned();
    let splits = routes.iter().filter_map(|route| path.rsplit_once(route));
    let (prefix, rest) = splits.max_by_key(|(prefix, _)| prefix.len()).ok_or(EXPECTED)?;
    url.set_path(prefix);
    url.set_query(None);
    url.set_fragment(None);
    Ok(Link { server: client::server(url.as_str())?, id: rest.trim_end_matches('/').to_owned() })
}
