//! Whole passes, checked against the text that went in.

use std::fs;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::thread;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::*;
use crate::format::Parser;
use crate::options::Layout;
use crate::sys::MIB;

fn reading(chunk_size: usize) -> Reading {
    Reading {
        boundary: Boundary::after(b"\n"),
        chunk_size,
        max_record: MIB,
        decoders: 2,
        decoder_memory: 64 * MIB,
        decoder_share: 1,
    }
}

#[derive(Debug)]
struct Seen {
    start: Position,
    rank: u64,
    mid_record: bool,
    text: Vec<u8>,
}

/// Every chunk of a pass, in the order of the input.
fn drain(pass: &Pass<'_>, threads: usize) -> Result<Vec<Seen>> {
    let read = || {
        let (mut reader, mut seen) = (pass.reader()?, Vec::new());
        while let Some(chunk) = reader.next()? {
            let text = chunk.text().to_vec();
            seen.push(Seen { start: chunk.start, rank: chunk.rank, mid_record: chunk.mid_record, text });
            chunk.padded.fill(b'\n');
        }
        Ok(seen)
    };
    let shares: Result<Vec<_>> = thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(read)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let mut seen: Vec<_> = shares?.into_iter().flatten().collect();
    seen.sort_by_key(|chunk| chunk.start);
    Ok(seen)
}

fn text_of(input: &Input, reading: Reading) -> Result<Vec<u8>> {
    Ok(drain(&input.pass(reading, &Progress::default())?, 3)?
        .into_iter()
        .flat_map(|chunk| chunk.text)
        .collect())
}

fn open(sources: impl IntoIterator<Item = Source>) -> Input {
    Input::open(sources.into_iter().collect(), &KeySpec::default()).unwrap()
}

fn piped(bytes: &[u8]) -> Source {
    Source::Reader { name: "pipe".into(), reader: Box::new(Cursor::new(bytes.to_vec())) }
}

fn saved(folder: &TempDir, name: &str, bytes: &[u8]) -> PathBuf {
    let path = folder.path().join(name);
    fs::write(&path, bytes).unwrap();
    path
}

/// The outcome of reading `bytes` from a file and from a pipe.
fn both_ways(bytes: &[u8], spec: &KeySpec, reading: &Reading) -> [Result<Vec<u8>>; 2] {
    let folder = TempDir::new().unwrap();
    [saved(&folder, "file", bytes).into(), piped(bytes)]
        .map(|source| text_of(&Input::open(vec![source], spec)?, reading.clone()))
}

fn numbered_lines(count: usize) -> Vec<u8> {
    (0..count).flat_map(|n| format!("line {}\n", n * n).into_bytes()).collect()
}

