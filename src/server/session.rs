//! A browser's login: a cookie that is signed with the token.
//!
//! So every replica accepts it, logging in writes nothing, and a new token ends all logins. The catalogue
//! lists those that were ended early.

use jiff::{SignedDuration, Timestamp};

use crate::store::Secret;

pub const SESSION_COOKIE: &str = "vramscope_session";
pub const SESSION_DAYS: u32 = 90;

#[derive(Clone, Debug)]
pub struct Session {
    /// `NONCE.EXPIRY.SIGNATURE`
    pub cookie: Secret,
    pub expires_at: Timestamp,
}

impl Session {
    pub fn new(token: &Secret) -> Self {
        let expires_at = Timestamp::now() + SignedDuration::from_hours(24 * i64::from(SESSION_DAYS));
        Self {
            cookie: signed(&format!("{}.{}", Secret::random().reveal(), expires_at.as_second()), token),
            expires_at,
        }
    }

    /// None unless this token began it, and it has not expired.
    pub fn verified(cookie: &str, token: &Secret) -> Option<Self> {
        let (claim, _) = cookie.rsplit_once('.')?;
        let expires_at = Timestamp::from_second(claim.split_once('.')?.1.parse().ok()?).ok()?;
        let is_valid = signed(claim, token).matches(&cookie.into()) && Timestamp::now() < expires_at;
        is_valid.then(|| Self { cookie: cookie.into(), expires_at })
    }
}

fn signed(claim: &str, token: &Secret) -> Secret {
    format!("{claim}.{}", token.sign(claim).reveal()).as_str().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_holds_only_unchanged_in_time_and_under_its_token() {
        let token = Secret::from("token");
        let session = Session::new(&token);
        let cookie = session.cookie.reveal();
        assert!(Session::verified(cookie, &token).is_some());
        assert!(Session::verified(cookie, &"other".into()).is_none());
        assert!(Session::verified(&cookie.replacen('.', ".9", 1), &token).is_none());
        assert!(Session::verified(signed("nonce.1000", &token).reveal(), &token).is_none());
    }
}
