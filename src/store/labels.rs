//! What people write about an upload, and its limits.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Result, StoreError, Upload};
use crate::model::Snapshot;

const MAX_NAME_CHARS: usize = 300;
const MAX_TITLE_CHARS: usize = 200;
const MAX_NOTE_CHARS: usize = 4000;
const MAX_TAG_CHARS: usize = 40;
const MAX_JOB_CHARS: usize = 200;
const MAX_COMMIT_CHARS: usize = 100;
const MAX_TAGS: usize = 20;

/// What is left out stays as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Labels {
    pub title: Option<String>,
    pub tags: Option<Vec<String>>,
    pub note: Option<String>,
    pub unlisted: Option<bool>,
    pub job: Option<String>,
    pub commit: Option<String>,
}

/// New labels, as in [`Labels`], and what their author saw.
#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    pub title: Option<String>,
    pub tags: Option<Vec<String>>,
    pub note: Option<String>,
    pub unlisted: Option<bool>,
    pub job: Option<String>,
    pub commit: Option<String>,
    /// If a label that is set here no longer has the value in `was`, nothing is saved, and the answer is 409.
    #[serde(default)]
    pub was: Labels,
}

impl Edit {
    pub(super) fn checked(self) -> Result<(Labels, Labels)> {
        let Self { title, tags, note, unlisted, job, commit, was } = self;
        Ok((Labels { title, tags, note, unlisted, job, commit }.checked()?, was))
    }
}

impl Upload {
    pub fn labels(&self) -> Labels {
        let Self { title, tags, note, unlisted, job, commit, .. } = self.clone();
        Labels {
            title: Some(title),
            tags: Some(tags),
            note: Some(note),
            unlisted: Some(unlisted),
            job: Some(job),
            commit: Some(commit),
        }
    }
}

impl Labels {
    /// Trims the texts, and refuses those that are too long.
    pub fn checked(self) -> Result<Self> {
        Ok(Self {
            title: self.title.map(|title| limited("title", one_line(&title), MAX_TITLE_CHARS)).transpose()?,
            tags: self.tags.map(|tags| checked_tags(&tags)).transpose()?,
            note: self.note.map(|note| checked_note(&note, MAX_NOTE_CHARS)).transpose()?,
            unlisted: self.unlisted,
            job: self.job.as_deref().map(checked_job).transpose()?,
            commit: self.commit.as_deref().map(checked_commit).transpose()?,
        })
    }

    /// Fails if these labels would replace something that their author has not seen, or are not the upload's own.
    pub(super) fn check_against(&self, was: &Self, upload: &Upload) -> Result<()> {
        fn clashes<T: PartialEq>(new: &Option<T>, was: &Option<T>, now: &T) -> bool {
            matches!((new, was), (Some(new), Some(was)) if was != now && new != now)
        }
        let changes_listing = self.unlisted.is_some_and(|unlisted| unlisted != upload.unlisted);
        if upload.run_id.is_some() && (self.job.is_some() || self.commit.is_some() || changes_listing) {
            return Err(StoreError::Invalid(
                "A rank has the job and commit of its run, and is listed with it. Set them there.".to_owned(),
            ));
        }
        let labels = [
            ("title", clashes(&self.title, &was.title, &upload.title)),
            ("tags", clashes(&self.tags, &was.tags, &upload.tags)),
            ("note", clashes(&self.note, &was.note, &upload.note)),
            ("job", clashes(&self.job, &was.job, &upload.job)),
            ("commit", clashes(&self.commit, &was.commit, &upload.commit)),
        ];
        labels
            .into_iter()
            .find(|(_, clashes)| *clashes)
            .map_or(Ok(()), |(name, _)| Err(StoreError::Conflict(name)))
    }

    /// Each rank of a run brings its labels. Those that it leaves blank must not erase what people wrote since,
    /// and a blank commit must not erase the one that a file notes.
    pub(super) fn without_blanks(self) -> Self {
        Self {
            title: self.title.filter(|title| !title.is_empty()),
            tags: self.tags.filter(|tags| !tags.is_empty()),
            note: self.note.filter(|note| !note.is_empty()),
            unlisted: self.unlisted.filter(|&unlisted| unlisted),
            job: self.job.filter(|job| !job.is_empty()),
            commit: self.commit.filter(|commit| !commit.is_empty()),
        }
    }

    pub(super) fn apply(&self, upload: &mut Upload) {
        upload.title = self.title.as_ref().unwrap_or(&upload.title).clone();
        upload.tags = self.tags.as_ref().unwrap_or(&upload.tags).clone();
        upload.note = self.note.as_ref().unwrap_or(&upload.note).clone();
        upload.unlisted = self.unlisted.unwrap_or(upload.unlisted);
        upload.job = self.job.as_ref().unwrap_or(&upload.job).clone();
        upload.commit = self.commit.as_ref().unwrap_or(&upload.commit).clone();
    }
}

/// A long name is cut rather than refused. Its end stays, since a rank stands there.
pub(super) fn file_name(name: &str) -> String {
    let name = one_line(name);
    let excess = name.chars().count().saturating_sub(MAX_NAME_CHARS);
    if name.is_empty() { "snapshot".to_owned() } else { name.chars().skip(excess).collect() }
}

/// The name stands in the path of its page, where browsers and proxies would resolve a part such as `..`.
pub fn checked_job(job: &str) -> Result<String> {
    let job = limited("job's name", one_line(job), MAX_JOB_CHARS)?;
    if job.split('/').any(|part| matches!(part, "." | "..")) {
        let problem =
            "A job's name cannot be . or .., or have those beside a slash. Give one such as llama/nightly.";
        return Err(StoreError::Invalid(problem.to_owned()));
    }
    Ok(job)
}

fn checked_commit(commit: &str) -> Result<String> {
    limited("commit", one_line(commit), MAX_COMMIT_CHARS)
}

/// What cannot be a commit is left out, and is no reason to refuse the file.
pub(super) fn noted_commit(snapshot: &Snapshot) -> String {
    snapshot.commit.as_deref().and_then(|commit| checked_commit(commit).ok()).unwrap_or_default()
}

pub(super) fn checked_note(note: &str, max_chars: usize) -> Result<String> {
    let note = note.trim().replace(|letter: char| letter.is_control() && !matches!(letter, '\n' | '\t'), "");
    limited("note", note, max_chars)
}

fn checked_tags(tags: &[String]) -> Result<Vec<String>> {
    let mut checked: Vec<String> = Vec::new();
    for tag in tags.iter().map(|tag| one_line(tag)).filter(|tag| !tag.is_empty()) {
        if !checked.iter().any(|known| known.to_lowercase() == tag.to_lowercase()) {
            checked.push(limited("tag", tag, MAX_TAG_CHARS)?);
        }
        if checked.len() > MAX_TAGS {
            return Err(StoreError::Invalid(format!("An upload can have at most {MAX_TAGS} tags.")));
        }
    }
    Ok(checked)
}

pub(super) fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ").trim().to_owned()
}

fn limited(what: &str, text: String, max_chars: usize) -> Result<String> {
    if text.chars().count() > max_chars {
        return Err(StoreError::Invalid(format!("A {what} can have at most {max_chars} characters.")));
    }
    Ok(text)
}
