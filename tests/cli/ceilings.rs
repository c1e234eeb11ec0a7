//! The ceilings on memory and disk, measured from outside, and the system's own limits.

use std::fs;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use hashtally::Size;

use crate::common::{Run, Sandbox};
use crate::watch::{distinct_lines, watch};

const MIB: u64 = 1 << 20;
/// About what the pages of a release build come to under so many MiB. Below 64 it keeps only those in use.
fn release_pages(mebibytes: u64) -> u64 {
    if mebibytes < 64 { 9 * MIB / 2 } else { 15 * MIB / 2 }
}

/// Runs `count ARGS` with so many MiB, checks its peak, and returns the disk that it took.
#[track_caller]
fn stays_under(sandbox: &Sandbox, mebibytes: u64, args: &str) -> u64 {
    let (run, seen) = command_stays_under(sandbox, mebibytes, &format!("count {args} --stats /dev/stderr"));
    let stats: serde_json::Value = serde_json::from_str(run.stderr.lines().last().unwrap()).unwrap();
    // On a busy machine the samples may miss a short peak.
    seen.max(stats["peak_disk_bytes"].as_u64().unwrap())
}

/// As [`stays_under`], for any subcommand, and with only the disk that was seen from outside.
#[track_caller]
fn command_stays_under(sandbox: &Sandbox, mebibytes: u64, args: &str) -> (Run, u64) {
    let (run, peaks) = watch(sandbox, &format!("{args} -m {mebibytes}M"));
    run.bytes();
    // The ceiling does not allow for the bulkier code of a debug build.
    let memory = if cfg!(debug_assertions) { peaks.data + release_pages(mebibytes) } else { peaks.memory };
    assert!(memory <= mebibytes * MIB, "-m {mebibytes}M {args}: {peaks:?}");
    (run, peaks.disk)
}

/// The size after the last `flag` in the message of a run that failed.
fn advised(run: &Run, flag: &str) -> u64 {
    let (_, rest) = run.fails(1).says("would do").stderr.rsplit_once(flag).unwrap();
    rest.split_whitespace().next().unwrap().parse::<Size>().unwrap().0
}

/// What `--stats stats` wrote.
fn stats(sandbox: &Sandbox) -> serde_json::Value {
    serde_json::from_str(&sandbox.read("stats")).unwrap()
}

fn gzip(text: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

/// A sandbox whose file `in` has `len` distinct keys that do not compress to less than half.
fn with_keys(len: u64) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in", distinct_lines(len, |bits| format!("{bits:x}{:x}", bits.wrapping_mul(bits))));
    sandbox
}

#[test]
fn memory_stays_under_the_ceiling_with_keys_twenty_times_the_least() {
    let (sandbox, len) = (Sandbox::new(), 20 * 16 * MIB / 256);
    sandbox.write("in", distinct_lines(len, |bits| format!("{bits:016x}").repeat(16)));
    for (mebibytes, args) in [(16, "--sort count"), (64, "--sort key"), (256, "--sort count-asc")] {
        stays_under(&sandbox, mebibytes, &format!("-j 64 {args} in"));
        assert_eq!(sandbox.path("rows").metadata().unwrap().len(), len * 259);
    }
    // A run this long shows that the samples see what is there.
    let (_, peaks) = watch(&sandbox, "count -m 64M in");
    assert!(peaks.data > 16 * MIB && peaks.memory > peaks.data && peaks.disk > 64 * MIB, "{peaks:?}");
}

#[test]
fn memory_stays_under_the_ceiling_with_millions_of_addresses() {
    let sandbox = Sandbox::new();
    sandbox.run("generate ips --records 4000000 -o in").bytes();
    for (mebibytes, args) in [(16, ""), (16, "-n 1000 --sort none"), (16, "-n 1 -k 9"), (64, "-j 64")] {
        stays_under(&sandbox, mebibytes, &format!("--ips {args} in"));
    }
}

