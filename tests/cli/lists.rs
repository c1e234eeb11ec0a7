//! `--stop-words`, `--only-keys` and ranges of addresses, alone and in stores.

use crate::common::{Sandbox, count};

const CLIENTS: &str = "172.16.0.1\n172.31.255.255\n172.32.0.0\n172.16.0.1\nfd00::9\n2001:db8::1\n";

#[test]
fn only_keys_keeps_what_a_stop_list_would_drop() {
    let sandbox = Sandbox::new();
    sandbox
        .write("in", "Fig plum fig pear Plum kiwi\n")
        .write("a", "FIG\r\n")
        .write("b", "plum\nlime")
        .write("none", "");
    let rows = |options: &str| sandbox.run(&format!("count --words in {options}")).text().to_owned();
    assert_eq!(rows("--only-keys a --only-keys b"), "2\tfig\n2\tplum\n");
    assert_eq!(rows("--stop-words a --stop-words b"), "1\tkiwi\n1\tpear\n");
    assert_eq!(rows("--only-keys a --only-keys b --stop-words a --key fig --key plum"), "0\tfig\n2\tplum\n");
    assert_eq!(rows("--only-keys none"), "");
    sandbox.run("count in --only-keys absent").fails(1).says("read the keys in absent");
}

#[test]
fn a_range_stands_for_all_its_addresses() {
    let sandbox = Sandbox::new();
    sandbox.write("in", CLIENTS).write("ours", "# private\n172.16.0.0/12\nfd00::/8\n");
    for kind in ["--ips", "--find-ips"] {
        let rows = |option: &str| sandbox.run(&format!("count {kind} in {option} ours")).text().to_owned();
        assert_eq!(rows("--stop-words"), "1\t172.32.0.0\n1\t2001:db8::1\n");
        assert_eq!(rows("--only-keys"), "2\t172.16.0.1\n1\t172.31.255.255\n1\tfd00::9\n");
    }
    sandbox.run("partition --records --ips --only-keys ours -n 1 -o parts in").text();
    assert_eq!(sandbox.read("parts/part-00000.txt"), "172.16.0.1\n172.31.255.255\n172.16.0.1\nfd00::9\n");
}

#[test]
fn a_range_is_looked_up_as_its_total() {
    // The second range has the 16 bytes of an IPv6 address.
    let keys = "--key 172.20.1.1/12 --key 172.31.255.24/29 --key 172.32.0.0 --key ::/0";
    let expected = "3\t172.16.0.0/12\n0\t172.31.255.24/29\n1\t172.32.0.0\n2\t::/0\n";
    assert_eq!(count(&format!("--ips {keys}"), CLIENTS).text(), expected);
    let sandbox = Sandbox::new();
    sandbox.pipe("partition --ips -n 7 -o store", CLIENTS).text();
    assert_eq!(sandbox.run(&format!("count store {keys}")).text(), expected);
}

#[test]
fn a_range_that_cannot_stand_for_keys_is_refused() {
    count("--ips --key 172.16.0.0/40", CLIENTS).fails(2).says("is not a range");
    count("--ips -f 1,1 --key '172.16.0.0/12\t::1'", CLIENTS).fails(2).says("is a range");
}

#[test]
fn subnets_are_listed_whole_or_not_at_all() {
    let sandbox = Sandbox::new();
    sandbox.write("in", CLIENTS).write("wide", "172.16.0.0/12\nfd00::/64\n");
    let rows = |options: &str| sandbox.run(&format!("count --ips --subnet 16 in {options}"));
    assert_eq!(rows("--stop-words wide").text(), "1\t172.32.0.0/16\n1\t2001:db8::/64\n");
    assert_eq!(rows("--key 172.16.0.0/16 --key 172.0.0.0/8").text(), "2\t172.16.0.0/16\n4\t172.0.0.0/8\n");
    for narrow in ["172.16.0.0/24", "172.16.0.1"] {
        sandbox.write("narrow", narrow);
        rows("--only-keys narrow").fails(2).says("only a part of a key");
    }
    assert_eq!(
        count("-f 1:/16,1:ip --key '172.16.0.0/16\t172.16.0.1'", CLIENTS).text(),
        "2\t172.16.0.0/16\t172.16.0.1\n"
    );
}

#[test]
fn a_run_of_words_is_stopped_by_one_word_and_wanted_as_a_whole() {
    let sandbox = Sandbox::new();
    sandbox
        .write("in", "Salt and black pepper, black tea\n")
        .write("stop", "AND\n")
        .write("only", "black tea\nsalt and\n");
    let rows =
        |options: &str| sandbox.run(&format!("count --words --ngrams 2 in {options}")).text().to_owned();
    assert_eq!(rows("--stop-words stop"), "1\tblack pepper\n1\tblack tea\n1\tpepper black\n");
    assert_eq!(rows("--stop-words stop --only-keys only"), "1\tblack tea\n");
}

