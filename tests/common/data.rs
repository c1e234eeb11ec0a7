//! Seeded inputs whose counts are known from a plain map.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use hashtally::{KeySpec, Kind, Order, Report};

/// What the keys look like.
#[derive(Clone, Copy, Debug)]
pub enum Family {
    Ips,
    /// IPv4 and IPv6.
    MixedIps,
    Ipv6,
    /// All multiples of 1000.
    StridedIps,
    /// Around zero.
    DenseInts,
    SparseInts,
    /// From 1 to 40 bytes, with NULs and long common prefixes.
    Texts,
    Urls,
    /// URLs that are mostly their start.
    Pages,
    /// A few hundred directories, of up to 100 bytes, and some keys without one.
    Paths,
    /// `/item/N`, on which fxhash collides in all 64 bits.
    Items,
    /// A few of up to 1 MiB among short ones.
    Giants,
}

/// How often, and in what order, keys occur.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Distinct,
    Uniform,
    /// Uniform, with each key about six times.
    Repeating,
    Skewed,
    /// Nine in ten records are one key.
    Giant,
    Sorted,
    /// Skewed, with other keys the commonest in each quarter.
    Drifting,
}

impl Family {
    /// All but `Giants`, which only a few records can afford, and `Pages`, which only ranges tell from `Urls`.
    pub const ALL: [Family; 10] = {
        use Family::*;
        [Ips, MixedIps, Ipv6, StridedIps, DenseInts, SparseInts, Texts, Urls, Paths, Items]
    };

    fn key(self, id: u64) -> Key {
        let bits = mix(id);
        match self {
            Family::MixedIps if id.is_multiple_of(3) => Family::Ipv6.key(id),
            Family::Ipv6 => Key::Ip(Ipv6Addr::from(1 << 125 | u128::from(bits)).into()),
            Family::Ips | Family::MixedIps => Key::Ip(Ipv4Addr::from(bits as u32).into()),
            Family::StridedIps => Key::Ip(Ipv4Addr::from((bits % 4_294_967) as u32 * 1000).into()),
            Family::DenseInts => Key::Int(id as i64 - 100),
            Family::SparseInts => {
                Key::Int([i64::MIN, i64::MAX, 0].get(id as usize).map_or(bits as i64, |&edge| edge))
            }
            Family::Texts => Key::Text(format!(
                "{}{}{}",
                "k".repeat(bits as usize % 30),
                id / 4,
                "\0".repeat(id as usize % 4)
            )),
            Family::Urls => Key::Text(format!("https://host{}.example/{bits:x}/{:x}", bits % 9, mix(bits))),
            Family::Pages => Key::Text(format!("https://www.shop{}.example/catalogue/items/{id}", bits % 9)),
            Family::Paths if id.is_multiple_of(50) => Key::Text(format!("{id}")),
            Family::Paths => Key::Text(format!(
                "/srv/files/{}{}/{id}",
                "part/".repeat((bits % 30).pow(2) as usize / 50),
                bits % 23
            )),
            Family::Items => Key::Text(format!("/item/{id}")),
            Family::Giants if id.is_multiple_of(100) => {
                let filler =
                    (0..1u64 << 16).map(|i| format!("{:016x}", mix(i + id / 200))).collect::<String>();
                Key::Text(format!("{}{id:08}", &filler[..(1 << 20) - 8 - id as usize % 300 * 4000]))
            }
            Family::Giants => Key::Text(format!("{bits:x}")),
        }
    }
}

impl Shape {
    pub const ALL: [Shape; 7] = [
        Shape::Distinct,
        Shape::Uniform,
        Shape::Repeating,
        Shape::Skewed,
        Shape::Giant,
        Shape::Sorted,
        Shape::Drifting,
    ];

    fn id(self, index: u64, len: u64, random: u64) -> u64 {
        let skewed = (len as f64 * 4.0).powf((random >> 11) as f64 / (1u64 << 53) as f64) as u64;
        match self {
            Shape::Distinct => index,
            Shape::Uniform | Shape::Sorted => random % len,
            Shape::Repeating => random % (len / 6 + 1),
            Shape::Skewed => skewed,
            Shape::Giant => {
                if random.is_multiple_of(10) {
                    index
                } else {
                    5
                }
            }
            Shape::Drifting => skewed + index * 4 / len * len * 4,
        }
    }
}

pub fn mix(mut x: u64) -> u64 {
    for _ in 0..3 {
        x = (x ^ x >> 31).wrapping_add(1).wrapping_mul(0xd6e8_feb8_6659_fd93);
    }
    x ^ x >> 32
}