fn gzip(text: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

fn zstd(text: &[u8]) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.include_checksum(true).unwrap();
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

fn xz(text: &[u8]) -> Vec<u8> {
    liblzma::encode_all(text, 1).unwrap()
}

fn bzip2(text: &[u8]) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

fn lz4(text: &[u8]) -> Vec<u8> {
    let info = lz4_flex::frame::FrameInfo::new().content_checksum(true);
    let mut encoder = lz4_flex::frame::FrameEncoder::with_frame_info(info, Vec::new());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

type Compress = fn(&[u8]) -> Vec<u8>;
const FORMATS: [(&str, Compress); 5] =
    [("gzip", gzip), ("zstd", zstd), ("xz", xz), ("bzip2", bzip2), ("lz4", lz4)];

fn texts() -> impl Strategy<Value = String> {
    let parts =
        prop::sample::select(vec!["a", "bc", "\n", " ", "，", "界", "\r\n", "xxxxxxxxxxxxxxxxxxxxxxx"]);
    prop::collection::vec(parts, 0..60).prop_map(|parts| parts.concat())
}

fn boundary(has_separators: bool) -> (Boundary, &'static [char]) {
    match has_separators {
        true => (Boundary { after_wide: vec!['，'], ..Boundary::after(b"\n ") }, &['\n', ' ', '，']),
        false => (Boundary::after(b"\n"), &['\n']),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn chunks_tile_each_source_and_end_on_boundaries(
        sources in prop::collection::vec((texts(), 0..3, any::<bool>()), 1..4),
        chunk_size in 1..40usize,
        threads in 1..5usize,
        has_separators: bool,
        is_ordered: bool,
    ) {
        let folder = TempDir::new().unwrap();
        let mut stored = 0;
        let input = open(sources.iter().enumerate().map(|(index, (text, way, is_marked))| {
            let bytes = [if *is_marked { "\u{feff}" } else { "" }, text].concat().into_bytes();
            let bytes = if *way == 2 { gzip(&bytes) } else { bytes };
            stored += bytes.len() as u64;
            if *way == 1 { piped(&bytes) } else { saved(&folder, &index.to_string(), &bytes).into() }
        }));
        let (boundary, ends) = boundary(has_separators);
        let pass = input.pass(Reading { boundary, ..reading(chunk_size) }, &Progress::default()).unwrap();
        let pass = if is_ordered { pass.ordered() } else { pass };
        let mut seen = drain(&pass, threads).unwrap();
        prop_assert_eq!(pass.stored_bytes_read(), stored);
        if is_ordered {
            seen.sort_by_key(|chunk| chunk.rank);
            prop_assert!(seen.iter().map(|chunk| chunk.rank).eq(0..seen.len() as u64));
            prop_assert!(seen.is_sorted_by_key(|chunk| chunk.start.source));
        }
        for (source, (text, ..)) in sources.iter().enumerate() {
            let mut before = String::new();
            for chunk in seen.iter().filter(|chunk| chunk.start.source == source && !chunk.text.is_empty()) {
                prop_assert!(before.is_empty() || before.ends_with(ends));
                prop_assert_eq!(chunk.mid_record, !before.is_empty() && !before.ends_with('\n'));
                let place = input.place(chunk.start);
                prop_assert_eq!(place.offset, before.len() as u64);
                prop_assert_eq!(place.line, Some(1 + before.matches('\n').count() as u64));
                before += str::from_utf8(&chunk.text).unwrap();
            }
            prop_assert_eq!(&before, text);
        }
    }

    #[test]
    fn only_its_length_decides_whether_a_record_is_too_long(
        text in texts(),
        chunk_size in 1..200usize,
        max_record in 20..120usize,
        has_separators: bool,
    ) {
        let (boundary, ends) = boundary(has_separators);
        let fits = |record: &str| record.len() - usize::from(record.ends_with(ends)) <= max_record;
        let reading = Reading { boundary, max_record, ..reading(chunk_size) };
        for outcome in both_ways(text.as_bytes(), &KeySpec::default(), &reading) {
            prop_assert_eq!(outcome.is_ok(), text.split_inclusive(ends).all(fits));
            prop_assert!(outcome.map_or_else(|error| error.to_string().contains("--max-key"), |read| read == text.as_bytes()));
        }
    }

    #[test]
    fn ranges_that_tile_a_file_share_out_its_records(
        text in texts(),
        mut cuts in prop::collection::vec(prop_oneof![0..6u64, 0..300u64], 0..6),
        chunk_size in 1..40usize,
        is_marked: bool,
        is_compressed: bool,
    ) {
        let folder = TempDir::new().unwrap();
        let bytes = [if is_marked { "\u{feff}" } else { "" }, &text].concat().into_bytes();
        let bytes = if is_compressed { gzip(&bytes) } else { bytes };
        let path = saved(&folder, "file", &bytes);
        cuts.extend([0, bytes.len() as u64]);
        cuts.sort_unstable();
        let (mut read, mut stored) = (Vec::new(), 0);
        for range in cuts.windows(2) {
            let input = open([Source::Range { path: path.clone(), start: range[0], end: range[1] }]);
            let share = text_of(&input, reading(chunk_size)).unwrap();
            prop_assert!(share.is_empty() || read.is_empty() || read.ends_with(b"\n"));
            read.extend(share);
            stored += input.stored_bytes().unwrap();
        }
        prop_assert_eq!(read, text.as_bytes());
        prop_assert_eq!(stored, bytes.len() as u64);
    }
}

#[test]
fn every_member_is_read_even_if_empty_or_ending_mid_line() {
    let text = numbered_lines(20_000);
    for (name, compress) in FORMATS {
        let stored = [&text[..3], &[], &text[3..150_000], &text[150_000..]].map(compress).concat();
        for outcome in both_ways(&stored, &KeySpec::default(), &reading(5000)) {
            assert!(outcome.unwrap() == text, "{name}");
        }
    }
}

#[test]
fn gzip_members_of_any_level_and_header_may_end_at_the_edge_of_the_window() {
    let text = numbered_lines(60_000);
    let member = |(level, len): (u32, usize)| {
        let header = flate2::GzBuilder::new().filename("a.log").comment("rotated").extra(vec![7; len % 300]);
        let mut encoder = header.write(Vec::new(), flate2::Compression::new(level));
        // A flush ends a block, and leaves an empty one.
        text[..len]
            .chunks(50_000)
            .for_each(|part| encoder.write_all(part).and_then(|()| encoder.flush()).unwrap());
        encoder.finish().unwrap()
    };
    let lens = [(128 << 10) - 1, 128 << 10, 1, (128 << 10) + 1, 224 << 10, 32 << 10];
    let members = || [0, 1, 6, 9].into_iter().flat_map(|level| lens.map(|len| (level, len)));
    let stored: Vec<_> = members().flat_map(member).collect();
    let expected: Vec<_> = members().flat_map(|(_, len)| &text[..len]).copied().collect();
    for outcome in both_ways(&stored, &KeySpec::default(), &reading(5000)) {
        assert!(outcome.unwrap() == expected);
    }
}

#[test]
fn padding_and_skippable_frames_are_passed_over() {
    let skippable = b"\x50\x2a\x4d\x18\x03\0\0\0abc".to_vec();
    for parts in [
        [gzip(b"a\n"), vec![0; 5000], gzip(b"b\n"), vec![0; 7]],
        [xz(b"a\n"), vec![0; 8], xz(b"b\n"), vec![0; 4]],
        [skippable.clone(), zstd(b"a\n"), zstd(b"b\n"), skippable.clone()],
        [skippable.clone(), lz4(b"a\n"), skippable.clone(), lz4(b"b\n")],
    ] {
        for outcome in both_ways(&parts.concat(), &KeySpec::default(), &reading(100)) {
            assert_eq!(outcome.unwrap(), b"a\nb\n");
        }
    }
}

#[test]
fn lz4_may_have_empty_blocks_and_joined_legacy_frames() {
    let block = |text: &[u8]| {
        let block = lz4_flex::block::compress(text);
        [&(block.len() as u32).to_le_bytes()[..], &block].concat()
    };
    let legacy = |text: &[u8]| [&lz4::LEGACY_MAGIC[..], &block(text)].concat();
    let plain = lz4_flex::frame::FrameEncoder::new(Vec::new()).finish().unwrap();
    let (header, end) = plain.split_at(7);
    let stored_empty = [0, 0, 0, 0x80];
    for stored in [
        [&legacy(b"a\n")[..], &lz4::LEGACY_MAGIC, &legacy(b"b\n")].concat(),
        [legacy(b"a\n"), lz4(b"b\n"), lz4::LEGACY_MAGIC.into()].concat(),
        [legacy(b""), block(b"a\nb\n")].concat(),
        [header, &stored_empty, &block(b"a\n"), &block(b""), &block(b"b\n"), &stored_empty, end].concat(),
    ] {
        for outcome in both_ways(&stored, &KeySpec::default(), &reading(100)) {
            assert_eq!(outcome.unwrap(), b"a\nb\n");
        }
        assert!(text_of(&open([piped(&stored[..stored.len() - 1])]), reading(100)).is_err());
    }
}

#[test]
fn a_directory_comes_in_bytewise_order_of_path_whatever_the_memory() {
    let folder = TempDir::new().unwrap();
    let mut names: Vec<_> =
        (0..3000).map(|n| format!("{:x}{}", n * 7919 % 4001, ["", ".gz", "-é"][n % 3])).collect();
    names.extend(["a.d/b", "a.d.txt", "a.d0", "a.d-", "a.d/c/d"].map(String::from));
    fs::create_dir_all(folder.path().join("a.d/c")).unwrap();
    for name in &names {
        saved(&folder, name, format!("{name}\n").as_bytes());
    }
    names.sort();
    for memory in [11 * MIB, 256 * MIB] {
        let input = Input::open_within(vec![folder.path().into()], &KeySpec::default(), memory).unwrap();
        assert!(input.paths().eq(names.iter().map(|name| folder.path().join(name))));
        assert!(text_of(&input, reading(64)).unwrap() == (names.join("\n") + "\n").as_bytes());
    }
    let too_little = Input::open_within(vec![folder.path().into()], &KeySpec::default(), 10 * MIB + 9000);
    assert!(matches!(too_little, Err(Error::Memory(_))));
}

#[test]
fn a_tap_is_shown_what_a_rereading_gives() {
    #[derive(Default)]
    struct Seen(Mutex<Vec<(usize, u64, Vec<u8>)>>);
    impl Tap for Seen {
        fn restart(&self) {
            lock(&self.0).clear();
        }

        fn text(&self, source: usize, offset: u64, text: &[u8]) -> Result<()> {
            lock(&self.0).push((source, offset, text.into()));
            Ok(())
        }
    }
    let (folder, text) = (TempDir::new().unwrap(), [&b"a,b\n"[..], &numbered_lines(900)].concat());
    let marked = [&b"\xef\xbb\xbf\0\0"[..], &text].concat();
    for layout in [Layout::Blanks, Layout::Csv { separator: None, header: true }] {
        let spec = KeySpec { layout, ..KeySpec::default() };
        let files = [saved(&folder, "plain", &marked), saved(&folder, "packed", &gzip(&marked))];
        let mut input =
            Input::open(files.iter().map(Source::from).chain([piped(&marked)]).collect(), &spec).unwrap();
        let seen = Arc::new(Seen::default());
        input.set_tap(seen.clone());
        text_of(&input, Reading { boundary: Parser::new(&spec).unwrap().boundary(), ..reading(700) })
            .unwrap();
        lock(&seen.0).sort();
        for source in 0..3 {
            let mut shown = Vec::new();
            for (_, offset, part) in lock(&seen.0).iter().filter(|part| part.0 == source) {
                assert_eq!(*offset, shown.len() as u64);
                shown.extend(part);
            }
            assert!(shown == text);
            let again =
                input.reread(source).map(|text| io::read_to_string(text.unwrap()).unwrap().into_bytes());
            assert!(again == (source < 2).then_some(shown));
        }
    }
}

#[test]
fn a_cut_anywhere_after_the_signature_fails() {
    for (name, compress) in FORMATS {
        let member = compress(&numbered_lines(12));
        let stored = member.repeat(2);
        for len in (10..stored.len()).filter(|&len| len != member.len()) {
            let error = text_of(&open([piped(&stored[..len])]), reading(64)).unwrap_err();
            assert!(matches!(&error, Error::Input { cause, .. } if cause.contains(name)), "{len}: {error}");
        }
    }
}

#[test]
fn a_flipped_bit_or_a_tail_of_other_bytes_never_gives_other_text() {
    let text = numbered_lines(12);
    for (name, compress) in FORMATS {
        let stored = compress(&text);
        for index in 10..stored.len() {
            let mut damaged = stored.clone();
            damaged[index] ^= 1 << (index % 8);
            assert!(
                text_of(&open([piped(&damaged)]), reading(64)).ok().is_none_or(|read| read == text),
                "{name}"
            );
        }
        let error = text_of(&open([piped(&[&stored, &b"more\n"[..]].concat())]), reading(64)).unwrap_err();
        assert!(
            error.to_string().starts_with(&format!("pipe, line 13: the {name} data is damaged")),
            "{error}"
        );
    }
}

#[test]
fn a_decoder_gets_what_its_header_asks_and_a_later_member_no_more() {
    let mut wide_zstd = zstd::Encoder::new(Vec::new(), 1).unwrap();
    wide_zstd.window_log(28).unwrap();
    wide_zstd.write_all(b"b\n").unwrap();
    let wide_xz = liblzma::encode_all(&b"b\n"[..], 4).unwrap();
    for (first, wide, window) in
        [(zstd(b"a\n"), wide_zstd.finish().unwrap(), 256 * MIB), (xz(b"a\n"), wide_xz, 4 * MIB)]
    {
        let read = |stored: &[u8]| {
            let input = open([piped(stored)]);
            let decoder_memory = input.decoder_memory();
            (decoder_memory, text_of(&input, Reading { decoder_memory, ..reading(64) }))
        };
        let (memory, outcome) = read(&wide);
        assert!((window..window + MIB).contains(&memory), "{memory}");
        assert_eq!(outcome.unwrap(), b"b\n");
        assert!(matches!(read(&[first, wide].concat()).1, Err(Error::Memory(_))));
    }
}

#[test]
fn marks_choose_the_encoding_over_the_option() {
    let text = "naïve 𝄞\n".repeat(900);
    let units = || format!("\u{feff}{text}").encode_utf16().collect::<Vec<_>>().into_iter();
    let little: Vec<u8> = units().flat_map(u16::to_le_bytes).collect();
    let spec = KeySpec { encoding: Some("latin1".into()), ..KeySpec::default() };
    for bytes in [
        gzip(&little),
        little,
        units().flat_map(u16::to_be_bytes).collect(),
        format!("\u{feff}{text}").into(),
    ] {
        for chunk_size in [1, 5000] {
            for outcome in both_ways(&bytes, &spec, &reading(chunk_size)) {
                assert!(outcome.unwrap() == text.as_bytes());
            }
        }
    }
}

#[test]
fn bytes_outside_the_encoding_fail_at_their_line() {
    let spec = KeySpec { encoding: Some("shift_jis".into()), ..KeySpec::default() };
    for (bytes, line) in [(&b"a\nb\n\x82\xff\nc\n"[..], 3), (b"\xff\xfea\0\n\0b", 2)] {
        for outcome in both_ways(bytes, &spec, &reading(64)) {
            assert!(matches!(outcome, Err(Error::Input { place, .. }) if place.line == Some(line)));
        }
    }
}

#[test]
fn raw_input_keeps_its_marks() {
    for bytes in [&b"\xef\xbb\xbfa\n"[..], b"\xff\xfea\0", b"PK\x03\x04"] {
        for outcome in both_ways(bytes, &KeySpec { raw: true, ..KeySpec::default() }, &reading(2)) {
            assert_eq!(outcome.unwrap(), bytes);
        }
    }
}

/// The second pass over a file of `stored` that `change` touches after the first.
fn second_pass(stored: &[u8], change: impl FnOnce(&Path)) -> Result<Vec<u8>> {
    let folder = TempDir::new().unwrap();
    let path = saved(&folder, "log", stored);
    let earlier = std::time::SystemTime::now() - std::time::Duration::from_secs(5);
    fs::File::open(&path).unwrap().set_modified(earlier).unwrap();
    let input = open([Source::from(&path)]);
    text_of(&input, reading(4096)).unwrap();
    change(&path);
    text_of(&input, reading(4096))
}

#[test]
fn a_log_that_only_grew_is_read_to_the_length_first_seen() {
    let text = numbered_lines(2000);
    for stored in [text.clone(), gzip(&text)] {
        let append =
            |path: &Path| fs::File::options().append(true).open(path).unwrap().write_all(&stored).unwrap();
        assert!(second_pass(&stored, append).unwrap() == text);
    }
}

#[test]
fn any_other_change_between_passes_fails() {
    let text = numbered_lines(2000);
    for stored in [text.clone(), gzip(&text)] {
        let message = |change: &dyn Fn(&Path)| second_pass(&stored, change).unwrap_err().to_string();
        let mut edited = stored.clone();
        edited[stored.len() / 2] ^= 1;
        assert!(message(&|path| fs::write(path, &edited).unwrap()).contains("it changed"));
        assert!(
            message(&|path| fs::write(path, [b"new\n", &stored[..]].concat()).unwrap())
                .contains("it changed")
        );
        assert!(message(&|path| fs::write(path, &stored[..100]).unwrap()).contains("it shrank"));
        let rotate = |path: &Path| {
            fs::rename(path, path.with_extension("1")).unwrap();
            fs::write(path, &stored).unwrap();
        };
        assert!(message(&rotate).contains("it was replaced"));
    }
}

#[test]
fn a_file_that_shrinks_during_a_pass_fails() {
    let folder = TempDir::new().unwrap();
    let path = saved(&folder, "log", &numbered_lines(2000));
    let input = open([Source::from(&path)]);
    let pass = input.pass(reading(100), &Progress::default()).unwrap();
    pass.reader().unwrap().next().unwrap();
    fs::write(&path, "short\n").unwrap();
    assert!(drain(&pass, 2).unwrap_err().to_string().contains("it shrank"));
}

#[test]
fn a_pipe_has_no_second_pass() {
    let input = open([piped(b"a\n")]);
    assert!(!input.rereadable());
    text_of(&input, reading(64)).unwrap();
    assert!(matches!(text_of(&input, reading(64)), Err(Error::Usage(_))));
}

#[test]
fn many_files_keep_their_order_and_the_first_missing_one_is_named() {
    let folder = TempDir::new().unwrap();
    let names: Vec<_> = (0..1100).map(|n| format!("{n}\n")).collect();
    let paths: Vec<_> = names.iter().map(|name| saved(&folder, name.trim(), name.as_bytes())).collect();
    assert!(
        text_of(&open(paths.iter().map(Source::from)), reading(64)).unwrap() == names.concat().as_bytes()
    );
    fs::remove_file(&paths[700]).unwrap();
    fs::remove_file(&paths[900]).unwrap();
    let error = Input::open(paths.iter().map(Source::from).collect(), &KeySpec::default()).err().unwrap();
    assert!(error.to_string().contains("/700:"), "{error}");
}

#[cfg(target_os = "linux")]
#[test]
fn stopping_frees_readers_that_wait_for_a_silent_pipe() {
    use std::os::fd::AsRawFd;

    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(&numbered_lines(500)).unwrap();
    let input = open([format!("/proc/self/fd/{}", reader.as_raw_fd()).into()]);
    let (sender, progressed) = std::sync::mpsc::channel();
    let progress = Progress::with_callback(move |_| sender.send(()).unwrap());
    let pass = input.pass(reading(4096), &progress).unwrap();
    thread::scope(|scope| {
        let draining = scope.spawn(|| drain(&pass, 1));
        progressed.recv().unwrap();
        let waiting = scope.spawn(|| drain(&pass, 2));
        pass.stop();
        assert_eq!(draining.join().unwrap().unwrap().len() + waiting.join().unwrap().unwrap().len(), 1);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_that_reports_no_size_is_read_to_its_end() {
    let input = open(["/proc/version".into()]);
    assert_eq!(text_of(&input, reading(16)).unwrap(), fs::read("/proc/version").unwrap());
}
