//! Searching, sorting and paging through the listed uploads, in time that hardly grows with their number.

use serde::{Deserialize, Serialize};
use sqlx::AssertSqlSafe;
use utoipa::ToSchema;

use super::Catalogue;
use super::rows::{SELECT_UPLOADS, UploadRow};
use super::words::{self, Term};
use crate::store::{Result, Upload};

/// A term with fewer matches than this leads the search. If all have more, walking the uploads in
/// order fills a page sooner.
const RARE_MATCHES: i64 = 200;
const MAX_TERMS: usize = 12;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Order {
    #[default]
    Newest,
    Oldest,
    /// The highest first.
    Peak,
    /// The largest file first.
    Size,
    Name,
}

impl Order {
    pub fn key(self) -> &'static str {
        self.into()
    }

    fn sql(self) -> &'static str {
        match self {
            Self::Newest => "created_at DESC, id DESC",
            Self::Oldest => "created_at, id",
            Self::Peak => "peak_bytes DESC, id DESC",
            Self::Size => "size_bytes DESC, id DESC",
            Self::Name => "sort_name, id",
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Search<'a> {
    pub text: &'a str,
    pub tag: Option<&'a str>,
    pub order: Order,
    pub skip: u64,
    pub limit: usize,
}

pub struct Listing {
    pub uploads: Vec<Upload>,
    pub has_more: bool,
}

impl Catalogue {
    pub async fn search(&self, search: &Search<'_>) -> Result<Listing> {
        let mut terms: Vec<Term> = search.tag.map(Term::tag).into_iter().collect();
        terms.extend(words::split(search.text).iter().take(MAX_TERMS).map(|word| Term::beginning(word)));
        let sql = search_sql(search, terms.len(), self.first_rare(&terms).await?);
        let mut query =
            sqlx::query_as(AssertSqlSafe(sql)).bind(search.limit as i64 + 1).bind(search.skip as i64);
        for term in terms {
            query = query.bind(term.first).bind(term.end);
        }
        let rows: Vec<UploadRow> = query.fetch_all(&self.pool).await?;
        let has_more = rows.len() > search.limit;
        Ok(Listing { uploads: rows.into_iter().take(search.limit).map(Upload::from).collect(), has_more })
    }

    async fn first_rare(&self, terms: &[Term]) -> Result<Option<usize>> {
        let count =
            "SELECT COUNT(*) FROM (SELECT 1 FROM words WHERE word >= $1 AND word < $2 LIMIT $3) AS found";
        for (index, term) in terms.iter().enumerate() {
            let query = sqlx::query_scalar(count).bind(&term.first).bind(&term.end).bind(RARE_MATCHES);
            let matches: i64 = query.fetch_one(&self.pool).await?;
            if matches < RARE_MATCHES {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }
}

/// `$1` and `$2` are the limit and the offset. Each term then takes two parameters.
fn search_sql(search: &Search, terms: usize, leading_term: Option<usize>) -> String {
    let mut sql = format!(
        "{SELECT_UPLOADS} WHERE state = 'live' AND run_id IS NULL AND unlisted = 0 AND uploads.hash IS NOT NULL"
    );
    for term in 0..terms {
        let range = format!("word >= ${} AND word < ${}", 2 * term + 3, 2 * term + 4);
        sql += &if leading_term == Some(term) {
            format!(" AND id IN (SELECT upload_id FROM words WHERE {range})")
        } else {
            format!(" AND EXISTS (SELECT 1 FROM words WHERE upload_id = uploads.id AND {range})")
        };
    }
    format!("{sql} ORDER BY {} LIMIT $1 OFFSET $2", search.order.sql())
}
