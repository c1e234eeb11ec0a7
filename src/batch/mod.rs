//! Keys, as the stages pass them to each other.
//!
//! The engine knows two families. *Numbers* are integers and IPv4 addresses. *Texts* are byte
//! strings: text itself, IPv6 addresses as their 16 bytes, and keys of several [`columns`].
//! Numbers order by value and before all texts; texts order bytewise. A [`KeyType`] says what
//! they stand for.

pub(crate) mod by_text;
pub(crate) mod cells;
pub(crate) mod chunk;
pub(crate) mod columns;
mod dotted;
mod frame;
pub(crate) mod hash;
mod keys;
pub(crate) mod numeral;
pub(crate) mod ranges;
mod route;
mod rows;
mod span;
pub(crate) mod states;
mod text_buffer;
pub(crate) mod values;

pub(crate) use columns::{KeyType, ValueType};
pub(crate) use dotted::{OCTETS, write_ipv4};
pub(crate) use frame::Frame;
pub(crate) use hash::Hasher;
pub(crate) use keys::{Batch, BatchSink, Collect, Gather, Keys, MAX_BATCH, Picker};
pub(crate) use route::{Residue, Router};
pub(crate) use rows::{NumberRow, Rows, TextRow};
pub(crate) use span::{KEY_PADDING, Span, first_bytes};
pub(crate) use text_buffer::{OpenTexts, TextBuffer};

/// A key as the engine holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum RawKey<'a> {
    Number(i64),
    Text(&'a [u8]),
}

/// A [`RawKey`] that owns its bytes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) enum OwnedKey {
    Number(i64),
    Text(Vec<u8>),
}

impl RawKey<'_> {
    pub fn to_owned(self) -> OwnedKey {
        match self {
            RawKey::Number(number) => OwnedKey::Number(number),
            RawKey::Text(text) => OwnedKey::Text(text.to_vec()),
        }
    }
}

impl OwnedKey {
    pub fn as_raw(&self) -> RawKey<'_> {
        match self {
            OwnedKey::Number(number) => RawKey::Number(*number),
            OwnedKey::Text(text) => RawKey::Text(text),
        }
    }
}