#[test]
fn a_key_may_hold_blanks_where_its_field_does() {
    assert_eq!(count("-f 2- --key 'b c'", "a b c\n").text(), "1\tb c\n");
    count("-f 2 --key 'b c'", "a b c\n").fails(2).says("cut at blanks");
}

#[test]
fn a_store_keeps_lists_that_came_through_a_pipe() {
    let sandbox = Sandbox::new();
    sandbox
        .write("first", "a\nb\nc\n")
        .write("second", "b\nd\nc\n")
        .write("wanted", "b\nc\nd\n")
        .write("c", "c\n");
    sandbox
        .shell(
            "gzip < c | hashtally partition --stop-words /dev/stdin --only-keys wanted -n 2 -o store first",
        )
        .text();
    sandbox.run("count store second --stop-words wanted --only-keys wanted").fails(2).says("were made with");
    assert_eq!(sandbox.run("count store second --stop-words c --only-keys wanted").text(), "2\tb\n1\td\n");
    sandbox.shell("rm c wanted; hashtally partition -o merged store && rm -r store").text();
    sandbox.run("partition --append -o merged second").text();
    assert_eq!(sandbox.run("count merged").text(), "2\tb\n1\td\n");
}

#[test]
fn a_stores_list_is_read_only_for_text_and_is_then_checked() {
    let sandbox = Sandbox::new();
    sandbox
        .write("in", "a\nb\n")
        .write("stop", "a\n")
        .run("partition --stop-words stop -n 1 -o store in")
        .text();
    sandbox.shell("for list in store/list-*; do echo b > $list; done").text();
    assert_eq!(sandbox.run("count store").text(), "1\tb\n");
    for command in ["count store in", "inspect store --verify"] {
        sandbox.run(command).fails(1).says("store/list-").says("damaged");
    }
}

#[cfg(target_os = "linux")]
mod memory {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;
    use crate::common::Run;
    use crate::watch::watch;

    /// Runs `hashtally ARGS` with so many MiB, and checks that what it allocates leaves room for the program.
    #[track_caller]
    fn within(sandbox: &Sandbox, mebibytes: u64, args: &str) -> Run {
        let (run, peaks) = watch(sandbox, &format!("{args} -m {mebibytes}M"));
        assert!(peaks.data <= (mebibytes - 7) << 20, "-m {mebibytes}M {args}: {peaks:?}");
        run
    }

    fn with_long_list() -> Sandbox {
        let sandbox = Sandbox::new();
        sandbox
            .write("in", "kept\nword 77\n")
            .write("stop", (0..1_000_000).map(|number| format!("word {number}\n")).collect::<String>());
        sandbox
    }

    #[test]
    fn a_list_that_does_not_fit_still_counts_and_filters_within_the_ceiling() {
        let sandbox = with_long_list();
        let line = |number: u32| format!("word {}\n", number % 3000 * 500);
        sandbox.write("in", (0..4000).map(line).collect::<String>()).shell("gzip -1k stop").text();
        for options in [
            "count --stop-words stop",
            "count --only-keys stop.gz -k 1500 --percent",
            "count --only-keys stop --sort none --format table -k 0",
            "dedup --only-keys stop",
            "filter --stop-words stop.gz",
        ] {
            within(&sandbox, 18, &format!("{options} --disk 0 --stats stats in")).bytes();
            assert_eq!(
                sandbox.read("rows"),
                sandbox.run(&format!("{options} -m 256M in")).text(),
                "{options}"
            );
            assert!(
                options.starts_with("count") || !sandbox.read("stats").contains("\"passes\":1,"),
                "{options}"
            );
        }
        assert_eq!(sandbox.read("rows"), (2000..3000).map(line).collect::<String>());
    }

    #[test]
    fn a_count_reads_a_list_that_does_not_fit_once_whatever_its_keys_and_measures() {
        let sandbox = Sandbox::new();
        let lines = |step: usize| {
            (0..3_000_000).step_by(step).map(|number| format!("{number}\n")).collect::<String>()
        };
        let record = |row: u32| format!("{} {} {}\n", row % 700 * 5003, row % 700 % 3, row % 11);
        sandbox
            .write("twos", lines(2))
            .write("fives", lines(5))
            .write("in", (0..2000).map(record).collect::<String>());
        sandbox.run("partition -f 1,3 --weight 2 -o store in").text();
        for options in [
            "-f 1:int --weight 2 --percent in",
            "-f 1 --distinct 3 --median 3 -k 20 in",
            "--tokens --sort key in",
            "-f 1 store",
        ] {
            let options = format!("count --only-keys twos --stop-words fives {options} --stats stats");
            let expected = sandbox.run(&format!("{options} -m 256M"));
            let figures = |stats: String| stats[..stats.find("\"strategy").unwrap()].to_owned();
            let before = figures(sandbox.read("stats"));
            within(&sandbox, 20, &options).bytes();
            assert_eq!((&*sandbox.read("rows"), figures(sandbox.read("stats"))), (expected.text(), before));
            assert!(
                sandbox.read("stats").contains("\"passes\":1,") && expected.text().len() > 100,
                "{options}"
            );
        }
        assert_eq!(sandbox.pipe("count --only-keys twos -m 20M", "4\n5\n4\n").text(), "2\t4\n");
    }

