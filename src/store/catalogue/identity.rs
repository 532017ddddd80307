//! What the catalogue knows about itself, so that a storage can be bound to it.

use super::{Catalogue, SQLITE};
use crate::store::Result;
use crate::store::secret::random_id;

impl Catalogue {
    /// It is made at the first call, and a backup has the same.
    pub async fn id(&self) -> Result<String> {
        // Looking first lets a server start on a full disk.
        if let Some(id) = self.fact("id").await? {
            return Ok(id);
        }
        let insert = "INSERT INTO facts (name, value) VALUES ('id', $1)
            ON CONFLICT (name) DO UPDATE SET value = facts.value RETURNING value";
        Ok(sqlx::query_scalar(insert).bind(random_id()).fetch_one(&self.pool).await?)
    }

    /// The same for all replicas and after a failover, and another for a database restored from a dump.
    pub async fn database_name(&self) -> Result<String> {
        let mut connection = self.pool.acquire().await?;
        let query = if connection.backend_name() == SQLITE {
            "SELECT file FROM pragma_database_list WHERE name = 'main'"
        } else {
            "SELECT system_identifier || '/' || oid FROM pg_control_system(), pg_database
            WHERE datname = current_database()"
        };
        Ok(sqlx::query_scalar(query).fetch_one(&mut *connection).await?)
    }

    pub async fn bound_storage(&self) -> Result<Option<String>> {
        self.fact("storage").await
    }

    pub async fn bind_storage(&self, address: &str) -> Result<()> {
        let upsert = "INSERT INTO facts (name, value) VALUES ('storage', $1) ON CONFLICT (name) DO UPDATE SET value = $1";
        sqlx::query(upsert).bind(address).execute(&self.pool).await?;
        Ok(())
    }

    async fn fact(&self, name: &str) -> Result<Option<String>> {
        let query = sqlx::query_scalar("SELECT value FROM facts WHERE name = $1");
        Ok(query.bind(name).fetch_optional(&self.pool).await?)
    }
}
