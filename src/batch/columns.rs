//! Typed values, and keys of several columns as one text that sorts column by column.
//!
//! Columns are joined by a NUL. Within a column, 0x00 is written 0x01 0x01 and 0x01 is written
//! 0x01 0x02, which keeps bytewise order. Before that, an integer becomes 8 big-endian bytes with
//! the sign bit flipped, and an address its version (4 or 6) and then its octets. A time is held as
//! the integer of its [`TimeKey`], and a subnet as its first address.

use std::borrow::Cow;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{RawKey, numeral};
use crate::time::{Bucket, TimeKey};

pub(crate) const SEPARATOR: u8 = 0;
pub(crate) const ESCAPE: u8 = 1;

/// Under `--each`, the first column is one byte: this plus the field's place in the list.
pub(crate) const FIRST_FIELD: u8 = b' ';

/// How one column of a key is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ValueType {
    Text,
    Int,
    Ip,
}

/// What a field is read as: the `AS` of `FIELD:AS`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FieldType {
    #[default]
    Text,
    Lower,
    Host,
    Path,
    Int,
    /// Held as a [`numeral`].
    Decimal,
    Ip,
    Subnet(Prefixes),
    Time(Bucket),
}

impl FieldType {
    pub const NAMES: [(&str, FieldType); 6] = [
        ("lower", FieldType::Lower),
        ("host", FieldType::Host),
        ("path", FieldType::Path),
        ("int", FieldType::Int),
        ("decimal", FieldType::Decimal),
        ("ip", FieldType::Ip),
    ];

    pub fn held_as(self) -> ValueType {
        match self {
            FieldType::Text | FieldType::Lower | FieldType::Host | FieldType::Path | FieldType::Decimal => {
                ValueType::Text
            }
            FieldType::Int | FieldType::Time(_) => ValueType::Int,
            FieldType::Ip | FieldType::Subnet(_) => ValueType::Ip,
        }
    }

    pub fn bucket(self) -> Option<Bucket> {
        if let FieldType::Time(bucket) = self { Some(bucket) } else { None }
    }

    /// A value as it is held, turned into what is printed.
    pub fn show(self, held: Value<'_>) -> Value<'_> {
        let text = match (self, &held) {
            (FieldType::Time(bucket), &Value::Int(key)) => bucket.print(TimeKey(key)),
            (FieldType::Subnet(prefixes), Value::Ip(IpAddr::V4(first))) => format!("{first}/{}", prefixes.v4),
            (FieldType::Subnet(prefixes), Value::Ip(IpAddr::V6(first))) => format!("{first}/{}", prefixes.v6),
            (FieldType::Decimal, Value::Text(held)) => {
                let mut text = Vec::new();
                numeral::decode(held, &mut text);
                return Value::Text(text.into());
            }
            _ => return held,
        };
        Value::Text(text.into_bytes().into())
    }

    /// The type that shows the same values so that they can be read again: a time, to the second.
    pub fn in_full(self) -> FieldType {
        self.bucket().map_or(self, |_| FieldType::Time(Bucket::Seconds(1)))
    }
}

impl From<ValueType> for FieldType {
    fn from(values: ValueType) -> Self {
        match values {
            ValueType::Text => FieldType::Text,
            ValueType::Int => FieldType::Int,
            ValueType::Ip => FieldType::Ip,
        }
    }
}

impl FromStr for FieldType {
    type Err = ();

    /// Plain text has no name, so nothing is read as that.
    fn from_str(name: &str) -> Result<Self, ()> {
        match (FieldType::NAMES.iter().find(|(known, _)| *known == name), name.strip_prefix('/')) {
            (Some(&(_, field_type)), _) => Ok(field_type),
            (_, Some(lengths)) => lengths.parse().map(FieldType::Subnet),
            _ => name.parse().map(FieldType::Time),
        }
    }
}

impl fmt::Display for FieldType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            FieldType::Subnet(Prefixes { v4, v6: Prefixes::USUAL_V6 }) => write!(f, "/{v4}"),
            FieldType::Subnet(Prefixes { v4, v6 }) => write!(f, "/{v4}/{v6}"),
            FieldType::Time(bucket) => bucket.fmt(f),
            _ => f.write_str(
                FieldType::NAMES.iter().find(|(_, known)| known == self).map_or("text", |named| named.0),
            ),
        }
    }
}

