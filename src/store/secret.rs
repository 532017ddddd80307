//! Unguessable ids and tokens.

use std::fmt;
use std::io::{self, Write};
use std::path::Path;

use subtle::ConstantTimeEq;

/// Lower-case letters and digits, so that a double click selects an id and no chat program cuts it.
const ALPHABET: &[u8; 32] = b"abcdefghijkmnpqrstuvwxyz23456789";
pub const ID_LENGTH: usize = 20;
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

    /// The secret in a private file, which is made with a random one if there is none.
    pub fn kept_in(path: &Path) -> io::Result<Self> {
        if !path.try_exists()? {
            let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
            writeln!(file, "{}", Self::random().reveal())?;
            file.as_file().sync_all()?;
            // Another process may have been quicker.
            if let Err(failure) = file.persist_noclobber(path)
                && failure.error.kind() != io::ErrorKind::AlreadyExists
            {
                return Err(failure.error);
            }
        }
        match std::fs::read_to_string(path)?.trim() {
            "" => Err(io::Error::other("the file is empty; remove it to get a new secret")),
            text => Ok(text.into()),
        }
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }

    pub fn hash(&self) -> String {
        blake3::hash(self.0.as_bytes()).to_string()
    }

    /// A secret for this one message, which only the holder of this secret can make, and which does not give it away.
    pub fn sign(&self, message: &str) -> Self {
        let key = blake3::derive_key("vramscope signature", self.0.as_bytes());
        Self(blake3::keyed_hash(&key, message.as_bytes()).to_string())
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
        f.write_str("*")
    }
}
