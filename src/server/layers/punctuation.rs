//! A link that was pasted from a chat or from Markdown brings along the punctuation after it, as in `…?cursor=5).`

use axum::extract::Request;
use axum::http::Method;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::server::Site;
use crate::server::headers::wants_page;
use crate::server::site::is_own_route;

/// What ends a sentence, or closes a bracket, a quotation or Markdown's emphasis.
pub const MARKS: &str = ".,;:!?)]}>\"'`*_~|\\…’”»。，、；：！？）」』】 \u{a0}";
/// The keys whose values are free text, and so may end in a mark of their own.
const TEXT_KEYS: [&str; 7] = ["q", "tag", "config", "line", "module", "annotation", "metadata"];
/// The marks that vramscope's own links leave unescaped.
const UNESCAPED: [char; 3] = ['.', '*', '_'];

/// It redirects, because a page's scripts read the view from the address.
pub async fn drop_stray(site: Site, request: Request, next: Next) -> Response {
    let target = request.uri().path_and_query().map_or("/", |target| target.as_str());
    let route = without_stray(target);
    if route != target
        && is_own_route(route)
        && request.method() == Method::GET
        && wants_page(request.headers())
    {
        return site.redirect(route).into_response();
    }
    next.run(request).await
}

fn without_stray(target: &str) -> &str {
    let last_pair = target.split_once('?').and_then(|(_, query)| query.rsplit('&').next()?.split_once('='));
    match last_pair {
        Some((key, text)) if TEXT_KEYS.contains(&key) => {
            &target[..target.len() - text.len() + own_length(text)]
        }
        // A job's name may end in a mark, and only its page can tell whether it does.
        None if target.starts_with("/jobs/") => target,
        _ => std::iter::successors(Some(target), |rest| without_last_mark(rest)).last().unwrap_or(target),
    }
}

/// A browser escapes some marks on the way.
fn without_last_mark(target: &str) -> Option<&str> {
    MARKS.split_inclusive(|_| true).find_map(|mark| {
        let escaped = utf8_percent_encode(mark, NON_ALPHANUMERIC).to_string();
        target.strip_suffix(mark).or_else(|| target.strip_suffix(&escaped))
    })
}

/// Of the marks at the end of free text, the stray ones begin with the first that a link of ours would have
/// escaped. `model.` and `size()` stay whole, and `mlp).` becomes `mlp`.
fn own_length(text: &str) -> usize {
    let marks_start = text.trim_end_matches(|mark| MARKS.contains(mark)).len();
    let is_stray = |&(index, mark): &(usize, char)| {
        let is_open = |opening| text[..index].matches(opening).count() > text[..index].matches(mark).count();
        match mark {
            ')' => !is_open('('),
            ']' => !is_open('['),
            '}' => !is_open('{'),
            _ => !UNESCAPED.contains(&mark),
        }
    };
    text.char_indices()
        .skip_while(|&(index, _)| index < marks_start)
        .find(is_stray)
        .map_or(text.len(), |(index, _)| index)
}

#[cfg(test)]
mod tests {
    use super::without_stray;

    #[test]
    fn marks_go_from_the_end_of_a_path_or_a_value() {
        for route in ["/", "/s/abc/peak", "/s/abc?q=a.&cursor=-1", "/estimate?parameters=1.5B"] {
            for stray in ["", ").", ",", "?", "**", "%3E", "%22;", "%60", "%E3%80%82", "%E2%80%9D.%20"] {
                assert_eq!(without_stray(&format!("{route}{stray}")), route);
            }
        }
    }

    #[test]
    fn free_text_keeps_its_own_marks() {
        for text in ["", "model.", "__init__", "size()", "%3Cmodule%3E", "a%29"] {
            for stray in ["", ").", ",", "]"] {
                assert_eq!(without_stray(&format!("/?q={text}{stray}")), format!("/?q={text}"));
            }
        }
    }
}
