//! Changing what is written about an upload, and deleting it.
//!
//! The library is the team's, so anyone with access may label and pin. Hiding and deleting are the
//! uploader's or an admin's.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use crate::model::DeviceId;
use crate::server::{App, AppError, Opened, Result, Routes, Site};
use crate::store::{Edit, Labels, NewPin, Pin, StoreError, Upload};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(relabel, delete))
        .routes(routes!(labels))
        .routes(routes!(pins, add_pin))
        .routes(routes!(remove_pin))
        .routes(routes!(restore_pin))
        .routes(routes!(erase_pin))
}

/// Sets the title, tags, note, job, commit or listing of a snapshot or a run.
#[utoipa::path(
    patch,
    path = "/api/v1/snapshots/{id}",
    params(("id" = String, Path), ("Vramscope-Delete-Token" = Option<String>, Header, description = "Needed to change `unlisted`")),
    request_body = Edit,
    responses((status = OK, body = Upload)),
)]
async fn relabel(
    State(app): State<App>,
    site: Site,
    upload: Upload,
    Json(mut edit): Json<Edit>,
) -> Result<Json<Upload>> {
    edit.unlisted.take_if(|unlisted| *unlisted == upload.unlisted);
    if edit.unlisted.is_some() {
        site.check_owner(&upload)?;
    }
    Ok(Json(app.store.catalogue().relabel(&upload.id, edit).await?))
}

/// The title, tags, note, job, commit and listing alone.
#[utoipa::path(get, path = "/api/v1/snapshots/{id}/labels", params(("id" = String, Path)), responses((status = OK, body = Labels)))]
async fn labels(upload: Upload) -> Json<Labels> {
    Json(upload.labels())
}

/// Deletes a snapshot, or a run with all of its snapshots. Of one that has expired, it deletes the point in its job's
/// history.
#[utoipa::path(
    delete,
    path = "/api/v1/snapshots/{id}",
    params(("id" = String, Path), ("Vramscope-Delete-Token" = Option<String>, Header)),
    responses(
        (status = NO_CONTENT, description = "Deleted"),
        (status = ACCEPTED, description = "The link is dead, but its file could not be removed from the storage yet"),
    ),
)]
async fn delete(State(app): State<App>, site: Site, Path(id): Path<String>) -> Result<StatusCode> {
    let owner = Some(&site.viewer.owner).filter(|_| !site.viewer.is_admin);
    let upload = match app.store.upload(&id).await {
        Err(StoreError::Expired) if app.store.catalogue().delete_expired_point(&id, owner).await? => {
            return Ok(StatusCode::NO_CONTENT);
        }
        upload => upload?,
    };
    site.check_owner(&upload)?;
    tracing::info!(id = upload.id, user = site.viewer.owner.user, admin = site.viewer.is_admin, "deleting");
    // In a task of its own, so that the file goes too if the client hangs up.
    let deletion = tokio::spawn(async move { app.store.delete(&upload).await });
    let is_gone = deletion.await.map_err(AppError::internal)??;
    Ok(if is_gone { StatusCode::NO_CONTENT } else { StatusCode::ACCEPTED })
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct PinQuery {
    /// Lists those that were removed in the last 30 days instead.
    #[serde(default)]
    removed: bool,
}

/// The notes pinned to instants of a snapshot's chart.
#[utoipa::path(get, path = "/api/v1/snapshots/{id}/pins", params(("id" = String, Path), PinQuery), responses((status = OK, body = Vec<Pin>)))]
async fn pins(
    State(app): State<App>,
    upload: Upload,
    Query(query): Query<PinQuery>,
) -> Result<Json<Vec<Pin>>> {
    Ok(Json(app.store.catalogue().pins(&app.store.snapshot(upload).await?.id, query.removed).await?))
}

/// Pins a note to the instant after an event.
#[utoipa::path(
    post,
    path = "/api/v1/snapshots/{id}/pins",
    params(("id" = String, Path)),
    request_body = NewPin,
    responses((status = CREATED, body = Pin)),
)]
async fn add_pin(
    State(app): State<App>,
    site: Site,
    opened: Opened,
    Json(pin): Json<NewPin>,
) -> Result<(StatusCode, Json<Pin>)> {
    let events = opened.analysis.device(DeviceId(pin.device)).map(|view| view.device.events.len());
    if events.is_none_or(|events| pin.event.is_some_and(|event| event as usize >= events)) {
        return Err(AppError::bad_request("The snapshot has no such device or event."));
    }
    let author = site.viewer.owner.user.as_deref();
    Ok((StatusCode::CREATED, Json(app.store.catalogue().add_pin(&opened.upload.id, &pin, author).await?)))
}

/// Removes a pinned note. It can be restored for 30 days.
#[utoipa::path(
    delete,
    path = "/api/v1/snapshots/{id}/pins/{pin}",
    params(("id" = String, Path), ("pin" = String, Path)),
    responses((status = NO_CONTENT, description = "Removed")),
)]
async fn remove_pin(
    State(app): State<App>,
    upload: Upload,
    Path((_id, pin)): Path<(String, String)>,
) -> Result<StatusCode> {
    app.store.catalogue().remove_pin(&app.store.snapshot(upload).await?.id, &pin).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Brings a removed note back.
#[utoipa::path(
    post,
    path = "/api/v1/snapshots/{id}/pins/{pin}/restore",
    params(("id" = String, Path), ("pin" = String, Path)),
    responses((status = OK, body = Pin)),
)]
async fn restore_pin(
    State(app): State<App>,
    upload: Upload,
    Path((_id, pin)): Path<(String, String)>,
) -> Result<Json<Pin>> {
    Ok(Json(app.store.catalogue().restore_pin(&app.store.snapshot(upload).await?.id, &pin).await?))
}

/// Takes a removed note away for good. This is for the uploader or an admin.
#[utoipa::path(
    post,
    path = "/api/v1/snapshots/{id}/pins/{pin}/erase",
    params(("id" = String, Path), ("pin" = String, Path), ("Vramscope-Delete-Token" = Option<String>, Header)),
    responses((status = NO_CONTENT, description = "Erased")),
)]
async fn erase_pin(
    State(app): State<App>,
    site: Site,
    upload: Upload,
    Path((_id, pin)): Path<(String, String)>,
) -> Result<StatusCode> {
    site.check_owner(&upload)?;
    app.store.catalogue().erase_pin(&app.store.snapshot(upload).await?.id, &pin).await?;
    Ok(StatusCode::NO_CONTENT)
}