/// The lengths of subnets, in bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Prefixes {
    pub v4: u8,
    pub v6: u8,
}

impl Prefixes {
    /// What one network or one subscriber is given.
    const USUAL_V6: u8 = 64;

    pub fn v4_mask(self) -> u32 {
        !u32::MAX.unbounded_shr(self.v4.into())
    }

    pub fn v6_mask(self) -> u128 {
        !u128::MAX.unbounded_shr(self.v6.into())
    }
}

impl FromStr for Prefixes {
    type Err = ();

    /// Reads `24` or `24/48`.
    fn from_str(lengths: &str) -> Result<Self, ()> {
        let length = |text: &str, most: u8| {
            text.parse().ok().filter(|&bits| bits <= most && !text.starts_with('+')).ok_or(())
        };
        match lengths.split_once('/') {
            Some((v4, v6)) => Ok(Prefixes { v4: length(v4, 32)?, v6: length(v6, 128)? }),
            None => Ok(Prefixes { v4: length(lengths, 32)?, v6: Prefixes::USUAL_V6 }),
        }
    }
}

/// A column of the key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Column {
    /// For headers.
    pub name: String,
    /// How it is held, which follows from its type and is all that counting needs to know.
    pub values: ValueType,
    pub field_type: FieldType,
}

impl Column {
    pub fn new(name: impl Into<String>, field_type: FieldType) -> Self {
        Column { name: name.into(), values: field_type.held_as(), field_type }
    }
}

/// What a job's raw keys stand for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct KeyType {
    /// With more than one, each key is a text in the form that this module defines.
    pub columns: Vec<Column>,
    /// The fields of `--each`. If there are any, a key's first column says which, and its second
    /// has that field's type.
    pub each: Vec<Column>,
    /// The text of `--missing`. A column that is not held as text holds it as the empty text.
    pub missing: Option<String>,
}

/// One column of a key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value<'a> {
    /// Bytes, which need not be UTF-8.
    Text(Cow<'a, [u8]>),
    /// An integer.
    Int(i64),
    /// An address.
    Ip(IpAddr),
}

/// Room for an integer or an address in a column, with every byte escaped.
pub(crate) type ColumnRoom = [u8; 40];

/// Writes an integer as a column at the start of `room`, and returns its length.
#[inline(always)]
pub(crate) fn write_int(int: i64, room: &mut ColumnRoom) -> usize {
    /// How any integer of up to three bytes starts: the sign, and four zeros.
    const SMALL: [u8; 9] = [0x80, ESCAPE, 1, ESCAPE, 1, ESCAPE, 1, ESCAPE, 1];
    let bytes = (int ^ i64::MIN).to_be_bytes();
    if int >> 24 != 0 {
        return write_escaped(&bytes, room, 0);
    }
    room[..SMALL.len()].copy_from_slice(&SMALL);
    write_escaped(&bytes[5..], room, SMALL.len())
}

/// The same for an address.
#[inline(always)]
pub(crate) fn write_ip(ip: IpAddr, room: &mut ColumnRoom) -> usize {
    room[0] = if ip.is_ipv4() { 4 } else { 6 };
    match ip {
        IpAddr::V4(ip) => write_escaped(&ip.octets(), room, 1),
        IpAddr::V6(ip) => write_escaped(&ip.octets(), room, 1),
    }
}

