//! A file for each change. It rewrites the schedule, and returns what it assumed or why it could not.

pub mod attention;
pub mod autocast;
pub mod batch;
pub mod checkpoint;
mod flow;
pub mod freeze;
mod graph;
pub mod half;
pub mod inference;
pub mod length;
pub mod linear;
pub mod loss;
pub mod optimizers;
pub mod sharding;
pub mod waste;

use serde::Serialize;
use std::borrow::Cow;
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
#[schema(as = ChangeStatus)]
pub enum Status {
    Applied,
    /// The program has it, so it changes nothing.
    Already,
    /// The trace lacks what it takes to predict it, so it is left out.
    Unsupported,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Effect {
    pub status: Status,
    /// What is assumed or, if it was not applied, why not.
    pub note: Cow<'static, str>,
}

impl Effect {
    pub const NO_BACKWARD: Self = Self::impossible("The trace shows no backward that leaves gradients.");

    /// As [`Self::unsupported`], for a constant.
    const fn impossible(note: &'static str) -> Self {
        Self { status: Status::Unsupported, note: Cow::Borrowed(note) }
    }

    pub fn applied(note: impl Into<Cow<'static, str>>) -> Self {
        Self { status: Status::Applied, note: note.into() }
    }

    pub fn already(note: impl Into<Cow<'static, str>>) -> Self {
        Self { status: Status::Already, note: note.into() }
    }

    pub fn unsupported(note: impl Into<Cow<'static, str>>) -> Self {
        Self { status: Status::Unsupported, note: note.into() }
    }
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ChangeReport {
    /// The scenario's key that asked for it.
    pub key: &'static str,
    pub title: String,
    #[serde(flatten)]
    pub effect: Effect,
}
