use std::fs::File;

use super::*;
use crate::batch::OwnedKey;
use crate::options::{Kind, WordRules};

fn with_list(kind: Kind, list: impl Into<Vec<u8>>) -> KeySpec {
    KeySpec { kind, stop_lists: vec![list.into()], ..KeySpec::default() }
}

fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(Box::new(File::open(path)?))
}

/// What the first list holds, as it would be printed, sorted.
fn listed(spec: &KeySpec) -> Result<Vec<String>, String> {
    let (extractor, mut all) = (Extractor::new(spec).unwrap(), Vec::new());
    let show = |key: RawKey| match key {
        RawKey::Text(text) if extractor.key_type().leading() == ValueType::Text => {
            String::from_utf8_lossy(text).into()
        }
        key => address(key).unwrap().to_string(),
    };
    let mut sink = |listed: Listed| {
        match listed {
            Listed::Keys(batch) => all.extend(batch.iter().map(|(key, _)| show(key))),
            Listed::Range(range) => all.push(range.to_string()),
        }
        Ok(())
    };
    extractor
        .read_list(List::all(spec).next().unwrap(), &open, MIB, &mut sink)
        .map_err(|error| error.to_string())?;
    all.sort();
    Ok(all)
}

#[test]
fn a_list_gives_the_same_keys_however_it_is_saved() {
    let filler = "un\n".repeat(lines::BLOCK);
    let utf16: Vec<u8> = "\u{feff}THÉ\r\nun".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let late = |word: &[u8]| [filler.as_bytes(), word, filler.as_bytes()].concat();
    for list in [
        "Thé\nun\n".into(),
        "\u{feff}\r\nthé\run".into(),
        utf16,
        b"th\xe9, un".into(),
        late(b"th\xe9\n"),
        late("thé\n".as_bytes()),
    ] {
        let spec =
            KeySpec { encoding: Some("latin1".into()), ..with_list(Kind::Words(WordRules::default()), list) };
        let mut keys = listed(&spec).unwrap();
        keys.dedup();
        assert_eq!(keys, ["thé", "un"]);
    }
}

#[test]
fn what_is_no_key_is_refused() {
    let refused = [
        (Kind::Words(WordRules::default()), &b"th\xe9"[..], "not UTF-8"),
        (Kind::Ips, b"localhost", "localhost"),
        (Kind::Ips, b"172.16.0.0/33", "\"172.16.0.0/33\" is not a range"),
        (Kind::Ips, b"172.16.0.0/255.0.255.0", "is not a range"),
        (Kind::Ips, b"172.16.0.9-172.16.0.1", "is not a range"),
        (Kind::Text, &vec![b'x'; 2 * MIB], "a line is longer than 1M"),
    ];
    for (kind, list, cause) in refused {
        let message = listed(&with_list(kind, list)).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn ranges_are_read_as_lists_write_them() {
    let lists = [
        (Kind::Ips, "; ours\n # all\n010.0.0.1\n 172.16.9.9/12 ; office\n", "10.0.0.1 172.16.0.0/12"),
        (Kind::Ips, "172.016.000.000/255.240.0.0\nFD00::/8\n", "172.16.0.0/12 fd00::/8"),
        (Kind::Ips, "10.0.0.4 - 10.0.0.9\n10.1.1.1 - - [02/Jan]\n", "10.0.0.4/30 10.0.0.8/31 10.1.1.1"),
        (Kind::FindIps, "deny 10.0.0.1, 10.8.0.0/16,::1 10.9.9.9/tcp;", "10.0.0.1 10.8.0.0/16 10.9.9.9 ::1"),
        (Kind::Text, "10.0.0.0/8\n#x", "#x 10.0.0.0/8"),
    ];
    for (kind, list, expected) in lists {
        assert_eq!(listed(&with_list(kind, list)).unwrap().join(" "), expected);
    }
}

#[test]
fn lists_that_do_not_fit_name_a_memory_that_does_and_is_not_twice_too_much() {
    let texts: String = (0..200_000).map(|number| format!("key {number}\n")).collect();
    let ranges: String =
        (0..300_000u32).map(|number| format!("{}/28\n", std::net::Ipv4Addr::from(number << 8))).collect();
    for spec in [with_list(Kind::Text, texts), with_list(Kind::Ips, ranges)] {
        let extractor = Extractor::new(&spec).unwrap();
        let load = |memory| Lists::load(&extractor, &open, memory, true).unwrap();
        let Loaded::TooLarge { needs: Some(needs) } = load(2 * MIB) else { panic!("it fits") };
        assert!(matches!(load(needs), Loaded::Fit(lists) if lists.memory() < needs));
        assert!(matches!(load(needs / 2), Loaded::TooLarge { .. }));
    }
}

#[test]
fn overlapping_ranges_and_repeated_keys_each_get_their_total() {
    let extractor = Extractor::new(&KeySpec { kind: Kind::Ips, ..KeySpec::default() }).unwrap();
    let typed =
        ["0.0.0.9/30", "0.0.0.9", "0.0.0.0/0", "0.0.0.11-0.0.0.13", "::/0", "0.0.0.9:80", "0.0.0.9/32"];
    let lookup = Lookup::new(&extractor, &typed.map(Vec::from)).unwrap();
    let mut tally = vec![0; lookup.tally_len()];
    for number in 7..15 {
        RawKey::Number(number).as_batch(1 << (number - 7), |batch| lookup.add(batch, &mut tally));
    }
    RawKey::Text(&[0xff; 16]).as_batch(1000, |batch| lookup.add(batch, &mut tally));
    let expected = [
        ("0.0.0.8/30", 30),
        ("0.0.0.9", 4),
        ("0.0.0.0/0", 255),
        ("0.0.0.11-0.0.0.13", 112),
        ("::/0", 1000),
        ("0.0.0.9", 4),
        ("0.0.0.9/32", 4),
    ];
    assert_eq!(
        lookup.rows(&tally).collect::<Vec<_>>(),
        expected.map(|(key, count)| (OwnedKey::Text(key.into()), count))
    );
}
