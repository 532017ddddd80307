//! Notes pinned to an instant of a snapshot's chart.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sqlx::AnyConnection;
use utoipa::ToSchema;

use super::rows::{live_upload, lock_upload, now, timestamp};
use super::{Catalogue, words};
use crate::store::labels::checked_note;
use crate::store::secret::random_id;
use crate::store::{Result, StoreError};

const MAX_PIN_CHARS: usize = 500;
const MAX_PINS: i64 = 200;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NewPin {
    pub device: i32,
    /// `null` is the instant before the first event.
    pub event: Option<u32>,
    pub text: String,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Pin {
    pub id: String,
    pub device: i32,
    pub event: Option<u32>,
    pub text: String,
    pub author: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    #[cfg_attr(test, ts(type = "string"))]
    pub created_at: Timestamp,
}

type PinRow = (String, i64, Option<i64>, String, Option<String>, i64);

impl From<PinRow> for Pin {
    fn from((id, device, event, text, author, created_at): PinRow) -> Self {
        let event = event.map(|event| event as u32);
        Self { id, device: device as i32, event, text, author, created_at: timestamp(created_at) }
    }
}

impl Catalogue {
    /// By device, then in the order of the trace. Removed ones come by the time of their removal, the latest first.
    pub async fn pins(&self, upload_id: &str, are_removed: bool) -> Result<Vec<Pin>> {
        let query = sqlx::query_as(
            "SELECT id, device, event, text, author, created_at FROM pins
            WHERE upload_id = $1 AND (removed_at IS NOT NULL) = ($2 > 0)
            ORDER BY removed_at DESC, device, event NULLS FIRST, created_at LIMIT $3",
        );
        let query = query.bind(upload_id).bind(i64::from(are_removed)).bind(MAX_PINS);
        let rows: Vec<PinRow> = query.fetch_all(&self.pool).await?;
        Ok(rows.into_iter().map(Pin::from).collect())
    }

    pub async fn add_pin(&self, upload_id: &str, pin: &NewPin, author: Option<&str>) -> Result<Pin> {
        let text = checked_note(&pin.text, MAX_PIN_CHARS)?;
        if text.is_empty() {
            return Err(StoreError::Invalid("A pinned note needs some text.".to_owned()));
        }
        let mut transaction = self.pool.begin().await?;
        lock_for_pin(&mut transaction, upload_id).await?;
        let insert = sqlx::query_as(
            "INSERT INTO pins (id, upload_id, device, event, text, author, created_at)
            VALUES ($1, $2, $3, $4, $5, $6, $7)
            RETURNING id, device, event, text, author, created_at",
        )
        .bind(random_id())
        .bind(upload_id)
        .bind(i64::from(pin.device))
        .bind(pin.event.map(i64::from))
        .bind(text)
        .bind(author.map(str::to_owned))
        .bind(now());
        let row: PinRow = insert.fetch_one(&mut *transaction).await?;
        words::index(&mut transaction, upload_id).await?;
        transaction.commit().await?;
        Ok(row.into())
    }

    /// Anyone may do this, so the note stays for a while, and anyone may restore it.
    pub async fn remove_pin(&self, upload_id: &str, pin_id: &str) -> Result<()> {
        self.find_pin(upload_id, pin_id, false).await?;
        let mut transaction = self.pool.begin().await?;
        lock_upload(&mut transaction, upload_id).await?;
        let update = sqlx::query("UPDATE pins SET removed_at = $2 WHERE id = $1");
        update.bind(pin_id).bind(now()).execute(&mut *transaction).await?;
        words::index(&mut transaction, upload_id).await?;
        Ok(transaction.commit().await?)
    }

    pub async fn restore_pin(&self, upload_id: &str, pin_id: &str) -> Result<Pin> {
        let pin = self.find_pin(upload_id, pin_id, true).await?;
        let mut transaction = self.pool.begin().await?;
        lock_for_pin(&mut transaction, upload_id).await?;
        sqlx::query("UPDATE pins SET removed_at = NULL WHERE id = $1")
            .bind(pin_id)
            .execute(&mut *transaction)
            .await?;
        words::index(&mut transaction, upload_id).await?;
        transaction.commit().await?;
        Ok(pin)
    }

    /// Takes a note that was removed away for good.
    pub async fn erase_pin(&self, upload_id: &str, pin_id: &str) -> Result<()> {
        self.find_pin(upload_id, pin_id, true).await?;
        sqlx::query("DELETE FROM pins WHERE id = $1").bind(pin_id).execute(&self.pool).await?;
        self.scrub().await
    }

    pub async fn forget_pins(&self, removed_before: Timestamp) -> Result<()> {
        let delete = sqlx::query("DELETE FROM pins WHERE removed_at < $1");
        delete.bind(removed_before.as_millisecond()).execute(&self.pool).await?;
        Ok(())
    }

    async fn find_pin(&self, upload_id: &str, pin_id: &str, is_removed: bool) -> Result<Pin> {
        let pins = self.pins(upload_id, is_removed).await?;
        pins.into_iter().find(|pin| pin.id == pin_id).ok_or(StoreError::NotFound)
    }
}

/// Locks the upload, and fails unless it can take another note.
async fn lock_for_pin(connection: &mut AnyConnection, upload_id: &str) -> Result<()> {
    lock_upload(connection, upload_id).await?;
    live_upload(connection, upload_id).await?;
    let count = sqlx::query_scalar("SELECT COUNT(*) FROM pins WHERE upload_id = $1 AND removed_at IS NULL");
    let count: i64 = count.bind(upload_id).fetch_one(connection).await?;
    if count >= MAX_PINS {
        return Err(StoreError::Invalid(format!("A snapshot can have at most {MAX_PINS} pinned notes.")));
    }
    Ok(())
}
