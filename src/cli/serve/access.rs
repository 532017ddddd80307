//! The server's options for who may use it.

use std::net::{IpAddr, SocketAddr};

use axum::http::HeaderName;

use crate::cli::network::token;
use crate::server::{Access, TrustedProxy};
use crate::store::Secret;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Access")]
pub struct Options {
    /// Ask everyone for this shared token: on a login page, or as a bearer header
    #[arg(long, env = "VRAMSCOPE_TOKEN", hide_env_values = true, value_parser = token)]
    token: Option<Secret>,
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
    pub fn access(&self, listening_on: SocketAddr) -> Access {
        Access {
            token: self.token.clone(),
            admin_token: self.admin_token.clone(),
            proxy: self.user_header.clone().map(|user_header| TrustedProxy {
                addresses: self.trusted_proxy.iter().map(IpAddr::to_canonical).collect(),
                user_header,
                admins: self.admin_user.clone(),
            }),
            is_on_loopback: listening_on.ip().to_canonical().is_loopback(),
        }
    }
}
