//! Random draws whose sequence is fixed for good, which no random-number crate promises of its
//! distributions.

/// The SplitMix64 generator.
pub(super) struct Random(u64);

impl Random {
    /// One of a seed's many unrelated sequences.
    pub fn for_stream(seed: u64, stream: u64) -> Self {
        Random(Random(Random(seed).next() ^ stream).next())
    }

    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    /// Uniform in `0..n`.
    pub fn below(&mut self, n: u32) -> u32 {
        ((u128::from(self.next()) * u128::from(n)) >> 64) as u32
    }

    /// A rank in `1..=n`, with chance in proportion to 1 / rank.
    ///
    /// Choosing an octave and then a rank in it gives each rank a chance in proportion to 1 / (the
    /// octave's start); keeping it with chance start / rank leaves exactly 1 / rank.
    pub fn zipf(&mut self, n: u32) -> u32 {
        loop {
            let start = 1u32 << self.below(n.ilog2() + 1);
            let bits = self.next();
            let rank = start | (bits as u32 & (start - 1));
            if rank <= n && ((bits >> 32) * u64::from(rank)) >> 32 < u64::from(start) {
                return rank;
            }
        }
    }

    /// Any of `choices`, each as likely as the next.
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }

    /// One of `choices`, the first most often.
    pub fn pick_skewed<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32).min(self.below(choices.len() as u32)) as usize]
    }
}

/// A bijection that spreads consecutive ranks over all 32 bits.
pub(super) fn scatter(rank: u32) -> u32 {
    let x = rank.wrapping_mul(0x9e37_79b1);
    let x = (x ^ (x >> 15)).wrapping_mul(0x85eb_ca6b);
    x ^ (x >> 13)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zipf_ranks_come_in_proportion_to_their_inverse() {
        const DRAWS: usize = 1_000_000;
        let mut random = Random::for_stream(1, 2);
        let mut seen = [0.0; 20];
        (0..DRAWS).for_each(|_| seen[random.zipf(20) as usize - 1] += 1.0);
        let harmonic: f64 = (1..=20).map(|rank| 1.0 / f64::from(rank)).sum();
        for (rank, seen) in (1..).zip(seen) {
            let expected = DRAWS as f64 / harmonic / f64::from(rank);
            assert!((seen - expected).abs() < 5.0 * expected.sqrt(), "rank {rank}: {seen} for {expected}");
        }
    }
}
