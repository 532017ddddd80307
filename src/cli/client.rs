//! Requests to a server, for the commands that upload, download and delete.

use std::error::Error;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Certificate, Method, RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;
use webpki_root_certs::TLS_SERVER_ROOT_CERTS;

use super::Failure;
use crate::server::PublicUrl;
use crate::store::Secret;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Server {
    /// Without a login, so it can be shown.
    address: PublicUrl,
    /// reqwest turns a login in it into a header.
    url: Url,
}

pub fn server(text: &str) -> Result<Server, Box<dyn Error + Send + Sync>> {
    Ok(Server { address: text.parse()?, url: Url::parse(text)? })
}

pub struct Client {
    http: reqwest::Client,
    server: Server,
    token: Option<Secret>,
}

impl Client {
    pub fn new(server: Server, token: Option<Secret>) -> Result<Self, Failure> {
        // A redirect would lose the body, or carry the token elsewhere.
        let builder = || reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).redirect(Policy::none());
        // Slim containers have no certificates of their own.
        let built_in = || TLS_SERVER_ROOT_CERTS.iter().filter_map(|root| Certificate::from_der(root).ok());
        let http = builder().build().or_else(|_| builder().tls_certs_only(built_in()).build());
        let http = http.map_err(|error| Failure::Failed(root_cause(&error)))?;
        Ok(Self { http, server, token: token.filter(|token| !token.reveal().is_empty()) })
    }

    pub fn request(&self, method: Method, route: &str, query: Option<&str>) -> RequestBuilder {
        let mut url = self.server.url.clone();
        url.set_path(&format!("{}{route}", self.server.address.prefix));
        url.set_query(query);
        // A request has one `Authorization` header, and the token takes it.
        if self.token.is_some() {
            url.set_username("").and(url.set_password(None)).ok();
        }
        let mut request = self.http.request(method, url);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.reveal());
        }
        request
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Response, String> {
        let unreachable = |error: reqwest::Error| {
            format!("cannot reach {}: {}", self.server.address, root_cause(&error.without_url()))
        };
        request.send().await.map_err(unreachable)
    }

    /// The body of a success, or what to do about a failure.
    pub async fn answer(&self, response: Response) -> Result<Value, String> {
        let status = response.status();
        let body: Value = response.json().await.unwrap_or_default();
        let problem = match (status, body["error"]["message"].as_str()) {
            _ if status.is_success() => return Ok(body),
            (StatusCode::UNAUTHORIZED, None) => {
                "a proxy before the server asks for a login: give its address as https://USER:PASSWORD@HOST."
            }
            (StatusCode::UNAUTHORIZED, _) if self.token.is_some() => {
                "the server refused this token. Check --token or VRAMSCOPE_TOKEN."
            }
            (StatusCode::UNAUTHORIZED, _) => "the server needs its token: set --token or VRAMSCOPE_TOKEN.",
            (StatusCode::PAYLOAD_TOO_LARGE, None) => {
                "a proxy before the server refused the size. Raise its limit (client_max_body_size in nginx)."
            }
            (_, Some(message)) => message,
            (_, None) => &not_ours(status),
        };
        Err(problem.to_owned())
    }
}

pub fn not_ours(status: StatusCode) -> String {
    format!("the answer ({status}) is not vramscope's. Check the address and any proxy before it.")
}

/// Where this account keeps the delete token of an upload, so that `vramscope delete` needs only the link.
fn token_file(id: &str) -> Option<PathBuf> {
    let folder = dirs::state_dir().or_else(dirs::config_dir)?.join("vramscope/delete-tokens");
    Some(folder.join(blake3::hash(id.as_bytes()).to_string()))
}

/// Without a home folder it is not kept, and deleting takes the token that was printed.
pub fn keep_delete_token(id: &str, token: &str) -> Option<()> {
    let path = token_file(id)?;
    fs::create_dir_all(path.parent()?).ok()?;
    // A temporary file is private from the start.
    let mut file = tempfile::NamedTempFile::new_in(path.parent()?).ok()?;
    file.write_all(token.as_bytes()).ok()?;
    file.persist(path).ok().map(drop)
}

pub fn kept_delete_token(id: &str) -> Option<Secret> {
    Some(fs::read_to_string(token_file(id)?).ok()?.as_str().into())
}

/// reqwest's own message is only "error sending request".
fn root_cause(error: &dyn Error) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
