//! Notes pinned to an instant of a snapshot's chart.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Catalogue;
use super::rows::{live_upload, lock_upload, now, timestamp};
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
pub struct Pin {
    pub id: String,
    pub device: i32,
    pub event: Option<u32>,
    pub text: String,
    pub author: Option<String>,
    #[schema(value_type = String, format = DateTime)]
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
    /// By device, then in the order of the trace.
    pub async fn pins(&self, upload_id: &str) -> Result<Vec<Pin>> {
        let query = "SELECT id, device, event, text, author, created_at FROM pins WHERE upload_id = $1
            ORDER BY device, event NULLS FIRST, created_at";
        let rows: Vec<PinRow> = sqlx::query_as(query).bind(upload_id).fetch_all(&self.pool).await?;
        Ok(rows.into_iter().map(Pin::from).collect())
    }

    pub async fn add_pin(&self, upload_id: &str, pin: &NewPin, author: Option<&str>) -> Result<Pin> {
        let text = checked_note(&pin.text, MAX_PIN_CHARS)?;
        if text.is_empty() {
            return Err(StoreError::Invalid("A pinned note needs some text.".to_owned()));
        }
        let mut transaction = self.pool.begin().await?;
        lock_upload(&mut transaction, upload_id).await?;
        live_upload(&mut transaction, upload_id).await?;
        let insert = sqlx::query_as(
            "INSERT INTO pins (id, upload_id, device, event, text, author, created_at)
            SELECT $1, $2, $3, $4, $5, $6, $7 WHERE (SELECT COUNT(*) FROM pins WHERE upload_id = $2) < $8
            RETURNING id, device, event, text, author, created_at",
        )
        .bind(random_id())
        .bind(upload_id)
        .bind(i64::from(pin.device))
        .bind(pin.event.map(i64::from))
        .bind(text)
        .bind(author.map(str::to_owned))
        .bind(now())
        .bind(MAX_PINS);
        let row: Option<PinRow> = insert.fetch_optional(&mut *transaction).await?;
        transaction.commit().await?;
        let too_many =
            || StoreError::Invalid(format!("A snapshot can have at most {MAX_PINS} pinned notes."));
        row.map(Pin::from).ok_or_else(too_many)
    }

    pub async fn remove_pin(&self, upload_id: &str, pin_id: &str) -> Result<()> {
        if !self.pins(upload_id).await?.iter().any(|pin| pin.id == pin_id) {
            return Err(StoreError::NotFound);
        }
        sqlx::query("DELETE FROM pins WHERE id = $1").bind(pin_id).execute(&self.pool).await?;
        Ok(())
    }
}
