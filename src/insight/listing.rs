//! Gives a long list a page at a time.

use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Listing<T> {
    pub rows: Vec<T>,
    /// How many rows come before these.
    pub offset: usize,
    /// How many rows a full page has.
    pub page_size: usize,
    /// How many rows all the pages have.
    pub total: usize,
}

impl<T> Listing<T> {
    /// Pages are numbered from 1. A number past the end gives the last page.
    pub fn page(all: Vec<T>, number: usize, page_size: usize) -> Listing<T> {
        let total = all.len();
        let offset = offset_of(number, page_size, total);
        let rows = all.into_iter().skip(offset).take(page_size).collect();
        Listing { rows, offset, page_size, total }
    }

    pub fn with_rows<U>(&self, rows: Vec<U>) -> Listing<U> {
        Listing { rows, offset: self.offset, page_size: self.page_size, total: self.total }
    }
}

/// How many rows come before the page with this number, or before the last if there is none.
pub fn offset_of(number: usize, page_size: usize, total: usize) -> usize {
    let last = total.div_ceil(page_size).max(1);
    (number.clamp(1, last) - 1) * page_size
}
