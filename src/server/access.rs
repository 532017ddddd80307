//! Who sent a request, and what they may do.

use std::net::IpAddr;

use axum::extract::ConnectInfo;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, header};

use super::headers::{cookie, header_text};
use super::peer::Peer;
use super::session::{SESSION_COOKIE, Session};
use crate::store::{self, Owner, Secret, Store};

/// A random value that marks a browser as the owner of what it uploads.
pub const BROWSER_COOKIE: &str = "vramscope_browser";
pub const DELETE_TOKEN_HEADER: &str = "vramscope-delete-token";

/// With neither a token nor a proxy, everybody gets in.
pub struct Access {
    pub token: Option<Secret>,
    /// Whether the server made the token itself. Then the account that runs it needs none.
    pub is_own_token: bool,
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

#[derive(Clone, Debug, Default)]
pub struct Viewer {
    pub is_admitted: bool,
    pub is_admin: bool,
    /// Whether it got in without credentials, as a program of the server's own account.
    pub is_own_account: bool,
    /// A login that can be ended.
    pub session: Option<Session>,
    pub owner: Owner,
}

impl Access {
    pub fn tokens(&self) -> impl Iterator<Item = &Secret> {
        self.token.iter().chain(&self.admin_token)
    }

    /// A page of another site makes the owner's browser connect too, so the owner counts only with `is_own_host`.
    pub async fn viewer(&self, request: &Parts, is_own_host: bool, store: &Store) -> store::Result<Viewer> {
        let headers = &request.headers;
        let peer = request.extensions.get::<ConnectInfo<Peer>>().map(|ConnectInfo(peer)| peer);
        let session_of = |token| Session::verified(cookie(headers, SESSION_COOKIE)?, token);
        let session = match self.tokens().find_map(session_of) {
            Some(session) if store.catalogue().has_ended(&session.cookie).await? => None,
            session => session,
        };
        let is_given =
            |secret: &Option<Secret>, token| secret.as_ref().is_some_and(|secret| secret.matches(token));
        let bearer = bearer(headers);
        let holds = |token| is_given(&bearer, token) || (session.is_some() && session_of(token).is_some());
        let user = self.proxy.as_ref().zip(peer).and_then(|(proxy, peer)| proxy.user(peer, headers));
        let is_named_admin =
            self.proxy.as_ref().zip(user.as_ref()).is_some_and(|(proxy, user)| proxy.admins.contains(user));
        let delete_token = header_text(headers, DELETE_TOKEN_HEADER).map(Secret::from);
        // An admin's token also works wherever a delete token is asked for.
        let is_admin = is_named_admin
            || self.admin_token.as_ref().is_some_and(|token| holds(token) || is_given(&delete_token, token));
        let is_open = self.token.is_none() && self.proxy.is_none();
        let has_credentials = user.is_some() || self.tokens().any(holds);
        let is_own_account = match peer {
            Some(peer) if self.is_own_token && is_own_host && !has_credentials => peer.is_own_account().await,
            _ => false,
        };
        let owner =
            Owner { token: delete_token, browser: cookie(headers, BROWSER_COOKIE).map(Secret::from), user };
        let is_admitted = is_open || has_credentials || is_own_account;
        Ok(Viewer { is_admitted, is_admin, is_own_account, session, owner })
    }
}

impl TrustedProxy {
    fn user(&self, peer: &Peer, headers: &HeaderMap) -> Option<String> {
        let user = header_text(headers, &self.user_header).map(str::trim).filter(|user| !user.is_empty());
        user.filter(|_| self.addresses.contains(&peer.address.ip())).map(str::to_owned)
    }
}

fn bearer(headers: &HeaderMap) -> Option<Secret> {
    let (scheme, token) = header_text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim().into())
}
