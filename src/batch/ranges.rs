//! Texts divided into ranges of their order, by splitters from a sample.
//!
//! Only a text's *head* counts: its first 64 bytes, filled up with zeros. Equal texts have equal heads, and
//! a later text never has an earlier head.

use std::array::from_fn;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u8x64};

use super::{KEY_PADDING, Span, first_bytes};
use crate::sys::simd;

/// So many texts go down the tree side by side, so that no step waits for the one before.
const GROUP: usize = 64;
/// A sample must have so many distinct texts for each range.
const LEAST_PER_RANGE: usize = 4;
/// If more than one splitter in so many repeats the one before, heads tell too little of the texts.
const MOST_REPEATED_PART: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(align(64))]
pub(crate) struct Head([u8; KEY_PADDING]);

impl Head {
    const HIGHEST: Head = Head([u8::MAX; _]);

    pub fn of(text: &[u8]) -> Self {
        Head(from_fn(|at| text.get(at).copied().unwrap_or(0)))
    }
}

pub(crate) struct Ranges {
    /// The splitters as a full binary tree. The root is node 1, and the children of node `i` are `2i` and `2i + 1`.
    tree: Vec<Head>,
}

impl Ranges {
    /// `count` ranges that share the `sorted` heads of some distinct texts about evenly, if there are such.
    pub fn new(sorted: &[Head], count: u32) -> Option<Self> {
        let count = Some(count as usize).filter(|&count| sorted.len() >= LEAST_PER_RANGE * count)?;
        let splitters: Vec<_> = (1..count).map(|range| sorted[range * sorted.len() / count]).collect();
        let repeated = splitters.windows(2).filter(|pair| pair[0] == pair[1]).count();
        let nodes = count.next_power_of_two();
        let splitter = |node: usize| {
            let level = node.checked_ilog2()?;
            splitters.get((2 * node + 1 - (2 << level)) * (nodes >> (level + 1)) - 1).copied()
        };
        let tree = (0..nodes).map(|node| splitter(node).unwrap_or(Head::HIGHEST)).collect();
        (repeated <= count / MOST_REPEATED_PART).then_some(Ranges { tree })
    }

    /// Fills `ranges` with those of the texts at `spans`.
    pub fn route(&self, bytes: &[u8], spans: &[Span], ranges: &mut [u32]) {
        dispatch!(simd::level(), simd => self.route_with(simd, bytes, spans, ranges))
    }

    #[inline(always)]
    fn route_with<S: Simd>(&self, simd: S, bytes: &[u8], spans: &[Span], ranges: &mut [u32]) {
        let tree = &self.tree[..];
        let Some(last_node) = tree.len().checked_sub(1) else { return };
        let mut heads = [u8x64::splat(simd, 0); GROUP];
        for (spans, nodes) in spans.chunks(GROUP).zip(ranges.chunks_mut(GROUP)) {
            for (head, text) in heads.iter_mut().zip(spans) {
                *head = u8x64::load_array_ref(simd, text.head(bytes))
                    & first_bytes(simd, text.len().min(KEY_PADDING));
            }
            nodes.fill(1);
            for _ in 0..tree.len().ilog2() {
                for (node, head) in nodes.iter_mut().zip(&heads) {
                    // The mask changes nothing, and spares a bounds check.
                    let splitter = u8x64::load_array_ref(simd, &tree[*node as usize & last_node].0);
                    let (lower, higher) =
                        (head.simd_lt(splitter).to_bitmask(), head.simd_gt(splitter).to_bitmask());
                    *node = 2 * *node + u32::from(higher & (lower ^ lower.wrapping_sub(1)) != 0);
                }
            }
            nodes.iter_mut().for_each(|node| *node -= tree.len() as u32);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::hash::noise;

    /// Distinct texts in order: `shared` bytes that are alike, and then a few of the least and the greatest.
    fn texts(shared: usize) -> Vec<Vec<u8>> {
        let text = |seed: i64| {
            let [len, picks @ ..] = noise(seed).to_le_bytes();
            let own = picks.map(|pick| [0, 1, b'a', 0x80, 0xff][usize::from(pick % 5)]);
            [&vec![0xff; shared], &own[..usize::from(len % 8)]].concat()
        };
        let mut texts: Vec<_> = (0..5000).map(text).collect();
        texts.sort();
        texts.dedup();
        texts
    }

    fn ranges(texts: &[Vec<u8>], count: u32) -> Option<Ranges> {
        Ranges::new(&texts.iter().map(|text| Head::of(text)).collect::<Vec<_>>(), count)
    }

    #[test]
    fn texts_in_order_fill_the_ranges_in_order_and_about_evenly() {
        for (shared, count) in [(0, 1), (0, 2), (0, 7), (13, 64), (30, 65), (59, 23)] {
            let (texts, mut bytes, mut spans) = (texts(shared), Vec::new(), Vec::new());
            for text in &texts {
                spans.push(Span { start: bytes.len() as u32, end: (bytes.len() + text.len()) as u32 });
                bytes.extend(text);
            }
            bytes.extend([0xff; KEY_PADDING]);
            let ranges = ranges(&texts, count).unwrap();
            for (name, level) in simd::levels() {
                let (Some(level), mut routes) = (level, vec![0; spans.len()]) else { continue };
                dispatch!(level, simd => ranges.route_with(simd, &bytes, &spans, &mut routes));
                assert!(routes.is_sorted() && routes.last() == Some(&(count - 1)), "{name}, {count}");
                let largest = routes.chunk_by(|a, b| a == b).map(<[_]>::len).max().unwrap();
                assert!(largest < 2 * texts.len() / count as usize, "{name}, {count}");
            }
        }
    }

    #[test]
    fn too_few_texts_or_too_few_heads_make_no_ranges() {
        assert!(ranges(&texts(0)[..100], 26).is_none());
        assert!(ranges(&texts(63), 23).is_none());
    }
}
