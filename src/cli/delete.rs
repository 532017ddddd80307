//! `vramscope delete`

use reqwest::{Method, StatusCode};

use super::Failure;
use super::client::{self, Client};
use super::link::{self, Link};
use super::network::{block_on, maybe_empty_token, token};
use super::output::remark;
use crate::server::DELETE_TOKEN_HEADER;
use crate::store::Secret;
use crate::text::printable;

/// Delete a snapshot or a run from a server
#[derive(clap::Args)]
pub struct Args {
    /// Any link to it
    #[arg(value_parser = link::to_upload)]
    link: Link,
    /// The token that its upload printed, or an admin's. What this account sent with `vramscope upload` needs none
    #[arg(long, env = "VRAMSCOPE_DELETE_TOKEN", value_name = "TOKEN", hide_env_values = true, value_parser = token)]
    delete_token: Option<Secret>,
    /// The server's token
    #[arg(long, env = "VRAMSCOPE_TOKEN", hide_env_values = true, value_parser = maybe_empty_token)]
    token: Option<Secret>,
}

pub fn run(Args { link, delete_token, token }: Args) -> Result<(), Failure> {
    block_on(async {
        let client = Client::new(link.server, token)?;
        let mut request = client.request(Method::DELETE, &format!("/api/v1/snapshots/{}", link.id), None);
        if let Some(token) = delete_token.or_else(|| client::kept_delete_token(&link.id)) {
            request = request.header(DELETE_TOKEN_HEADER, token.reveal());
        }
        let failed = |message: String| Failure::Failed(printable(&message));
        let response = client.send(request).await.map_err(failed)?;
        let status = response.status();
        match (status, client.answer(response).await) {
            (StatusCode::NO_CONTENT, _) => remark("Deleted."),
            (StatusCode::ACCEPTED, _) => {
                remark("The link is dead, but its file is still stored. The server's log says why.")
            }
            (StatusCode::FORBIDDEN, Err(message)) => {
                return Err(failed(format!("{message} See --delete-token.")));
            }
            (_, answer) => return Err(failed(answer.err().unwrap_or_else(|| client::not_ours(status)))),
        }
        Ok(())
    })
}
