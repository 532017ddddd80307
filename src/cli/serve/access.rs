//! The server's options for who may use it.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use axum::http::HeaderName;

use crate::cli::Failure;
use crate::cli::network::{maybe_empty_token, token};
use crate::server::{Access, TrustedProxy};
use crate::store::Secret;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Access")]
pub struct Options {
    /// Ask everyone for this shared token: on a login page, or as a bearer header [default: the one in the
    /// data folder, of everyone but this account]
    #[arg(long, env = "VRAMSCOPE_TOKEN", hide_env_values = true, value_parser = maybe_empty_token)]
    token: Option<Secret>,
    /// Let in everyone who can reach the address, without a token
    #[arg(long, env = "VRAMSCOPE_NO_LOGIN", value_parser = clap::builder::FalseyValueParser::new())]
    no_login: bool,
    /// A second token, whose holders may delete any upload
    #[arg(long, env = "VRAMSCOPE_ADMIN_TOKEN", value_name = "TOKEN", hide_env_values = true, value_parser = token)]
    admin_token: Option<Secret>,
    /// Take the user's name from this header of a reverse proxy, such as X-Forwarded-User
    #[arg(long, env = "VRAMSCOPE_USER_HEADER", value_name = "NAME", requires = "trusted_proxy")]
    user_header: Option<HeaderName>,
    /// The addresses from which that header is believed
    #[arg(
        long,
        env = "VRAMSCOPE_TRUSTED_PROXY",
        value_name = "IP",
        value_delimiter = ',',
        requires = "user_header"
    )]
    trusted_proxy: Vec<IpAddr>,
    /// The users in that header who may delete any upload
    #[arg(
        long,
        env = "VRAMSCOPE_ADMIN_USER",
        value_name = "NAME",
        value_delimiter = ',',
        requires = "user_header"
    )]
    admin_user: Vec<String>,
}

impl Options {
    pub fn access(&self, listening_on: SocketAddr, token_file: &Path) -> Result<Access, Failure> {
        if self.token.as_ref().is_some_and(|token| token.reveal().is_empty()) {
            return Err(Failure::Usage("--token and VRAMSCOPE_TOKEN cannot be empty".to_owned()));
        }
        let is_controlled = self.token.is_some() || self.user_header.is_some();
        if self.no_login && is_controlled {
            return Err(Failure::Usage("--no-login goes with neither --token nor --user-header".to_owned()));
        }
        let is_own_token = !self.no_login && !is_controlled;
        let own_token = is_own_token.then(|| Secret::kept_in(token_file)).transpose();
        let own_token = own_token.map_err(|error| Failure::about(token_file.display(), error))?;
        Ok(Access {
            token: self.token.clone().or(own_token),
            is_own_token,
            admin_token: self.admin_token.clone(),
            proxy: self.user_header.clone().map(|user_header| TrustedProxy {
                addresses: self.trusted_proxy.iter().map(IpAddr::to_canonical).collect(),
                user_header,
                admins: self.admin_user.clone(),
            }),
            is_on_loopback: listening_on.ip().to_canonical().is_loopback(),
        })
    }
}