#[test]
fn memory_stays_under_the_ceiling_for_stores_and_text_partitions() {
    let sandbox = with_keys(400_000);
    command_stays_under(&sandbox, 16, "partition --records -n 1000 -o parts in");
    assert_eq!(command_stays_under(&sandbox, 16, "partition -n 3 --disk 0 -o store in").1, 0);
    command_stays_under(&sandbox, 16, "partition -o merged store");
    command_stays_under(&sandbox, 16, "inspect store --verify");
    stays_under(&sandbox, 16, "store");
    assert!(sandbox.read("rows") == sandbox.run("count in").text());
}

#[test]
fn every_form_of_key_spills_within_the_least_memory() {
    let sandbox = Sandbox::new();
    let lines = |line: fn(u64) -> String| distinct_lines(200_000, line);
    let text = lines(|bits| format!("Ü{bits:x} {bits}"));
    let han = |bits: u64| char::from_u32(0x4e00 + bits as u32 % 20_000).unwrap();
    let words = distinct_lines(200_000, |bits| format!("{}{} é{bits:x}", han(bits), han(bits >> 32)));
    sandbox
        .write("text", &text)
        .write("text.gz", gzip(text.as_bytes()))
        .write("text.zst", zstd::encode_all(text.as_bytes(), 3).unwrap())
        .write("words.gz", gzip(words.as_bytes()))
        .write("ints", distinct_lines(600_000, |bits| (bits as i64).to_string()))
        .write("csv", "a,b\n".to_owned() + &lines(|bits| format!("{bits:x},\"x,{bits}\"")))
        .write("json", lines(|bits| format!("{{\"a\":\"{bits:x}\",\"b\":{{\"c\":{bits}}}}}")))
        .write("stop", distinct_lines(500, |bits| format!("{:x}", bits >> 40)));
    let forms = [
        "text.gz -k 10",
        "text.zst --sort key",
        "text -i -f 2,1 --format csv",
        "text --tokens --stop-words stop --sort none",
        "text -e '([0-9a-f]+) ([0-9]+)' --grep Ü",
        "words.gz --words --stop-words stop",
        "ints --ints --sort count-asc",
        "csv --csv -f a,b",
        "json --json -f a,b.c --format jsonl",
    ];
    for form in forms {
        assert!(stays_under(&sandbox, 16, &format!("-j 64 {form}")) > 0, "{form} did not spill");
    }
}

#[test]
fn the_memory_that_a_refusal_names_is_enough() {
    let sandbox = Sandbox::new();
    let long_among_short =
        |bits: u64| format!("{bits:016x}").repeat(if bits.is_multiple_of(5000) { 1 << 16 } else { 2 });
    sandbox.write("in", distinct_lines(150_000, long_among_short));
    sandbox.run("count -m 16M in").fails(1).says("raise --max-key");
    for args in ["--max-key 1M in", "--max-key 3M -f 1,1 --sort none in", "--max-key 1M -n 65536 -k 3 in"] {
        let memory = advised(&sandbox.run(&format!("count -m 16M {args}")), "-m ");
        stays_under(&sandbox, memory.div_ceil(MIB), args);
    }
}

#[test]
fn keys_of_several_megabytes_stay_under_the_ceiling_that_a_refusal_names() {
    let sandbox = Sandbox::new();
    let long = |bits: u64| {
        let len = [80_000, 200_000, 330_000, 390_000][bits as usize / 7 % 4];
        (0..len).map(|word: u64| format!("{:016x}", (bits ^ word).wrapping_mul(bits | 1))).collect::<String>()
    };
    let short = distinct_lines(30_000, |bits| format!("{bits:x}"));
    sandbox.write("in", distinct_lines(14, |bits| format!("{short}{}", long(bits))));
    let least = advised(&sandbox.run("count -m 16M --max-key 6M in"), "-m ").div_ceil(MIB);
    for (mebibytes, args) in [(least, ""), (least, "--sort none"), (least, "--disk 80M"), (2 * least, "-j 2")]
    {
        stays_under(&sandbox, mebibytes, &format!("--max-key 6M {args} in"));
        assert_eq!(sandbox.read("rows").lines().count(), 30_014);
    }
}

