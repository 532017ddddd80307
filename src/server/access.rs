//! Who sent a request, and what they may do.

use std::net::{IpAddr, SocketAddr};

use axum::extract::ConnectInfo;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, header};

use super::headers::{cookie, header_text};
use crate::store::{Owner, Secret};

pub const SESSION_COOKIE: &str = "vramscope_session";
/// A random value that marks a browser as the owner of what it uploads.
pub const BROWSER_COOKIE: &str = "vramscope_browser";
const DELETE_TOKEN_HEADER: &str = "vramscope-delete-token";

pub struct Access {
    pub token: Option<Secret>,
    pub admin_token: Option<Secret>,
    pub proxy: Option<TrustedProxy>,
    pub is_on_loopback: bool,
}

/// A reverse proxy that logs users in and names them in a header.
pub struct TrustedProxy {
    pub addresses: Vec<IpAddr>,
    pub user_header: HeaderName,
    pub admins: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Viewer {
    pub is_admitted: bool,
    pub is_admin: bool,
    /// Whether there is a login to end.
    pub has_session: bool,
    pub owner: Owner,
}

impl Access {
    pub fn is_controlled(&self) -> bool {
        self.token.is_some() || self.proxy.is_some()
    }

    pub fn tokens(&self) -> impl Iterator<Item = &Secret> {
        self.token.iter().chain(&self.admin_token)
    }

    pub fn viewer(&self, request: &Parts) -> Viewer {
        let bearer = bearer(&request.headers);
        let session = cookie(&request.headers, SESSION_COOKIE).map(Secret::from);
        let in_session =
            |token: &Secret| session.as_ref().is_some_and(|session| session.matches(&session_for(token)));
        let holds =
            |token: &Secret| in_session(token) || bearer.as_ref().is_some_and(|bearer| bearer.matches(token));
        let user = self.proxy.as_ref().and_then(|proxy| proxy.user(request));
        let is_named_admin =
            self.proxy.as_ref().zip(user.as_ref()).is_some_and(|(proxy, user)| proxy.admins.contains(user));
        Viewer {
            is_admitted: !self.is_controlled() || user.is_some() || self.tokens().any(holds),
            is_admin: is_named_admin || self.admin_token.as_ref().is_some_and(holds),
            has_session: self.tokens().any(in_session),
            owner: Owner {
                token: header_text(&request.headers, DELETE_TOKEN_HEADER).map(Secret::from),
                browser: cookie(&request.headers, BROWSER_COOKIE).map(Secret::from),
                user,
            },
        }
    }
}

impl TrustedProxy {
    fn user(&self, request: &Parts) -> Option<String> {
        let ConnectInfo(peer) = request.extensions.get::<ConnectInfo<SocketAddr>>()?;
        let user =
            header_text(&request.headers, &self.user_header).map(str::trim).filter(|user| !user.is_empty());
        user.filter(|_| self.addresses.contains(&peer.ip().to_canonical())).map(str::to_owned)
    }
}

/// It follows from the token, so every replica accepts it and a new token ends all sessions.
pub fn session_for(token: &Secret) -> Secret {
    token.derive("vramscope session")
}

fn bearer(headers: &HeaderMap) -> Option<Secret> {
    let (scheme, token) = header_text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim().into())
}
