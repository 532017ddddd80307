//! What the commands that serve and the one that uploads share.

use std::convert::Infallible;

use super::failure::Failure;
use crate::store::{Secret, checked_job};

/// Also readies TLS, for S3 and for uploads.
pub fn block_on<T>(command: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    #[expect(deprecated, reason = "ring has no post-quantum ciphers, but it builds with a C compiler alone")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(command);
    // An analysis that nobody waits for any more must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

/// A token that was read from a file often ends in a line break.
pub fn token(text: &str) -> Result<Secret, &'static str> {
    Some(text.trim()).filter(|token| !token.is_empty()).map(Secret::from).ok_or("a token cannot be empty")
}

/// CI sets a secret that a job may not see to nothing. That must stop a server, and no other command.
pub fn maybe_empty_token(text: &str) -> Result<Secret, Infallible> {
    Ok(text.trim().into())
}

/// An empty name is most likely a variable that was not set.
pub fn job(text: &str) -> Result<String, String> {
    let job = checked_job(text).map_err(|error| error.to_string())?;
    Some(job).filter(|job| !job.is_empty()).ok_or_else(|| "a job's name cannot be empty".to_owned())
}