#[test]
fn two_threads_that_meet_the_longest_keys_stay_within_the_least_memory() {
    let sandbox = Sandbox::new();
    let long_among_short =
        |bits: u64| format!("{bits:016x}").repeat(if bits.is_multiple_of(3000) { 32_000 } else { 2 });
    sandbox.write("in", distinct_lines(150_000, long_among_short));
    for job in ["count", "count -k 9", "count --sort none", "dedup"] {
        command_stays_under(&sandbox, 16, &format!("{job} -j 2 --stats stats in"));
        assert_eq!(stats(&sandbox)["counted"], 150_000);
        let is_lean = cfg!(all(target_os = "linux", target_env = "gnu"));
        assert!(!is_lean || stats(&sandbox)["threads"] == 2, "{job}");
    }
}

#[test]
fn long_keys_are_compressed_where_the_disk_is_short() {
    let sandbox = Sandbox::new();
    let text = distinct_lines(60, |bits| format!("{bits:x} ").repeat(40_000));
    sandbox.write("in", &text);
    let mut rows: Vec<_> = text.lines().map(|key| format!("1\t{key}\n")).collect();
    rows.sort();
    assert!(stays_under(&sandbox, 24, "--disk 2M in") <= 2 * MIB);
    assert!(sandbox.read("rows") == rows.concat());
    assert!(sandbox.pipe("count -m 24M --disk 2M", &text).text() == rows.concat());
    sandbox.pipe("partition -m 24M --disk 2M -n 3 -o store", &text).bytes();
    assert!(sandbox.run("count store").text() == rows.concat());
}

#[test]
fn equal_keys_are_merged_even_in_the_least_memory() {
    let sandbox = Sandbox::new();
    let keys = distinct_lines(60_000, |bits| format!("{bits:016x}{:08x}", bits.wrapping_mul(bits) >> 32));
    let text = keys.repeat(50);
    for mebibytes in [16, 20] {
        let run = sandbox.pipe(&format!("count -m {mebibytes}M --sort key --stats stats"), &text);
        assert_eq!(run.text().lines().filter(|row| row.starts_with("50\t")).count(), 60_000);
        let disk = stats(&sandbox)["peak_disk_bytes"].as_u64().unwrap();
        assert!(disk < text.len() as u64 / 4, "{disk} bytes of disk at -m {mebibytes}M");
    }
}

#[test]
fn every_disk_ceiling_holds_and_gives_the_same_rows() {
    let sandbox = with_keys(300_000);
    for report in ["-k 500 --sort key", "-k 500 --sort count-asc", "--sort none"] {
        let rows = || {
            let mut rows: Vec<_> = sandbox.read("rows").lines().map(String::from).collect();
            if report == "--sort none" {
                rows.sort_unstable();
            }
            rows
        };
        assert!(stays_under(&sandbox, 16, &format!("{report} in")) > 2 * MIB);
        let expected = rows();
        for disk in [0, 2 * MIB] {
            let used = stays_under(&sandbox, 16, &format!("{report} --disk {disk} in"));
            assert!((disk / 2..=disk).contains(&used), "{report}: {used} bytes under --disk {disk}");
            assert!(rows() == expected, "{report} --disk {disk}");
        }
    }
}

#[test]
fn the_commonest_of_keys_that_seldom_repeat_take_little_disk() {
    let sandbox = with_keys(300_000);
    assert!(stays_under(&sandbox, 16, "-k 500 in") < MIB);
    let all = sandbox.run("count in");
    assert!(sandbox.read("rows").lines().eq(str::from_utf8(&all.stdout).unwrap().lines().take(500)));
}

