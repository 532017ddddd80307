//! Reading headers.

use axum::http::HeaderMap;
use axum::http::header::{self, AsHeaderName};

pub fn host(headers: &HeaderMap) -> Option<&str> {
    header_text(headers, header::HOST)
}

pub fn header_text(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

pub fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let lines = headers.get_all(header::COOKIE).into_iter();
    // Other programs on the same host may set cookies that are not text.
    let pairs = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
    pairs
        .filter_map(|pair| str::from_utf8(pair).ok())
        .find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))
}

pub fn wants_page(headers: &HeaderMap) -> bool {
    header_text(headers, header::ACCEPT).is_some_and(|accept| accept.contains("text/html"))
}

pub fn is_page(headers: &HeaderMap) -> bool {
    header_text(headers, header::CONTENT_TYPE).is_some_and(|kind| kind.starts_with("text/html"))
}
