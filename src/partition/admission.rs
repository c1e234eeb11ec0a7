//! Which keys a table in front of the partitions takes in.
//!
//! It fills, growing while most keys hit it or all of them seem likely to fit. Once full it only
//! takes the keys that it has. It starts afresh when those go cold, as in sorted or drifting
//! input, and stands aside for a while when too few keys repeat. None of this affects the result:
//! whatever it holds goes to the partitions in the end.

use crate::sys::MIB;

/// The keys that it admits before it first asks whether more would pay.
const FIRST_KEYS: usize = 1 << 14;
/// A full table's hit rate is measured over this many keys.
const WINDOW: usize = 1 << 15;
/// It stands aside for this many times the keys that it held.
const REST: usize = 256;
/// Lookups all over a larger table than this wait for memory.
const CACHED: usize = 6 * MIB;
/// The least hit rates that pay. Scattering a number costs about as much as a mispredicted lookup; a text
/// costs far more.
const WORTHWHILE_FOR_NUMBERS: f64 = 0.7;
const WORTHWHILE_FOR_TEXTS: f64 = 0.15;
/// A table doubles at this hit rate, or if its last doubling raised the rate so many times and all keys may fit.
const WORTH_GROWING: f64 = 0.6;
const GOOD_RISE: f64 = 1.5;
/// Its keys have gone cold when the hit rate falls to this share of what it was.
const COLD: f64 = 0.75;

pub(crate) struct Admission {
    /// The table's.
    memory: usize,
    most_keys: usize,
    state: State,
    /// Keys offered, and those of them that were new or turned away, since the state last changed.
    seen: usize,
    missed: usize,
    /// The hit rate that pays for the latest kind of key.
    worthwhile: f64,
}

#[derive(Clone, Copy)]
enum State {
    /// With the hit rate that it had at half the size.
    Filling(f64),
    /// With the hit rate that it had as it filled.
    Full(f64),
    /// For so many keys.
    Resting(usize),
}

/// What a table made of a batch.
pub(crate) struct Outcome {
    pub are_numbers: bool,
    pub new: usize,
    pub turned_away: usize,
    /// The keys that it then had, and what each would take in a large table.
    pub len: usize,
    pub memory_per_key: f64,
}

impl Admission {
    pub fn new(memory: usize) -> Self {
        let (state, worthwhile) = (State::Filling(0.0), WORTHWHILE_FOR_TEXTS);
        Admission { memory, most_keys: FIRST_KEYS, state, seen: 0, missed: 0, worthwhile }
    }

    /// How many keys the table may hold before it turns away new ones among the next `keys`. `None` if those are
    /// to go past it.
    pub fn offer(&mut self, keys: usize) -> Option<usize> {
        self.seen += keys;
        match self.state {
            State::Filling(_) => return Some(usize::MAX),
            State::Full(_) => return Some(0),
            State::Resting(keys) if self.seen >= keys => self.enter(State::Filling(0.0)),
            State::Resting(_) => {}
        }
        None
    }

    /// Follows an offer that the table took. Returns whether it must now be emptied.
    pub fn judge(&mut self, Outcome { are_numbers, new, turned_away, len, memory_per_key }: Outcome) -> bool {
        self.missed += turned_away + new;
        let (hits, most_memory) = (self.hits(), if are_numbers { CACHED } else { usize::MAX });
        self.worthwhile = if are_numbers { WORTHWHILE_FOR_NUMBERS } else { WORTHWHILE_FOR_TEXTS };
        match self.state {
            State::Filling(before) if turned_away > 0 || len >= self.most_keys => {
                // Among keys that are equally likely, the hit rate is the share of them that it holds,
                // and so doubles with the table.
                let for_all = (len as f64 - self.missed as f64 / 2.0) / hits * memory_per_key;
                let all_may_fit = hits > GOOD_RISE * before && for_all <= self.memory.min(most_memory) as f64;
                if turned_away == 0 && (hits >= self.worthwhile.max(WORTH_GROWING) || all_may_fit) {
                    self.most_keys *= 2;
                    self.enter(State::Filling(hits));
                } else {
                    self.enter(State::Full(hits));
                }
            }
            State::Full(filling) if self.seen >= WINDOW => {
                let is_cold = hits < COLD * filling && filling >= self.worthwhile;
                if is_cold || hits < self.worthwhile {
                    self.start_afresh(len, !is_cold);
                    return true;
                }
                self.enter(self.state);
            }
            _ => {}
        }
        false
    }

    /// Takes note that the table had to give up its `len` keys for a reason of its own.
    pub fn note_emptied(&mut self, len: usize) {
        self.start_afresh(len, self.hits() < self.worthwhile);
    }

    fn hits(&self) -> f64 {
        1.0 - self.missed as f64 / self.seen.max(1) as f64
    }

    fn start_afresh(&mut self, len: usize, rests_first: bool) {
        self.most_keys = FIRST_KEYS;
        self.enter(if rests_first {
            State::Resting(REST * len.max(FIRST_KEYS))
        } else {
            State::Filling(0.0)
        });
    }

    fn enter(&mut self, state: State) {
        (self.state, self.seen, self.missed) = (state, 0, 0);
    }
}
