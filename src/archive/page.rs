//! Finds where the next batch ends, by reading keys and dates in key order.
//!
//! A page ends at its last wanted old row, or after a window of rows of any age, so no statement runs
//! long even where old rows are rare.

use std::ops::ControlFlow;

use super::connection::Connection;
use super::cutoff::{Age, Cutoff};
use super::error::Result;
use super::layout::Layout;
use super::sql::Params;
use super::summary::Census;
use super::value::{Key, Range, Value};

/// The most that a page may hold.
#[derive(Clone, Copy, Debug)]
pub(super) struct Quota {
    pub old: u64,
    pub rows: u64,
}

impl Quota {
    const WINDOW: u64 = 50_000;

    /// For counting: every page but the last is a whole window.
    pub const COUNT: Quota = Quota { old: u64::MAX, rows: Quota::WINDOW };

    pub fn batch(old: u64) -> Quota {
        Quota { old, rows: old.max(Quota::WINDOW) }
    }
}

/// A key range, and what it held when it was surveyed.
#[derive(Debug, Default)]
pub(super) struct Page {
    pub range: Range,
    pub census: Census,
    /// The dates that were judged old, for a database that cannot judge them itself.
    pub old_dates: Vec<String>,
}

impl Page {
    /// A page with nothing in it yet, which reaches to the end of `range` unless it is cut short.
    pub fn over(range: &Range) -> Page {
        Page { range: range.clone(), ..Page::default() }
    }
}

/// Surveys by judging each date here. `columns` selects the key and then the date.
pub(super) struct Survey<'a> {
    pub layout: &'a Layout,
    pub cutoff: &'a Cutoff,
    pub columns: String,
    /// The most rows to ask for at once, where rows that go unread are not free.
    pub fetch: u64,
    pub keep_old_dates: bool,
}

impl Survey<'_> {
    pub fn first_page(&self, db: &mut dyn Connection, range: &Range, quota: Quota) -> Result<Page> {
        let width = self.layout.key.len();
        let mut page = Page::over(range);
        let mut unread = range.clone();
        let mut rows = 0;
        loop {
            let fetch = self.fetch.min(quota.rows - rows);
            let fetched_at = rows + fetch;
            let mut params = Params::default();
            let sql = params.window(self.layout, &self.columns, &unread, fetch);
            let mut stopped_at = None;
            db.scan(&sql, &params.0, &mut |row| {
                rows += 1;
                let date = row.value(width)?;
                self.judge(&mut page, &date, || row.first(width).map(Key))?;
                if page.census.old < quota.old && rows < fetched_at {
                    return Ok(ControlFlow::Continue(()));
                }
                stopped_at = Some(Key(row.first(width)?));
                Ok(ControlFlow::Break(()))
            })?;
            if stopped_at.is_none() {
                return Ok(page);
            }
            if page.census.old == quota.old || rows == quota.rows {
                page.range.last = stopped_at;
                return Ok(page);
            }
            unread.after = stopped_at;
        }
    }

    fn judge(&self, page: &mut Page, date: &Value, key: impl FnOnce() -> Result<Key>) -> Result<()> {
        match self.cutoff.age(date) {
            Age::Old => {
                page.census.old += 1;
                if self.keep_old_dates {
                    page.old_dates.push(date.text().to_owned());
                }
            }
            Age::Current => {}
            Age::Unreadable => {
                page.census.unreadable += 1;
                if page.census.first_unreadable.is_none() {
                    page.census.first_unreadable = Some(format!("{date} at key {}", key()?));
                }
            }
        }
        Ok(())
    }
}