#[test]
fn the_disk_that_a_refusal_names_is_enough_and_holds() {
    let sandbox = with_keys(300_000);
    let expected = sandbox.run("count in");
    let ranked = sandbox.run("count -m 20M --disk 0 -f 1,1 --per 1 -k 2 in");
    assert!(!ranked.fails(1).says("would do").stderr.contains("--sort none"));
    for (args, too_little) in [("", "0"), ("", "1M"), ("-n 1", "0")] {
        let refused = sandbox.run(&format!("count -m 16M {args} --disk {too_little} in"));
        let disk = advised(refused.says("--sort none"), "--disk ");
        assert!(stays_under(&sandbox, 16, &format!("{args} --disk {disk} in")) <= disk);
        assert!(sandbox.read("rows") == expected.text());
    }
}

#[test]
fn a_heavy_spill_of_many_inputs_needs_few_descriptors() {
    let sandbox = Sandbox::new();
    let text = distinct_lines(1_600_000, |bits| format!("{bits:x}{:x}", bits.wrapping_mul(bits)));
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    for (index, part) in lines.chunks(40_000).map(<[_]>::concat).enumerate() {
        sandbox.write(format!("in{index}"), if index % 8 == 0 { gzip(part.as_bytes()) } else { part.into() });
    }
    let run =
        sandbox.shell("ulimit -n 24; hashtally count -m 104M --max-key 1K -j 16 --stats stats -o out in*");
    assert_eq!(run.text(), "");
    assert_eq!(sandbox.read("out").len(), text.len() + 2 * lines.len());
    let stats = stats(&sandbox);
    assert!(
        stats["threads"].as_u64() >= Some(8) && stats["peak_disk_bytes"].as_u64() > Some(16 * MIB),
        "{stats}"
    );
}

#[test]
fn few_descriptors_cost_threads_and_not_the_job() {
    let sandbox = with_keys(400_000);
    let expected = sandbox.run("count in");
    let jobs = [
        "partition -o store in",
        "partition -n 7 -o other store",
        "count store",
        "count store other in -k 1",
    ];
    let runs = jobs.map(|job| sandbox.shell(&format!("ulimit -n 24; hashtally {job} -j 64 -m 2G")));
    let [.., rows, top] = runs.each_ref().map(Run::text);
    assert!(rows == expected.text());
    assert_eq!(top, format!("3{}\n", &expected.text().lines().next().unwrap()[1..]));
}

#[test]
fn a_limit_on_address_space_lowers_the_memory_and_the_threads() {
    let sandbox = with_keys(200_000);
    let expected = sandbox.run("count in");
    for (limit, args) in [("-v 400000", "-j 16"), ("-v 200000", "-m 1G"), ("-d 100000", "-m 1G -j 16")] {
        assert!(
            sandbox.shell(&format!("ulimit {limit}; hashtally count {args} in")).text() == expected.text()
        );
    }
}

#[test]
fn a_store_is_made_in_little_more_address_space_than_the_program_takes() {
    let sandbox = with_keys(200_000);
    let kibibytes = (fs::metadata(env!("CARGO_BIN_EXE_hashtally")).unwrap().len() + 20 * MIB) >> 10;
    sandbox.shell(&format!("ulimit -v {kibibytes}; hashtally partition -n 40 -o store in")).bytes();
    assert!(sandbox.run("count store").text() == sandbox.run("count in").text());
}