    #[test]
    fn a_list_that_does_not_fit_filters_by_its_ranges_too() {
        let sandbox = Sandbox::new();
        let address = |bits: u32| format!("{}\n", std::net::Ipv4Addr::from_bits(bits));
        let ranges = (0..30_000).map(|step| address(0x0b00_0000 + step * 512).replace('\n', "/24\n"));
        let list = (0..900_000).map(|step| address(0x0a00_0000 + 2 * step)).chain(ranges).collect::<String>();
        sandbox.write("list", list + "fd00::/8\n");
        let (listed, others) = ("10.0.0.2\n11.0.0.9\n11.234.94.1\nfd00::1\n", "10.0.0.3\n11.0.1.9\n::1\n");
        let input = [others, listed, others, listed].concat();
        sandbox.write("in", &input);
        for (options, rows) in
            [("dedup --only-keys", listed.into()), ("filter --stop-words", others.repeat(2))]
        {
            within(&sandbox, 18, &format!("{options} list --ips --stats stats in")).bytes();
            assert_eq!(sandbox.read("rows"), rows);
            assert!(!sandbox.read("stats").contains("\"passes\":1,"), "{options}");
        }
        within(&sandbox, 18, "count --ips --only-keys list in").bytes();
        assert_eq!(sandbox.read("rows"), listed.lines().map(|ip| format!("2\t{ip}\n")).collect::<String>());
        sandbox.pipe("dedup --ips --only-keys list -m 18M", input).fails(1).says("is a pipe");
    }

    #[test]
    fn a_list_that_never_ends_is_refused() {
        let script = "(seq 3000000; yes $(printf %060000d 0)) | hashtally count --stop-words /dev/stdin -m 32M /dev/null";
        Sandbox::new().shell(script).fails(1).says("no memory would hold");
    }

    #[test]
    fn a_look_up_with_such_a_list_is_refused_within_the_ceiling_with_one_that_would_do() {
        let sandbox = with_long_list();
        sandbox.shell("gzip -1k stop").text();
        for args in ["count in --key kept --stop-words stop", "count in --key kept --stop-words stop.gz"] {
            let refused = within(&sandbox, 20, args);
            let (_, advice) = refused.fails(1).stderr.rsplit_once("-m ").unwrap();
            let enough = advice.strip_suffix("M would do\n").unwrap().parse().unwrap();
            assert!(enough <= 64, "{enough}");
            within(&sandbox, enough, args).bytes();
            assert_eq!(sandbox.read("rows"), "1\tkept\n");
        }
    }

    #[test]
    fn tens_of_thousands_of_keys_are_looked_up_in_order_within_the_ceiling() {
        let sandbox = Sandbox::new();
        sandbox.write("in", "39999\n-7\n39999\n");
        let flag = |number: i32| format!("--key{}{number} ", if number % 3 == 0 { " " } else { "=" });
        within(&sandbox, 30, &format!("count --ints {} in", (-9..40_000).map(flag).collect::<String>()))
            .bytes();
        let row = |number| {
            format!("{}\t{number}\n", [-7, 39_999, 39_999].iter().filter(|&&key| key == number).count())
        };
        assert!(sandbox.read("rows") == (-9..40_000).map(row).collect::<String>());
    }

    #[test]
    fn a_store_of_either_format_is_counted_without_its_list() {
        let sandbox = with_long_list();
        sandbox.run("partition --stop-words stop -n 1 -o new in").text();
        let mut manifest: serde_json::Value =
            serde_json::from_str(sandbox.read("new/manifest").lines().nth(1).unwrap()).unwrap();
        manifest.as_object_mut().unwrap().retain(|name, _| name != "columns" && name != "inputs");
        manifest["keys"][0][1] = BASE64_STANDARD.encode(sandbox.read("stop")).into();
        let manifest = manifest.to_string();
        sandbox.shell("mkdir old; cp new/part-* old").text();
        sandbox.write(
            "old/manifest",
            format!("hashtally store 1 {:08x}\n{manifest}", crc32fast::hash(manifest.as_bytes())),
        );
        within(&sandbox, 16, "count old new").bytes();
        assert_eq!(sandbox.read("rows"), "2\tkept\n");
        within(&sandbox, 56, "count old in").bytes();
        assert_eq!(sandbox.read("rows"), "2\tkept\n");
    }
}
