//! Values as both databases take and give them, and the keys and key ranges made of them.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::excerpt;

/// A parameter or a result. Rows themselves never leave the database: only keys and dates do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Value<'a> {
    Null,
    Int(i64),
    Real(f64),
    Text(Cow<'a, str>),
    /// SQLite text that is not UTF-8. It sorts among text, so it must be bound as text again.
    RawText(Cow<'a, [u8]>),
    Blob(Cow<'a, [u8]>),
}

impl Value<'_> {
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Value::Null => Value::Null,
            Value::Int(number) => Value::Int(number),
            Value::Real(number) => Value::Real(number),
            Value::Text(text) => Value::Text(text.into_owned().into()),
            Value::RawText(bytes) => Value::RawText(bytes.into_owned().into()),
            Value::Blob(bytes) => Value::Blob(bytes.into_owned().into()),
        }
    }

    /// A text result; empty for NULL.
    pub fn text(&self) -> &str {
        if let Value::Text(text) = self { text } else { "" }
    }

    /// A count or a truth value; 0 for NULL.
    pub fn count(&self) -> u64 {
        if let Value::Int(number) = self { number.unsigned_abs() } else { 0 }
    }

    pub fn is_true(&self) -> bool {
        self.count() != 0
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Value::Text(text.into())
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Value::Text(text.into())
    }
}

impl From<u64> for Value<'_> {
    fn from(count: u64) -> Self {
        Value::Int(count.try_into().unwrap_or(i64::MAX))
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Value::Null, Into::into)
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Null => f.write_str("NULL"),
            Value::Int(number) => write!(f, "{number}"),
            Value::Real(number) => write!(f, "{number}"),
            Value::Text(text) => f.write_str(&excerpt(text.as_bytes())),
            Value::RawText(bytes) => f.write_str(&excerpt(bytes)),
            Value::Blob(bytes) => {
                const SHOWN: usize = 32;
                f.write_str("x'")?;
                bytes.iter().take(SHOWN).try_for_each(|byte| write!(f, "{byte:02x}"))?;
                f.write_str(if bytes.len() > SHOWN { "'..." } else { "'" })
            }
        }
    }
}

/// One row's unique key. Only the database orders keys, since only it knows their collations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Key(pub Vec<Value<'static>>);

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_slice() {
            [only] => only.fmt(f),
            parts => write!(f, "({})", parts.iter().map(Value::to_string).collect::<Vec<_>>().join(", ")),
        }
    }
}

/// The keys above `after`, up to and including `last`. `None` is that end of the table.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Range {
    pub after: Option<Key>,
    pub last: Option<Key>,
}

impl Range {
    /// What follows `head`, a leading part of this range, unless that is all of it.
    pub fn behind(&self, head: &Range) -> Option<Range> {
        (head.last != self.last).then(|| Range { after: head.last.clone(), last: self.last.clone() })
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.after, &self.last) {
            (Some(after), Some(last)) => write!(f, "keys after {after} up to {last}"),
            (Some(after), None) => write!(f, "keys after {after}"),
            (None, Some(last)) => write!(f, "keys up to {last}"),
            (None, None) => f.write_str("all keys"),
        }
    }
}