/// Writes `bytes` as a column from `end` on, and returns its end. It may overwrite one more byte, as those of
/// numbers need escapes too often for a branch.
#[inline(always)]
pub(crate) fn write_escaped(bytes: &[u8], room: &mut [u8], mut end: usize) -> usize {
    for &byte in bytes {
        room[end..end + 2].copy_from_slice(&[byte.max(ESCAPE), byte.wrapping_add(1)]);
        end += 1 + usize::from(byte <= ESCAPE);
    }
    end
}

/// Appends column number `index`, from 0, to the key being built at the end of `out`.
#[cfg(test)]
pub(crate) fn push(out: &mut Vec<u8>, index: usize, value: &Value) {
    if index > 0 {
        out.push(SEPARATOR);
    }
    let mut room = [0; _];
    let len = match *value {
        Value::Text(ref text) => return push_escaped(out, text),
        Value::Int(int) => write_int(int, &mut room),
        Value::Ip(ip) => write_ip(ip, &mut room),
    };
    out.extend_from_slice(&room[..len]);
}

/// The length of a text as a column.
#[inline]
pub(crate) fn escaped_len(text: &[u8]) -> usize {
    text.len() + memchr::memchr2_iter(SEPARATOR, ESCAPE, text).count()
}

/// Appends a text as a column.
pub(crate) fn push_escaped(out: &mut Vec<u8>, text: &[u8]) {
    let start = out.len();
    out.resize(start + escaped_len(text) + 1, 0);
    let end = write_escaped(text, out, start);
    out.truncate(end);
}

pub(crate) fn unescape(column: &[u8]) -> Cow<'_, [u8]> {
    if !column.contains(&ESCAPE) {
        return Cow::Borrowed(column);
    }
    let mut bytes = column.iter().copied();
    let plain = std::iter::from_fn(|| match bytes.next()? {
        ESCAPE => Some(bytes.next()?.wrapping_sub(1)),
        byte => Some(byte),
    });
    Cow::Owned(plain.collect())
}

impl KeyType {
    pub fn single(values: ValueType) -> Self {
        Self::uniform(values, ["key".into()])
    }

    /// Columns that all have one type.
    pub fn uniform(values: ValueType, names: impl IntoIterator<Item = String>) -> Self {
        let columns = names.into_iter().map(|name| Column::new(name, values.into())).collect();
        KeyType { columns, ..KeyType::default() }
    }

    /// How the first column is held.
    pub fn leading(&self) -> ValueType {
        self.columns.first().map_or(ValueType::Text, |column| column.values)
    }

    /// Whether most keys are numbers.
    pub fn is_numeric(&self) -> bool {
        self.leading() != ValueType::Text && self.columns.len() == 1
    }

    /// The length of the first column's buckets, if it is a time.
    pub fn leading_bucket(&self) -> Option<Bucket> {
        self.columns.first()?.field_type.bucket()
    }

    /// The type of every column, if they are all alike and print as they are held.
    pub fn plain_type(&self) -> Option<ValueType> {
        let is_plain = |column: &Column| {
            column.values == self.leading()
                && !matches!(
                    column.field_type,
                    FieldType::Time(_) | FieldType::Subnet(_) | FieldType::Decimal
                )
        };
        (self.each.is_empty() && self.columns.iter().all(is_plain)).then(|| self.leading())
    }

    /// The columns of `key` as they are printed. A time or a subnet is a text.
    pub fn values<'a>(&'a self, key: RawKey<'a>) -> impl Iterator<Item = Value<'a>> {
        self.held_values(key).map(|(field_type, value)| field_type.show(value))
    }

