//! Unguessable ids and tokens.

use std::fmt::{self, Write};

use subtle::ConstantTimeEq;

/// Lower-case letters and digits, so that a double click selects an id and no chat program cuts it.
const ALPHABET: &[u8; 32] = b"abcdefghijkmnpqrstuvwxyz23456789";
const ID_LENGTH: usize = 20;
const TOKEN_LENGTH: usize = 32;

/// 100 random bits.
pub fn random_id() -> String {
    random_text(ID_LENGTH)
}

fn random_text(length: usize) -> String {
    let mut bytes = vec![0; length];
    getrandom::fill(&mut bytes).expect("the system has a source of random numbers");
    bytes.iter().map(|&byte| char::from(ALPHABET[usize::from(byte) % ALPHABET.len()])).collect()
}

/// Text that proves something. It is stored only as a hash, and debug output hides it.
#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    pub fn random() -> Self {
        Self(random_text(TOKEN_LENGTH))
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }

    pub fn hash(&self) -> String {
        blake3::hash(self.0.as_bytes()).to_string()
    }

    /// A secret for another purpose, which does not give this one away.
    pub fn derive(&self, purpose: &str) -> Self {
        Self(blake3::Hash::from(blake3::derive_key(purpose, self.0.as_bytes())).to_string())
    }

    pub fn matches(&self, other: &Self) -> bool {
        self.has_hash(&other.hash())
    }

    pub fn has_hash(&self, hash: &str) -> bool {
        self.hash().as_bytes().ct_eq(hash.as_bytes()).into()
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_char('*')
    }
}
