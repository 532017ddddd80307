//! The catalogue: every link and the file behind it, in SQLite or PostgreSQL.
//!
//! Both back ends run the same statements. Each transaction starts with a write, which takes
//! SQLite's one lock or the PostgreSQL row that the rest depends on.

mod files;
mod identity;
mod jobs;
mod library;
mod pins;
mod removal;
mod roll;
mod rows;
mod runs;
mod sessions;
mod uploads;
mod words;

use std::path::Path;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::AnyPool;
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::MigrateError;

pub use jobs::JobEntry;
pub use library::{Listing, Order, Search};
pub use pins::{NewPin, Pin};
pub use removal::Fate;
pub use roll::Arrival;
pub use runs::{NewRun, RunChoice};
pub use uploads::Pending;

use super::journal::Journal;
use super::{Result, Secret, StoreError};

const SQLITE: &str = "SQLite";
const MAX_CONNECTIONS: u32 = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// `secure_delete` overwrites a deleted upload's title and notes.
const SQLITE_SETTINGS: &str =
    "PRAGMA busy_timeout = 30000; PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON";
/// A checkpoint holds up writers while it waits for readers, such as a backup, so it gives up soon.
const SQLITE_CHECKPOINT: &str = "PRAGMA busy_timeout = 100; PRAGMA wal_checkpoint(TRUNCATE)";

pub struct Catalogue {
    pool: AnyPool,
}

impl Catalogue {
    /// The URL may hold a password. Only SQLite has a journal to choose.
    pub async fn open(url: &Secret, journal: Journal) -> Result<Self> {
        let journal = match journal {
            Journal::WriteAhead => "PRAGMA journal_mode = WAL",
            Journal::Rollback => "PRAGMA journal_mode = DELETE",
        };
        sqlx::any::install_default_drivers();
        let pool = AnyPoolOptions::new()
            .max_connections(MAX_CONNECTIONS)
            .acquire_timeout(CONNECT_TIMEOUT)
            .after_connect(move |connection, _| {
                Box::pin(async move {
                    if connection.backend_name() == SQLITE {
                        sqlx::raw_sql(SQLITE_SETTINGS).execute(&mut *connection).await?;
                        sqlx::raw_sql(journal).execute(connection).await?;
                    }
                    Ok(())
                })
            })
            .connect(url.reveal())
            .await?;
        sqlx::migrate!().run(&pool).await.map_err(|error| match error {
            MigrateError::VersionMissing(version) => StoreError::NewerCatalogue(version),
            MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => error.into(),
            error => StoreError::Database(error.to_string()),
        })?;
        Ok(Self { pool })
    }

    pub fn sqlite_url(file: &Path) -> Secret {
        let path = percent_encode(file.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
        format!("sqlite:{path}?mode=rwc").as_str().into()
    }

    pub async fn check(&self) -> Result<()> {
        sqlx::query("SELECT id FROM uploads LIMIT 1").execute(&self.pool).await?;
        Ok(())
    }

    /// SQLite's log still holds the pages from before a deletion. What one call cannot clear, the next does.
    pub async fn scrub(&self) -> Result<()> {
        let mut connection = self.pool.acquire().await?;
        if connection.backend_name() == SQLITE {
            let checkpoint = sqlx::raw_sql(SQLITE_CHECKPOINT).execute(&mut *connection).await;
            sqlx::raw_sql(SQLITE_SETTINGS).execute(&mut *connection).await?;
            checkpoint?;
        }
        Ok(())
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }
}