/// These order as the rows of a report do.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Ip(IpAddr),
    Int(i64),
    Text(String),
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Key::Ip(ip) => ip.fmt(f),
            Key::Int(int) => int.fmt(f),
            Key::Text(text) => text.fmt(f),
        }
    }
}

/// An input of a key a line, each followed by a weight if it is weighted.
pub struct Data {
    pub text: Vec<u8>,
    counts: BTreeMap<Key, u64>,
    recipe: (Family, Shape, usize, bool, u64),
}

impl fmt::Debug for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.recipe.fmt(f)
    }
}

impl Data {
    pub fn new(family: Family, shape: Shape, len: usize, weighted: bool, seed: u64) -> Self {
        use std::io::Write;
        let random = |index: u64| mix(mix(seed) ^ index);
        let mut keys: Vec<_> =
            (0..len as u64).map(|index| family.key(shape.id(index, len as u64, random(index)))).collect();
        if let Shape::Sorted = shape {
            keys.sort();
        }
        let (mut text, mut records) = (Vec::new(), Vec::new());
        for (index, key) in keys.into_iter().enumerate() {
            let weight = if weighted { [0, 1, 1, 2, 1 << 33][random(!index as u64) as usize % 5] } else { 1 };
            if weighted { writeln!(text, "{key} {weight}") } else { writeln!(text, "{key}") }.unwrap();
            records.push((key, weight));
        }
        // Sorting first makes the map quick to build.
        records.sort_unstable();
        let sum = |equal: &[(Key, u64)]| (equal[0].0.clone(), equal.iter().map(|record| record.1).sum());
        Data {
            text,
            counts: records.chunk_by(|a, b| a.0 == b.0).map(sum).collect(),
            recipe: (family, shape, len, weighted, seed),
        }
    }

    /// Adds the records of `more`.
    pub fn extend(&mut self, more: &Data) {
        self.text.extend(&more.text);
        more.counts.iter().for_each(|(key, count)| *self.counts.entry(key.clone()).or_insert(0) += count);
    }

    /// Makes the input so many copies of itself.
    pub fn repeat(&mut self, times: u64) {
        self.text = self.text.repeat(times as usize);
        self.counts.values_mut().for_each(|count| *count *= times);
    }

    pub fn spec(&self) -> KeySpec {
        let (family, _, _, weighted, _) = self.recipe;
        let kind = match family.key(1) {
            Key::Ip(_) => Kind::Ips,
            Key::Int(_) => Kind::Ints,
            Key::Text(_) => Kind::Text,
        };
        let (fields, weight) = if weighted { (vec!["1".into()], Some("2".into())) } else { (vec![], None) };
        KeySpec { kind, fields, weight, ..KeySpec::default() }
    }

    pub fn counted(&self) -> u64 {
        self.counts.values().sum()
    }

    pub fn distinct(&self) -> u64 {
        self.counts.len() as u64
    }

    /// The number of keys counted at least `count` times.
    pub fn at_least(&self, count: u64) -> u64 {
        self.counts.values().filter(|&&found| found >= count).count() as u64
    }

    /// Checks that `tsv` holds the rows that `report` asks for, and no others.
    #[track_caller]
    pub fn assert_report(&self, tsv: &[u8], report: &Report, context: &str) {
        let mut rows: Vec<_> = self.counts.iter().filter(|(_, count)| **count >= report.min_count).collect();
        match report.order {
            Order::Count => rows.sort_by_key(|(_, count)| !**count),
            Order::CountAscending => rows.sort_by_key(|(_, count)| **count),
            Order::Key | Order::Unsorted => {}
        }
        let mut expected: Vec<_> = rows.iter().map(|(key, count)| format!("{count}\t{key}\n")).collect();
        let mut found: Vec<_> = str::from_utf8(tsv).unwrap().split_inclusive('\n').collect();
        assert_eq!(
            found.len() as u64,
            report.top.unwrap_or(u64::MAX).min(expected.len() as u64),
            "rows: {context}"
        );
        if report.order == Order::Unsorted {
            // Any rows may come first, but each only once.
            found.sort_unstable();
            expected.retain(|row| found.binary_search(&row.as_str()).is_ok());
            expected.sort_unstable();
            assert_eq!(found.len(), expected.len(), "rows that are wrong or repeated: {context}");
        }
        let wrong = found.iter().zip(&expected).position(|(found, expected)| found != expected);
        if let Some(at) = wrong {
            panic!("row {at} is {:.200}, not {:.200}: {context}", found[at], expected[at]);
        }
    }
}
