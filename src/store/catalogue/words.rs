//! The search index: the words of each upload's name, title, tags, note and uploader.
//!
//! A search matches words by their beginning. `resnet18_b32` has the words `resnet`, `18`, `b` and `32`.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use sqlx::AnyConnection;

use crate::store::{Result, Upload};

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

pub async fn index(connection: &mut AnyConnection, upload: &Upload) -> Result<()> {
    sqlx::query("DELETE FROM words WHERE upload_id = $1").bind(&upload.id).execute(&mut *connection).await?;
    let texts =
        [&upload.name, &upload.title, &upload.note].into_iter().chain(&upload.tags).chain(&upload.uploader);
    let mut words: BTreeSet<String> = texts.flat_map(|text| split(text)).collect();
    words.extend(upload.tags.iter().map(|tag| tag_word(tag)));
    for word in words {
        let insert = sqlx::query("INSERT INTO words (word, upload_id) VALUES ($1, $2)");
        insert.bind(word.into_bytes()).bind(&upload.id).execute(&mut *connection).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn words_end_at_punctuation_digits_and_unspaced_characters() {
        let words: Vec<_> = super::split("ResNet18_b32.pkl Größe 显存").into_iter().collect();
        assert_eq!(words, ["18", "32", "b", "größe", "pkl", "resnet", "存", "显"]);
    }
}
