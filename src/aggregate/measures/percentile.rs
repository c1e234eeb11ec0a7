//! Exact percentiles of values that fit in memory: a key's state is the list of its values.
//!
//! Values are appended as they come, and put in order of group only when they are written or evaluated.
//! A key with too many for that is left to [`selection`](super::selection).

use bytemuck::{Pod, Zeroable};

use super::{Accumulator, Grouped, Part, Results, Unmerged, by_group};
use crate::batch::values::Values;
use crate::batch::{MAX_BATCH, OpenTexts, Span};
use crate::block::{decimals, varint};
use crate::error::Result;
use crate::sys::Buffer;
use crate::sys::simd::prefetch;

/// The rank of the greatest value, in millionths.
pub(super) const WHOLE: u32 = 1_000_000;
/// What a value takes: as it came, with its group, and again in order.
const VALUE_MEMORY: usize = 2 * size_of::<Entry>() + size_of::<u32>();
/// Room for a batch.
pub(super) const LEAST_MEMORY: usize = MAX_BATCH * VALUE_MEMORY;
/// Phase one holds no more values than stay in the cache, or than make a long enough list for each group.
const CACHED_VALUES: usize = 1 << 14;
const VALUES_PER_GROUP: usize = 16;
/// The place of a value in order is prefetched this many values ahead.
const AHEAD: usize = 32;
/// The lists of one row, for all fields together, take at most this much.
const MOST_LIST_BYTES: usize = crate::batch::states::MOST_STATE / 2;
/// The most that a value and its repeats take when written.
const WRITTEN_VALUE: usize = decimals::LONGEST + varint::LONGEST;

/// A value, and the records that it stands for.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(8))]
struct Entry {
    value: i128,
    times: u64,
}

/// The percentiles of one field.
pub(super) struct Percentiles {
    /// The index of each among the job's measures, and its rank in millionths.
    ranks: Vec<(usize, u32)>,
    /// The values in one part of a written state.
    part_len: usize,
    entries: Buffer<Entry>,
    groups: Buffer<u32>,
    len: usize,
    /// Once settled, a group's entries lie in `ordered`, and end at its item of `ends`.
    ordered: Buffer<Entry>,
    ends: Buffer<u32>,
}

impl Percentiles {
    /// For one of so many `fields`.
    pub fn new(ranks: Vec<(usize, u32)>, fields: usize, groups: usize, memory: usize) -> Result<Self> {
        let len = (memory.max(LEAST_MEMORY) / VALUE_MEMORY).min(u32::MAX as usize);
        let (entries, ordered) = (by_group(len)?, by_group(len)?);
        let part_len = MOST_LIST_BYTES / WRITTEN_VALUE / fields;
        Ok(Percentiles {
            ranks,
            part_len,
            entries,
            groups: by_group(len)?,
            len: 0,
            ordered,
            ends: by_group(groups)?,
        })
    }

    fn range(&self, group: usize) -> std::ops::Range<usize> {
        self.ends[group - 1] as usize..self.ends[group] as usize
    }

    /// The values of a settled `part`, and whether its group has more.
    fn list(&self, part: Part) -> (&[Entry], bool) {
        let all = &self.ordered[self.range(part.group as usize)];
        let rest = all.get(part.number as usize * self.part_len..).unwrap_or_default();
        (&rest[..rest.len().min(self.part_len)], rest.len() > self.part_len)
    }
}

impl Accumulator for Percentiles {
    fn has_room(&self, rows: usize, groups: usize) -> bool {
        self.len + rows <= self.entries.len().min(CACHED_VALUES.max(groups * VALUES_PER_GROUP))
    }

    fn update(&mut self, groups: &[u32], values: &[Values], times: Option<&[u64]>) {
        let (entries, owners, mut len) = (&mut *self.entries, &mut *self.groups, self.len);
        Grouped::new(groups).each_number(values[self.ranks[0].0], |row, group, value| {
            let times = times.map_or(1, |times| times[row]);
            (entries[len], owners[len]) = (Entry { value, times }, group as u32);
            len += usize::from(group != 0 && times != 0);
        });
        self.len = len;
    }

    fn merge(&mut self, groups: &[u32], bytes: &[u8], states: &mut [Span]) -> Result<(), Unmerged> {
        let (entries, owners, len) = (&mut *self.entries, &mut *self.groups, &mut self.len);
        Grouped::new(groups).each_state(bytes, states, |group, rest| {
            take_list(rest, |value, times| {
                *entries.get_mut(*len).ok_or(Unmerged::NoRoom)? = Entry { value, times };
                owners[*len] = group as u32;
                *len += 1;
                Ok(())
            })
        })
    }

    /// A counting sort.
    fn settle(&mut self, groups: usize) {
        let (ends, owners, ordered) =
            (&mut self.ends[..groups], &self.groups[..self.len], &mut *self.ordered);
        owners.iter().for_each(|&group| ends[group as usize] += 1);
        ends.iter_mut().fold(0, |start, end| start + std::mem::replace(end, start));
        for (index, (&group, &entry)) in owners.iter().zip(&*self.entries).enumerate() {
            if let Some(&later) = owners.get(index + AHEAD) {
                prefetch(ordered.as_ptr().wrapping_add(ends[later as usize] as usize + 1));
            }
            ordered[ends[group as usize] as usize] = entry;
            ends[group as usize] += 1;
        }
    }

