//! The fuzz target for lists of keys.

use std::io;
use std::net::IpAddr;

use super::{List, Listed, Lists, Loaded, OpenList};
use crate::batch::RawKey;
use crate::extract::Extractor;
use crate::options::{KeySpec, Kind};
use crate::sys::MIB;

/// Reads all but the first byte, which picks the options, as a stop list. It must stop all that it holds.
pub fn lists(data: &[u8]) {
    let Some((&options, text)) = data.split_first() else { return };
    let spec = KeySpec {
        kind: [Kind::Ips, Kind::FindIps, Kind::Ints, Kind::Text][usize::from(options % 4)],
        split: (options & 4 != 0).then(|| ",".into()),
        subnet: (options & 8 != 0 && options % 4 < 2).then(|| "24".into()),
        encoding: (options & 16 != 0).then(|| "shift_jis".into()),
        stop_lists: vec![text.into()],
        ..KeySpec::default()
    };
    let (extractor, open): (_, &OpenList) =
        (Extractor::new(&spec).unwrap(), &|_| Err(io::ErrorKind::NotFound.into()));
    let Ok(Loaded::Fit(lists)) = Lists::load(&extractor, open, 32 * MIB, true) else { return };
    let is_stopped = |key: RawKey| !lists.allows(key, &mut Vec::new());
    let mut check = |listed: Listed| {
        match listed {
            Listed::Keys(keys) => assert!(keys.iter().all(|(key, _)| is_stopped(key))),
            Listed::Range(range) => {
                assert!([range.network(), range.broadcast()].iter().all(|edge| match edge {
                    IpAddr::V4(edge) => is_stopped(RawKey::Number(edge.to_bits().into())),
                    IpAddr::V6(edge) => is_stopped(RawKey::Text(&edge.octets())),
                }))
            }
        }
        Ok(())
    };
    extractor.read_list(List::StopText(text, 1), open, MIB, &mut check).unwrap();
}
