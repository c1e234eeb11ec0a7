//! A stable radix sort, for the blocks of phase one and the rows of the report.

const MAX_DIGIT: u32 = 11;
const BUCKETS: usize = 1 << MAX_DIGIT;

/// Sorts `items` by `key`, keeping equal ones in order. `scratch` is at least as long.
///
/// Only the bits in which keys differ cost anything. Of wide keys only the top bits are sorted by
/// digits, which tells nearly all of them apart, and what ties is then sorted by itself.
pub(crate) fn sort<T: Copy>(items: &mut [T], scratch: &mut [T], key: impl Fn(&T) -> u64 + Copy) {
    if items.len() <= 64 {
        return items.sort_by_key(key);
    }
    let first = key(&items[0]);
    let width =
        u64::BITS - items.iter().fold(0, |differing, item| differing | (key(item) ^ first)).leading_zeros();
    let digit = items.len().ilog2().clamp(8, MAX_DIGIT);
    let telling = (items.len().ilog2() + 4).next_multiple_of(digit);
    let ignored = if width > telling + digit { width - telling } else { 0 };
    let passes = (width - ignored).div_ceil(digit);
    if passes == 0 {
        return;
    }
    let digit = (width - ignored).div_ceil(passes);
    let (mut from, mut to) = (&mut *items, &mut *scratch);
    to = &mut to[..from.len()];
    for pass in 0..passes {
        let (shift, mask) = (ignored + pass * digit, (1 << digit) - 1);
        distribute(from, to, mask + 1, |item| (key(item) >> shift) as usize & mask);
        (from, to) = (to, from);
    }
    if passes % 2 == 1 {
        to.copy_from_slice(from);
    }
    if ignored > 0 {
        for tied in items.chunk_by_mut(|a, b| key(a) >> ignored == key(b) >> ignored) {
            if tied.len() > 1 {
                sort(tied, scratch, key);
            }
        }
    }
}

/// One counting-sort pass.
#[inline(always)]
fn distribute<T: Copy>(from: &[T], to: &mut [T], buckets: usize, bucket: impl Fn(&T) -> usize) {
    let mut starts = [0u32; BUCKETS];
    for item in from {
        starts[bucket(item) % BUCKETS] += 1;
    }
    let mut total = 0;
    for start in &mut starts[..buckets] {
        (*start, total) = (total, total + *start);
    }
    // Places are found for several items before any is moved. A counter that is read just after it
    // was written otherwise teaches the processor to hold each read back until all earlier stores
    // have their addresses, which makes the loop three times as slow.
    let mut place = |item: &T| {
        let start = &mut starts[bucket(item) % BUCKETS];
        std::mem::replace(start, *start + 1) as usize
    };
    let (groups, rest) = from.as_chunks::<8>();
    for group in groups {
        let places: [usize; 8] = std::array::from_fn(|i| place(&group[i]));
        places.into_iter().zip(group).for_each(|(at, item)| to[at] = *item);
    }
    rest.iter().for_each(|item| to[place(item)] = *item);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::key::Hasher;

    #[test]
    fn sorts_stably_at_every_width_and_skew() {
        let random = Hasher::with_seed(1);
        for len in [0, 1, 65, 300, 5000] {
            for width in [1, 9, 22, 33, 47, 64] {
                for outlier in [0, u64::MAX] {
                    let key = |i: i64| if i == 7 { outlier } else { random.number(i / 2) >> (64 - width) };
                    let mut items: Vec<_> = (0..len).map(|i| (key(i), i)).collect();
                    let mut expected = items.clone();
                    sort(&mut items, &mut expected.clone(), |item| item.0);
                    expected.sort();
                    assert_eq!(items, expected, "{len} keys of {width} bits");
                }
            }
        }
    }
}
