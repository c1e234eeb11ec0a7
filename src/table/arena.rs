//! The bytes of a table's long keys.

use crate::budget::{Buffer, MIB};
use crate::error::Result;
use crate::key::{KEY_PADDING, Span};

const HUGE_PAGE: usize = 2 * MIB;

pub(super) struct Arena {
    bytes: Buffer<u8>,
    len: usize,
    /// The most that `len` has been: pages once touched stay resident.
    touched: usize,
    /// What touching one more byte may cost.
    page: usize,
    /// The most that `len` may be.
    limit: usize,
}

impl Arena {
    pub fn new(capacity: usize) -> Result<Self> {
        let bytes = Buffer::zeroed(capacity + KEY_PADDING)?;
        let page = if capacity >= 8 * HUGE_PAGE { HUGE_PAGE } else { 0 };
        if page > 0 {
            bytes.prefer_huge_pages(HUGE_PAGE / 2);
        }
        Ok(Arena { bytes, len: 0, touched: 0, page, limit: capacity - page })
    }

    /// The keys, and padding.
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn memory(&self) -> usize {
        self.touched.max(self.len) + self.page
    }

    /// Lets the arena grow until it takes `memory`.
    pub fn allow(&mut self, memory: usize) {
        self.limit = memory.saturating_sub(self.page).max(self.touched);
    }

    /// Stores `key`, which lies in padded `bytes`, and returns its offset, if there is room.
    #[inline(always)]
    pub fn push(&mut self, bytes: &[u8], key: Span) -> Option<usize> {
        let (start, end) = (self.len, self.len + key.len());
        if end > self.limit {
            return None;
        }
        key.copy_padded(bytes, &mut self.bytes[start..]);
        self.len = end;
        Some(start)
    }

    pub fn clear(&mut self) {
        self.touched = self.touched.max(self.len);
        self.len = 0;
    }
}
