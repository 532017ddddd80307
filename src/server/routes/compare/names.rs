//! What the page calls each snapshot, so that no two read the same.

use indexmap::IndexSet;
use jiff::Timestamp;

use crate::history::short_commit;
use crate::store::Upload;
use crate::text::shortened;

/// Enough of an id to tell it from seven others, and to know it in a link.
const ID_CHARS: usize = 6;

pub struct Name {
    pub text: String,
    /// The run that it is a rank of, unless all are of the same.
    pub run: Option<String>,
    /// Only where another has the same text and run.
    pub detail: Option<Detail>,
}

#[derive(PartialEq, Eq, Hash)]
pub enum Detail {
    Text(String),
    /// To the second.
    Uploaded(Timestamp),
}

/// What can tell namesakes apart, the most telling first.
const DETAILS: [fn(&Upload) -> Detail; 5] = [
    |upload| Detail::Text(short_commit(&upload.commit)),
    |upload| Detail::Text(upload.tags.join(", ")),
    |upload| Detail::Text(upload.uploader.clone().unwrap_or_default()),
    |upload| Detail::Uploaded(Timestamp::from_second(upload.created_at.as_second()).unwrap_or_default()),
    |upload| Detail::Text(format!("id {:.ID_CHARS$}", upload.id)),
];

/// `runs` has the label of each upload's run.
pub fn names(uploads: &[Upload], runs: &[Option<String>]) -> Vec<Name> {
    let texts = shortened(&Vec::from_iter(uploads.iter().map(Upload::label)));
    let are_of_one_run = uploads.iter().all(|upload| upload.run_id == uploads[0].run_id);
    let name = |index: usize| {
        let is_namesake = |&other: &usize| (&texts[other], &runs[other]) == (&texts[index], &runs[index]);
        let namesakes: Vec<_> = (0..uploads.len()).filter(is_namesake).map(|other| &uploads[other]).collect();
        let tells_apart = |detail: &fn(&Upload) -> Detail| {
            namesakes.len() > 1
                && IndexSet::<_>::from_iter(namesakes.iter().copied().map(detail)).len() == namesakes.len()
        };
        Name {
            text: texts[index].clone(),
            run: runs[index].clone().filter(|_| !are_of_one_run),
            detail: DETAILS.into_iter().find(tells_apart).map(|detail| detail(&uploads[index])),
        }
    };
    (0..uploads.len()).map(name).collect()
}