    fn list_room(&self, part: Part) -> (usize, bool) {
        let (list, has_more) = self.list(part);
        (list.len() * WRITTEN_VALUE, has_more)
    }

    fn write(&self, parts: &[Part], out: OpenTexts) {
        out.append(parts, |&part, room| write_list(self.list(part).0, room));
    }

    fn write_alone(&self, rows: &[u16], values: &[Values], times: Option<&[u64]>, out: OpenTexts) {
        let values = values[self.ranks[0].0];
        out.append(rows, |&row, room| {
            let times = times.map_or(1, |times| times[usize::from(row)]);
            let entry = values.units(row.into()).filter(|_| times > 0).map(|value| Entry { value, times });
            write_list(entry.as_slice(), room)
        });
    }

    fn evaluate(&mut self, first: usize, _: Option<u8>, results: Results) -> Result<()> {
        for (group, results) in (first..).zip(results) {
            let range = self.range(group);
            let entries = &mut self.ordered[range];
            let values: u64 = entries.iter().map(|entry| entry.times).sum();
            let has_repeats = values != entries.len() as u64;
            if has_repeats {
                entries.sort_unstable_by_key(|entry| entry.value);
            }
            for &(index, rank) in &self.ranks {
                results[index] = Position::new(rank, values).map(|position| {
                    let [below, above] = if has_repeats {
                        position.ranks.map(|rank| nth(entries, rank))
                    } else {
                        select(entries, position)
                    };
                    position.between(below, above)
                });
            }
        }
        Ok(())
    }

    fn dominant_group(&self) -> Option<usize> {
        let owners = &self.groups[..self.len];
        let middle = *owners.get(self.len / 2)?;
        let own = owners.iter().filter(|&&group| group == middle).count();
        (own > self.entries.len() / 4 * 3).then_some(middle as usize)
    }

    fn clear(&mut self, groups: usize) {
        self.ends[..groups].fill(0);
        self.len = 0;
    }
}

/// The value of this `rank` among `sorted` entries.
fn nth(sorted: &[Entry], rank: u64) -> i128 {
    let mut passed = 0;
    let reaches = |entry: &&Entry| {
        passed += entry.times;
        passed > rank
    };
    sorted.iter().find(reaches).expect("a rank is among the values").value
}

/// The values on both sides of `position`, among entries that each stand for one record.
fn select(entries: &mut [Entry], position: Position) -> [i128; 2] {
    let (_, below, higher) =
        entries.select_nth_unstable_by_key(position.ranks[0] as usize, |entry| entry.value);
    let above = higher.iter().map(|entry| entry.value).min().filter(|_| position.millionths > 0);
    [below.value, above.unwrap_or(below.value)]
}

/// Writes twice the number of values, plus one if they have repeats; then each value, and its repeats if so.
#[inline(always)]
fn write_list(list: &[Entry], out: &mut [u8]) -> usize {
    let has_repeats = list.iter().any(|entry| entry.times != 1);
    let mut len = varint::write(out, (list.len() as u64) << 1 | u64::from(has_repeats));
    for &Entry { value, times } in list {
        len += decimals::write(&mut out[len..], Some(value));
        if has_repeats {
            len += varint::write(&mut out[len..], times);
        }
    }
    len
}

/// Takes a written list off the start of `bytes`, and calls `visit` with each value and its repeats.
#[inline(always)]
pub(super) fn take_list(
    bytes: &mut &[u8],
    mut visit: impl FnMut(i128, u64) -> Result<(), Unmerged>,
) -> Result<(), Unmerged> {
    let head = varint::take(bytes).ok_or(Unmerged::Malformed)?;
    for _ in 0..head >> 1 {
        let value = decimals::take(bytes).flatten().ok_or(Unmerged::Malformed)?;
        visit(value, if head & 1 == 0 { 1 } else { varint::take(bytes).ok_or(Unmerged::Malformed)? })?;
    }
    Ok(())
}

/// Where a percentile falls among sorted values.
#[derive(Clone, Copy)]
pub(super) struct Position {
    /// The ranks, from 0, of the values just below and just above it. They are equal if it falls on one.
    pub ranks: [u64; 2],
    /// How far it is from the one to the other.
    millionths: u32,
}

impl Position {
    /// `None` if there are no `values`.
    pub fn new(rank: u32, values: u64) -> Option<Self> {
        let scaled = u128::from(values.checked_sub(1)?) * u128::from(rank);
        let (below, millionths) = ((scaled / u128::from(WHOLE)) as u64, (scaled % u128::from(WHOLE)) as u32);
        Some(Position { ranks: [below, below + u64::from(millionths > 0)], millionths })
    }

    /// The linear interpolation, rounded to 18 decimals with halves away from zero.
    pub fn between(self, below: i128, above: i128) -> i128 {
        let (gap, part, whole) = (above.abs_diff(below), u128::from(self.millionths), u128::from(WHOLE));
        if gap == 0 {
            return below;
        }
        let rest = gap % whole * part;
        let floor = below.wrapping_add_unsigned(gap / whole * part + rest / whole);
        floor + i128::from(2 * (rest % whole) + u128::from(floor >= 0) > whole)
    }
}
