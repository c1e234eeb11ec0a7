//! Hands out disjoint key ranges to the workers, and knows where a later run should resume.
//!
//! A worker that wants work splits one page off the front of what remains. So no worker idles while a
//! range is left, however the keys are skewed, and one that waits on a row lock holds up only its page.
//!
//! A resumed run goes from the saved cursor to the end and then from the start to the cursor. Every
//! finished run has thus seen every key: a cursor saves time, and a stale one cannot hide a row.

use std::collections::{BTreeMap, VecDeque};

use super::error::Result;
use super::page::{Page, Quota};
use super::summary::Census;
use super::value::{Key, Range};

/// A page that one worker has to itself.
pub(super) struct Batch {
    /// Counts up in the order in which batches are handed out.
    pub number: u64,
    pub page: Page,
    /// The most rows that it may move. Other writers can add to a page after its survey.
    pub allowance: u64,
    /// Where to resume once it has committed.
    pub cursor: Option<Key>,
}

pub(super) enum Claim {
    Batch(Batch),
    /// A page with no old rows was passed over.
    Skipped,
    /// Nothing is left, or nothing more is allowed.
    Nothing,
}

pub(super) struct Frontier {
    remaining: VecDeque<Range>,
    /// Where each batch in progress starts, by its number.
    claimed: BTreeMap<u64, Option<Key>>,
    batches: u64,
    batch_size: u64,
    /// The row limit, less what is moved or allowed to batches in progress.
    allowance: u64,
    /// What the pages that are done with held.
    pub seen: Census,
}

impl Frontier {
    pub fn new(cursor: Option<Key>, batch_size: u64, max_rows: Option<u64>) -> Frontier {
        let mut remaining = VecDeque::from([Range { after: cursor.clone(), last: None }]);
        if cursor.is_some() {
            remaining.push_back(Range { after: None, last: cursor });
        }
        let allowance = max_rows.unwrap_or(u64::MAX);
        Frontier {
            remaining,
            claimed: BTreeMap::new(),
            batches: 0,
            batch_size,
            allowance,
            seen: Census::default(),
        }
    }

    /// Splits off the next page, which `survey` finds at the front of a range.
    pub fn claim(&mut self, survey: impl FnOnce(&Range, Quota) -> Result<Page>) -> Result<Claim> {
        let allowance = self.batch_size.min(self.allowance);
        let Some(range) = self.remaining.front_mut().filter(|_| allowance > 0) else {
            return Ok(Claim::Nothing);
        };
        let page = survey(range, Quota::batch(allowance))?;
        match range.behind(&page.range) {
            Some(rest) => *range = rest,
            None => drop(self.remaining.pop_front()),
        }
        if page.census.old == 0 {
            self.seen.add(&page.census);
            return Ok(Claim::Skipped);
        }
        let cursor = self.cursor();
        self.batches += 1;
        self.allowance -= allowance;
        self.claimed.insert(self.batches, page.range.after.clone());
        Ok(Claim::Batch(Batch { number: self.batches, page, allowance, cursor }))
    }

    /// The batch is done with: it moved `moved` rows, or none if it failed.
    pub fn settle(&mut self, batch: &Batch, moved: u64) {
        self.claimed.remove(&batch.number);
        self.allowance += batch.allowance - moved;
        self.seen.add(&batch.page.census);
    }

    /// The batch was rolled back, and its range is to be surveyed again.
    pub fn give_back(&mut self, batch: Batch) {
        self.claimed.remove(&batch.number);
        self.allowance += batch.allowance;
        self.remaining.push_front(batch.page.range);
    }

    /// The start of the earliest range that is not done.
    pub fn cursor(&self) -> Option<Key> {
        self.claimed.values().chain(self.remaining.iter().map(|range| &range.after)).next()?.clone()
    }

    /// Whether no range is left to claim.
    pub fn is_exhausted(&self) -> bool {
        self.remaining.is_empty()
    }

    /// Whether a claim could yield a batch.
    pub fn has_work(&self) -> bool {
        !self.is_exhausted() && self.allowance > 0
    }
}

#[cfg(test)]
mod tests {
    use super::super::value::Value;
    use super::*;

    fn key(number: u64) -> Option<Key> {
        Some(Key(vec![Value::from(number)]))
    }

    /// Claims from a table whose keys are 1 to 100, all of them old.
    fn claim(frontier: &mut Frontier) -> Option<Batch> {
        let survey = |range: &Range, quota: Quota| {
            let bound = |key: &Option<Key>, end| key.as_ref().map_or(end, |key| key.0[0].count());
            let (after, last) = (bound(&range.after, 0), bound(&range.last, 100));
            let mut page = Page::over(range);
            page.census.old = quota.old.min(last - after);
            if after + quota.old < last {
                page.range.last = key(after + quota.old);
            }
            Ok(page)
        };
        if let Claim::Batch(batch) = frontier.claim(survey).unwrap() { Some(batch) } else { None }
    }

    #[test]
    fn a_resumed_run_wraps_round_to_its_cursor() {
        let mut frontier = Frontier::new(key(50), 40, None);
        let batches = std::iter::from_fn(|| claim(&mut frontier));
        let ranges: Vec<_> = batches.map(|batch| batch.page.range.to_string()).collect();
        assert_eq!(
            ranges,
            ["keys after 50 up to 90", "keys after 90", "keys up to 40", "keys after 40 up to 50"]
        );
    }

    #[test]
    fn the_cursor_never_passes_a_batch_in_progress() {
        let mut frontier = Frontier::new(key(5), 10, None);
        let (slow, fast) = (claim(&mut frontier).unwrap(), claim(&mut frontier).unwrap());
        assert_eq!((&slow.cursor, &fast.cursor), (&key(15), &key(5)));
        frontier.settle(&fast, 10);
        assert_eq!(frontier.cursor(), key(5));
        frontier.settle(&slow, 10);
        assert_eq!(frontier.cursor(), key(25));
    }

    #[test]
    fn batches_in_progress_share_the_row_limit_and_return_what_they_do_not_use() {
        let mut frontier = Frontier::new(None, 10, Some(14));
        let (first, second) = (claim(&mut frontier).unwrap(), claim(&mut frontier).unwrap());
        assert_eq!((first.allowance, second.allowance), (10, 4));
        assert!(claim(&mut frontier).is_none());
        frontier.settle(&first, 7);
        frontier.give_back(second);
        let again = claim(&mut frontier).unwrap();
        assert_eq!((again.page.range, again.allowance), (Range { after: key(10), last: key(14) }, 7));
    }
}
