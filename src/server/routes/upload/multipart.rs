//! A form's files and fields, read as they arrive.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::{Body, Bytes};
use axum::extract::multipart::MultipartError;
use axum::extract::{FromRequest, Multipart, Request};
use futures_util::{Stream, StreamExt, TryStreamExt};

use super::query::UploadQuery;
use crate::server::{AppError, Result, body};
use crate::store::{Intake, StoreError};

const MAX_FIELD_BYTES: usize = 64 * 1024;
/// The parser holds all that it reads while it looks for a part, so a body without any must be stopped.
const MAX_BYTES_WITHOUT_CONTENT: usize = 64 << 20;

/// Fields named like the query's labels replace them.
pub async fn read(request: Request, intake: &mut Intake, query: &mut UploadQuery) -> Result<()> {
    let unclaimed = Arc::new(AtomicUsize::new(0));
    let request = request.map(|body| counted(body, unclaimed.clone()));
    let mut parts = Multipart::from_request(request, &()).await.map_err(AppError::bad_request)?;
    while let Some(part) = parts.next_field().await.map_err(malformed)? {
        let field = part.name().unwrap_or_default().to_owned();
        let file_name = part.file_name().map(str::to_owned);
        let mut chunks = part.map_err(body::failure).inspect(|_| unclaimed.store(0, Ordering::Relaxed));
        match (file_name.as_deref(), field.as_str()) {
            // A form without a chosen file sends a part with an empty name.
            (Some(""), _) => {}
            (Some(name), _) | (None, name @ "file") => intake.add(name, &mut chunks).await?,
            (None, "title") => query.title = Some(text(&mut chunks).await?),
            (None, "tags") => query.tags = Some(text(&mut chunks).await?),
            (None, "note") => query.note = Some(text(&mut chunks).await?),
            (None, "job") => query.job = Some(text(&mut chunks).await?),
            (None, "commit") => query.commit = Some(text(&mut chunks).await?),
            (None, "unlisted") => query.unlisted = Some(text(&mut chunks).await? != "false"),
            (None, _) => {}
        }
        while chunks.try_next().await?.is_some() {}
    }
    Ok(())
}

fn counted(body: Body, unclaimed: Arc<AtomicUsize>) -> Body {
    Body::from_stream(body.into_data_stream().map(move |chunk| {
        let chunk = chunk?;
        match unclaimed.fetch_add(chunk.len(), Ordering::Relaxed) {
            0..MAX_BYTES_WITHOUT_CONTENT => Ok(chunk),
            _ => Err(axum::Error::new("no part begins")),
        }
    }))
}

fn malformed(error: MultipartError) -> AppError {
    match body::failure(error) {
        StoreError::Stalled => StoreError::Stalled.into(),
        _ => AppError::bad_request(
            "The form is cut off or malformed. Send it again, or send the file as the raw body.",
        ),
    }
}

async fn text(
    mut chunks: impl Stream<Item = std::result::Result<Bytes, StoreError>> + Unpin,
) -> Result<String> {
    let mut bytes = Vec::new();
    while let Some(chunk) = chunks.try_next().await? {
        bytes.extend(chunk);
        if bytes.len() > MAX_FIELD_BYTES {
            return Err(AppError::bad_request("A field of the form is too long."));
        }
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
