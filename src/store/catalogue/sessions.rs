//! Logins that were ended. A cookie proves itself, so only its end has to be written down.

use jiff::Timestamp;

use super::Catalogue;
use super::rows::now;
use crate::store::{Result, Secret};

impl Catalogue {
    pub async fn end_session(&self, session: &Secret, expires_at: Timestamp) -> Result<()> {
        let insert =
            "INSERT INTO ended_sessions (hash, expires_at) VALUES ($1, $2) ON CONFLICT (hash) DO NOTHING";
        sqlx::query(insert)
            .bind(session.hash())
            .bind(expires_at.as_millisecond())
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    pub async fn has_ended(&self, session: &Secret) -> Result<bool> {
        let query = sqlx::query("SELECT hash FROM ended_sessions WHERE hash = $1").bind(session.hash());
        Ok(query.fetch_optional(&self.pool).await?.is_some())
    }

    pub async fn forget_sessions(&self) -> Result<()> {
        sqlx::query("DELETE FROM ended_sessions WHERE expires_at < $1")
            .bind(now())
            .execute(&self.pool)
            .await?;
        Ok(())
    }
}
