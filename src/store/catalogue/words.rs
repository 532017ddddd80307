//! The search index: the words of each upload's name, title, tags, note, job, uploader and pinned notes. The
//! library lists a run and not its files, so their words count as the run's.
//!
//! A search matches words by their beginning. `resnet18_b32` has the words `resnet`, `18`, `b` and `32`.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use sqlx::AnyConnection;

use crate::store::Result;

/// Longer words are cut, in the index and in a search alike.
const MAX_WORD_CHARS: usize = 48;

/// Scripts that leave no space between words are indexed character by character.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let unspaced = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}";
    Regex::new(&format!(r"[{unspaced}]|\d+|[\p{{L}}\p{{M}}--[{unspaced}]]+")).expect("the pattern is valid")
});

/// The words from `first` up to, but without, `end`.
pub struct Term {
    pub first: Vec<u8>,
    pub end: Vec<u8>,
}

impl Term {
    pub fn beginning(word: &str) -> Self {
        // No UTF-8 text holds the byte 0xff.
        Self { first: word.into(), end: [word.as_bytes(), &[u8::MAX]].concat() }
    }

    pub fn tag(tag: &str) -> Self {
        let word = tag_word(tag);
        Self { end: [word.as_bytes(), &[0]].concat(), first: word.into() }
    }
}

fn tag_word(tag: &str) -> String {
    format!("#{}", tag.to_lowercase())
}

pub fn split(text: &str) -> BTreeSet<String> {
    let cut = |word: regex::Match| word.as_str().chars().take(MAX_WORD_CHARS).collect();
    WORD.find_iter(&text.to_lowercase()).map(cut).collect()
}

/// Brings the words of an upload, or of the run that it belongs to, up to date. It must be locked.
///
/// Only the changes are written, because a run is indexed again for each rank that arrives.
pub async fn index(connection: &mut AnyConnection, upload_id: &str) -> Result<()> {
    let listed = sqlx::query_scalar("SELECT COALESCE(run_id, id) FROM uploads WHERE id = $1");
    let id: String = listed.bind(upload_id).fetch_one(&mut *connection).await?;
    let stored = sqlx::query_scalar("SELECT word FROM words WHERE upload_id = $1").bind(&id);
    let stored: BTreeSet<Vec<u8>> = BTreeSet::from_iter(stored.fetch_all(&mut *connection).await?);
    let current = words_of(connection, &id).await?;
    let changes = [
        ("DELETE FROM words WHERE word = $1 AND upload_id = $2", stored.difference(&current)),
        ("INSERT INTO words (word, upload_id) VALUES ($1, $2)", current.difference(&stored)),
    ];
    for (statement, words) in changes {
        for word in words {
            sqlx::query(statement).bind(word).bind(&id).execute(&mut *connection).await?;
        }
    }
    Ok(())
}

async fn words_of(connection: &mut AnyConnection, id: &str) -> Result<BTreeSet<Vec<u8>>> {
    let texts = sqlx::query_as(
        "SELECT name || ' ' || title || ' ' || note || ' ' || job || ' ' || commit_id || ' ' || COALESCE(uploader, ''), tags FROM uploads
        WHERE (id = $1 OR run_id = $1) AND state IN ('live', 'failed')
        UNION ALL SELECT text, '[]' FROM pins
        WHERE removed_at IS NULL AND upload_id IN (SELECT id FROM uploads WHERE id = $1 OR run_id = $1)",
    );
    let texts: Vec<(String, String)> = texts.bind(id).fetch_all(connection).await?;
    let mut words = BTreeSet::new();
    for (text, tags) in texts {
        words.extend(split(&text));
        for tag in serde_json::from_str::<Vec<String>>(&tags).unwrap_or_default() {
            words.extend(split(&tag).into_iter().chain([tag_word(&tag)]));
        }
    }
    Ok(words.into_iter().map(String::into_bytes).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn words_end_at_punctuation_digits_and_unspaced_characters() {
        let words: Vec<_> = super::split("ResNet18_b32.pkl Größe 显存").into_iter().collect();
        assert_eq!(words, ["18", "32", "b", "größe", "pkl", "resnet", "存", "显"]);
    }
}
