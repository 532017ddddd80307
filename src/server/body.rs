//! Request bodies that stall, and those that are answered before their end.

use std::error::Error;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use axum::extract::{Request, State};
use futures_util::{Stream, StreamExt};
use tokio::time::timeout;
use tower_http::timeout::{TimeoutBody, TimeoutError};

use super::App;
use crate::store::StoreError;

const LINGER: Duration = Duration::from_secs(10);

pub async fn watch(State(app): State<App>, request: Request) -> Request {
    if request.body().is_end_stream() {
        return request;
    }
    request.map(|body| {
        let chunks = Body::new(TimeoutBody::new(app.settings.stall_timeout, body)).into_data_stream();
        Body::from_stream(Lingering(Some(chunks)))
    })
}

/// Why a watched body failed.
pub fn failure(error: impl Error + 'static) -> StoreError {
    let mut causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
    if causes.any(|cause| cause.is::<TimeoutError>()) { StoreError::Stalled } else { StoreError::Interrupted }
}

/// Reads on for a while after a refusal. Many clients look for an answer only once they have sent
/// everything, and would otherwise report a broken connection instead of our message.
struct Lingering(Option<BodyDataStream>);

impl Stream for Lingering {
    type Item = Result<Bytes, axum::Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Self::Item>> {
        let polled = self.0.as_mut().map_or(Poll::Ready(None), |chunks| chunks.poll_next_unpin(context));
        if matches!(polled, Poll::Ready(None | Some(Err(_)))) {
            self.0 = None;
        }
        polled
    }
}

impl Drop for Lingering {
    fn drop(&mut self) {
        if let Some(mut chunks) = self.0.take() {
            tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = chunks.next().await {} }));
        }
    }
}