    /// Each column of `key` that holds a time of day, and whether that has an offset.
    pub fn offsets<'a>(&'a self, key: RawKey<'a>) -> impl Iterator<Item = (usize, bool)> {
        self.held_values(key).enumerate().filter_map(|(column, held)| match held {
            (FieldType::Time(Bucket::Seconds(_)), Value::Int(key)) => {
                Some((column, TimeKey(key).start().offset.is_some()))
            }
            _ => None,
        })
    }

    /// The columns of `key` as they are held, each with its type.
    pub fn held_values<'a>(&'a self, key: RawKey<'a>) -> impl Iterator<Item = (FieldType, Value<'a>)> {
        let joined = match key {
            RawKey::Text(text) if self.columns.len() > 1 => Some(text),
            _ => None,
        };
        let place = joined.and_then(|text| text.first()?.checked_sub(FIRST_FIELD));
        let field = place.and_then(|place| self.each.get(usize::from(place)));
        let mut parts = joined.map(|text| text.split(|&byte| byte == SEPARATOR));
        self.columns.iter().enumerate().map_while(move |(index, column)| {
            let column = field.filter(|_| index > 0).unwrap_or(column);
            let value = match &mut parts {
                Some(parts) => column_value(column.values, unescape(parts.next()?)),
                None => single_value(column.values, key),
            };
            let value = match (value, field, &self.missing) {
                (_, Some(field), _) if index == 0 => Value::Text(field.name.as_bytes().into()),
                (Value::Text(_), _, Some(missing)) if column.values != ValueType::Text => {
                    Value::Text(missing.as_bytes().into())
                }
                (value, ..) => value,
            };
            Some((column.field_type, value))
        })
    }
}

fn single_value(values: ValueType, key: RawKey<'_>) -> Value<'_> {
    match (values, key) {
        (ValueType::Ip, RawKey::Number(bits)) => Value::Ip(Ipv4Addr::from(bits as u32).into()),
        (_, RawKey::Number(int)) => Value::Int(int),
        (_, RawKey::Text(text)) => match (values, <[u8; 16]>::try_from(text)) {
            (ValueType::Ip, Ok(octets)) => Value::Ip(Ipv6Addr::from(octets).into()),
            _ => Value::Text(Cow::Borrowed(text)),
        },
    }
}

fn column_value(values: ValueType, bytes: Cow<'_, [u8]>) -> Value<'_> {
    let typed = match (values, &*bytes) {
        (ValueType::Int, int) => {
            int.try_into().ok().map(|int| Value::Int(i64::from_be_bytes(int) ^ i64::MIN))
        }
        (ValueType::Ip, [4, octets @ ..]) => <[u8; 4]>::try_from(octets).ok().map(|ip| Value::Ip(ip.into())),
        (ValueType::Ip, [6, octets @ ..]) => <[u8; 16]>::try_from(octets).ok().map(|ip| Value::Ip(ip.into())),
        _ => None,
    };
    typed.unwrap_or(Value::Text(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs_keep_order_and_values(values: ValueType, ascending: &[Value]) {
        let key_type = KeyType::uniform(values, ["a".into(), "b".into()]);
        let mut previous = None;
        for a in ascending {
            for b in ascending {
                let mut key = Vec::new();
                push(&mut key, 0, a);
                push(&mut key, 1, b);
                assert!(key_type.values(RawKey::Text(&key)).eq([a.clone(), b.clone()]));
                assert!(previous.as_ref() < Some(&key), "{a:?} {b:?}");
                previous = Some(key);
            }
        }
    }

    #[test]
    fn keys_sort_column_by_column() {
        let texts = ["", "\0", "\0\0", "\x01", "\x02", "a", "a\0", "a\x01b", "ab"];
        pairs_keep_order_and_values(ValueType::Text, &texts.map(|text| Value::Text(text.as_bytes().into())));
        pairs_keep_order_and_values(ValueType::Int, &[i64::MIN, -1, 0, 1, 256, i64::MAX].map(Value::Int));
        let ips = ["0.0.0.0", "1.0.0.1", "10.0.0.2", "255.0.0.0", "::", "::1", "2001:db8::1"];
        pairs_keep_order_and_values(ValueType::Ip, &ips.map(|ip| Value::Ip(ip.parse().unwrap())));
    }
}
