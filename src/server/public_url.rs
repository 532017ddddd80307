//! The address in links, for a server behind a proxy.

use std::fmt::{self, Display};
use std::str::FromStr;

use url::Url;

#[derive(Clone, Debug)]
pub struct PublicUrl {
    pub origin: String,
    /// Empty, or with a slash at its start and none at its end.
    pub prefix: String,
}

impl FromStr for PublicUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or(
            "expected an address that starts with http:// or https://, such as https://lab.example/vramscope",
        )?;
        Ok(Self {
            origin: url.origin().ascii_serialization(),
            prefix: url.path().trim_end_matches('/').to_owned(),
        })
    }
}

impl Display for PublicUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.origin, self.prefix)
    }
}
