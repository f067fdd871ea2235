//! The `offset` and `limit` options of list calls, and reading a paged listing to its end.

use serde::Deserialize;
use serde_json::Value;

use crate::http::Error;

pub const PAGE_SIZE: usize = 500;
/// Bounds a listing from a server whose pages never end.
const MAX_LISTED_ITEMS: usize = 1_000_000;

/// The requested range of a list.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "PageOptions")]
pub struct Page {
    pub offset: usize,
    pub limit: usize,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PageOptions {
    offset: Value,
    limit: Value,
}

impl Default for Page {
    fn default() -> Self {
        Self { offset: 0, limit: usize::MAX }
    }
}

impl TryFrom<PageOptions> for Page {
    type Error = String;

    fn try_from(PageOptions { offset, limit }: PageOptions) -> Result<Self, String> {
        let parse_count = |name, value: Value, default| match value.as_u64() {
            _ if value.is_null() => Ok(default),
            Some(count) => Ok(count as usize),
            None => Err(format!("{name} must be a non-negative integer, got {value}")),
        };
        Ok(Self { offset: parse_count("offset", offset, 0)?, limit: parse_count("limit", limit, usize::MAX)? })
    }
}

impl Page {
    pub fn slice_items<T>(self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        items.into_iter().skip(self.offset).take(self.limit).collect()
    }
}

/// Calls `fetch_page` with the number of items read so far, which returns a page and the total count if it is known.
/// Stops at `max_count` items, at the total, at an empty page, or when the server ignores the offset.
pub async fn fetch_all_pages<F: Future<Output = Result<(Vec<Value>, Option<usize>), Error>>>(
    max_count: usize,
    fetch_page: impl Fn(usize) -> F,
) -> Result<Vec<Value>, Error> {
    let mut items = Vec::new();
    while items.len() < max_count {
        let (page, total_count) = fetch_page(items.len()).await?;
        if page.is_empty() || page.first() == items.first() {
            break;
        }
        items.extend(page);
        if total_count.is_some_and(|total_count| items.len() >= total_count) {
            break;
        }
        if items.len() > MAX_LISTED_ITEMS {
            return Err(Error::new_user_error(format!("The registry lists more than {MAX_LISTED_ITEMS} items")));
        }
    }
    items.truncate(max_count);
    Ok(items)
}