#[test]
fn the_top_of_a_compressed_file_takes_one_pass_where_there_is_no_disk() {
    let sandbox = Sandbox::new();
    let skewed = |bits: u64| format!("{:x}", (bits >> (bits % 64)).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let text = distinct_lines(600_000, skewed);
    sandbox.write("in", &text).write("in.gz", gzip(text.as_bytes()));
    let run = sandbox.run("count -k 3 -m 16M --disk 0 --stats stats in.gz");
    assert_eq!((run.text(), &stats(&sandbox)["passes"]), (sandbox.run("count -k 3 in").text(), &1.into()));
}

#[test]
fn a_limit_on_file_size_is_a_disk_ceiling() {
    let sandbox = with_keys(300_000);
    let limited = |args| sandbox.shell(&format!("ulimit -f 3000; hashtally count -m 16M {args} in"));
    assert_eq!(limited("-k 9").text(), sandbox.run("count -k 9 in").text());
    limited("--disk 1G").fails(1).says("no ulimit -f would do");
}

#[test]
fn an_output_that_fills_its_device_fails_with_the_cause() {
    let sandbox = with_keys(100_000);
    for args in ["", "--sort none"] {
        sandbox.run(&format!("count -j 4 {args} in -o /dev/full")).fails(1).says("/dev/full: No space left");
        let script = format!("trap '' XFSZ; ulimit -f 1000; hashtally count -j 4 {args} in -o out");
        sandbox.write("out", "kept\n").shell(&script).fails(1).says("out: File too large");
        assert_eq!(sandbox.read("out"), "kept\n");
        assert_eq!(sandbox.names(), ["in", "out"]);
    }
}

#[test]
fn a_temporary_directory_that_is_not_there_is_named() {
    let sandbox = with_keys(200_000);
    sandbox.run("count -T gone in").fails(1).says("cannot use gone for temporary files");
    sandbox.shell("export TMPDIR=gone; hashtally count -m 16M in").fails(1).says("a temporary file in gone");
    fs::write(sandbox.path("in"), "a\n").unwrap();
    assert_eq!(sandbox.shell("export TMPDIR=gone; hashtally count -m 16M in").text(), "1\ta\n");
}

#[test]
fn counts_past_32_bits_survive_a_spill_and_a_merge() {
    let sandbox = Sandbox::new();
    let keys = distinct_lines(250_000, |bits| format!("{} {}", bits >> 1, u32::MAX));
    sandbox.write("in", format!("7 {}\n{keys}{keys}7 1\n", 1u64 << 62));
    for kind in ["", "--ints"] {
        assert!(stays_under(&sandbox, 16, &format!("{kind} -f 1 --weight 2 in")) > 0);
        let rows = sandbox.read("rows");
        let rest = rows.strip_prefix("4611686018427387905\t7\n").unwrap();
        assert_eq!(rest.lines().filter(|row| row.starts_with("8589934590\t")).count(), 250_000);
    }
}

#[test]
fn every_measure_stays_under_the_ceiling_with_many_keys_or_one() {
    let sandbox = Sandbox::new();
    sandbox.run("generate groups --records 1000000 -o in").bytes();
    for args in [
        "-f id3,id6 --sum v3 --mean v1 --min v2 --max v3",
        "-f id3 --distinct id6,v3 --percentile 50,99:v3 -k 10",
        "--distinct 0 --median v3,id6",
        "-f id3,id1 --per id3 -k 2",
        "--each '*' -k 5",
    ] {
        for mebibytes in [20, 64] {
            stays_under(&sandbox, mebibytes, &format!("--csv {args} in"));
        }
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn idle_code_leaves_memory_under_a_small_ceiling() {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};
    use std::time::Duration;

    let mut command = Command::new(env!("CARGO_BIN_EXE_hashtally"));
    command.args(["dedup", "-m", "16M"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.as_ref().unwrap().write_all(b"fig\n").unwrap();
    let mut first = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut first).unwrap();
    assert_eq!(first, "fig\n");

    let mapped_kibibytes = || {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with("RssFile:")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()
    };
    let has_shrunk = (0..1000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        mapped_kibibytes() < 4096
    });
    assert!(has_shrunk, "{} KiB of files are still mapped", mapped_kibibytes());
    assert!(child.wait().unwrap().success());
}
