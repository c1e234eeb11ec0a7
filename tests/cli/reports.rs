//! Which rows are printed, how each format prints them, and what a run says about itself.

use serde_json::{Value, json};

use crate::common::{Sandbox, count};

const FRUIT: &str = "fig\npear\nfig\nkiwi\nfig\npear\ndate\nfig\n";

#[test]
fn each_order_breaks_ties_by_key() {
    assert_eq!(count("", FRUIT).text(), "4\tfig\n2\tpear\n1\tdate\n1\tkiwi\n");
    assert_eq!(count("--sort count-asc", FRUIT).text(), "1\tdate\n1\tkiwi\n2\tpear\n4\tfig\n");
    assert_eq!(count("--sort key", FRUIT).text(), "1\tdate\n4\tfig\n1\tkiwi\n2\tpear\n");
    let unsorted = count("--sort none", FRUIT);
    let mut rows: Vec<_> = unsorted.text().lines().collect();
    rows.sort();
    assert_eq!(rows, ["1\tdate", "1\tkiwi", "2\tpear", "4\tfig"]);
}

#[test]
fn top_and_min_count_choose_rows_of_the_order_asked_for() {
    assert_eq!(count("-k 3", FRUIT).text(), "4\tfig\n2\tpear\n1\tdate\n");
    assert_eq!(count("-k 1 --sort count-asc --min-count 2", FRUIT).text(), "2\tpear\n");
    assert_eq!(count("-k 0", FRUIT).text(), "");
    assert_eq!(count(&format!("-k {}", u64::MAX), FRUIT).text().lines().count(), 4);
}

#[test]
fn asked_keys_come_in_the_order_given() {
    assert_eq!(count("-i --key PEAR --key plum --key fig", FRUIT).text(), "2\tpear\n0\tplum\n4\tfig\n");
}

#[test]
fn each_format_has_its_shape() {
    for (format, rows) in [
        ("tsv", "4\tfig\n2\tpear\n"),
        ("uniq", "      4 fig\n      2 pear\n"),
        ("csv", "key,count\nfig,4\npear,2\n"),
        ("jsonl", "{\"key\":\"fig\",\"count\":4}\n{\"key\":\"pear\",\"count\":2}\n"),
        (
            "table",
            "count  percent                        key\n    \
                 4   50.00%  ████████████████████  fig\n    \
                 2   25.00%  ██████████            pear\n",
        ),
    ] {
        assert_eq!(count(&format!("-k 2 --format {format}"), FRUIT).text(), rows);
    }
}

#[test]
fn shares_are_of_all_that_was_counted_and_follow_the_count() {
    for (format, last) in [
        ("tsv", "2\t25.00\t75.00\tpear"),
        ("uniq", "      2  25.00%  75.00% pear"),
        ("csv", "pear,2,25.00,75.00"),
        ("jsonl", r#"{"key":"pear","count":2,"percent":25.00,"running_percent":75.00}"#),
        ("table", "    2   25.00%   75.00%  ██████████            pear"),
    ] {
        assert_eq!(
            count(&format!("-k 2 --percent --format {format}"), FRUIT).text().lines().last(),
            Some(last)
        );
    }
}

#[test]
fn a_long_report_is_the_same_at_any_budget_and_its_running_share_ends_at_100() {
    let input: String = (0..300_000u64).map(|n| format!("key-{}\n", n * n % 200_003)).collect();
    for args in ["--percent", "--percent --format table --sort key"] {
        let report = count(&format!("{args} -j 1"), &input);
        assert!(report.text().lines().last().unwrap().contains("100.00"));
        assert!(report.text() == count(&format!("{args} -j 3 -m 16M -n 7"), &input).text(), "{args}");
    }
}

#[test]
fn several_columns_stay_apart_in_every_format() {
    let input = "Town,Note\nBergen,\"wet,\tvery\"\n";
    for (format, rows) in [
        ("tsv", "1\tBergen\twet,\\tvery\n"),
        ("csv", "Town,Note,count\nBergen,\"wet,\tvery\",1\n"),
        ("jsonl", "{\"key\":[\"Bergen\",\"wet,\\tvery\"],\"count\":1}\n"),
    ] {
        assert_eq!(count(&format!("--csv -f Town,Note --format {format}"), input).text(), rows);
    }
}

#[test]
fn json_keeps_integers_as_numbers_and_addresses_as_strings() {
    assert_eq!(count("--ints --format jsonl", "-07\n").text(), "{\"key\":-7,\"count\":1}\n");
    assert_eq!(count("--ints -f 1,2 --format jsonl", "1 2\n").text(), "{\"key\":[1,2],\"count\":1}\n");
    assert_eq!(
        count("--ips --format jsonl", "FE80::0:1\n192.0.2.1\n").text(),
        "{\"key\":\"192.0.2.1\",\"count\":1}\n{\"key\":\"fe80::1\",\"count\":1}\n"
    );
}

#[test]
fn a_formula_is_guarded_unless_verbatim() {
    assert_eq!(count("--format csv", "@cmd\n-3\n").text(), "key,count\n-3,1\n'@cmd,1\n");
    assert_eq!(count("--format csv --verbatim", "@cmd\n").text(), "key,count\n@cmd,1\n");
}

#[test]
fn nul_ends_only_tsv_and_uniq_rows() {
    assert_eq!(count("-z", "x\ny\0").text(), "1\tx\ny\0");
    assert_eq!(count("-z --format uniq", "x\ny\0").text(), "      1 x\ny\0");
    assert_eq!(count("-z --format csv", "x\ny\0").text(), "key,count\n\"x\ny\",1\n");
}

#[test]
fn an_empty_report_still_has_its_header() {
    assert_eq!(count("--format csv --percent", "").text(), "key,count,percent,running_percent\n");
    assert_eq!(count("--format jsonl", "").text(), "");
}

#[test]
fn off_a_terminal_only_skips_are_reported_and_quiet_keeps_those() {
    assert_eq!(count("", FRUIT).stderr, "");
    assert_eq!(count("--ints -q", "1\nseven\n").says("seven").text(), "1\t1\n");
}

#[test]
fn stats_describe_the_run() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.pipe("count --ints -m 32M --stats run.json", "5 5 x 6\n").text(), "2\t5\n1\t6\n");
    let stats: Value = serde_json::from_str(&sandbox.read("run.json")).unwrap();
    let expected = json!({
        "input_bytes": 8, "counted": 3, "skipped": 1, "distinct": 2, "rows": 2,
        "passes": 1, "peak_disk_bytes": 0, "memory_limit_bytes": 32 << 20,
    });
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&stats[name], value, "{name}");
    }
    assert!(stats["seconds"].as_f64() > Some(0.0) && stats["partitions"].is_u64());
    if cfg!(target_os = "linux") {
        assert!((1 << 20..32 << 20).contains(&stats["peak_memory_bytes"].as_u64().unwrap()));
    }
}

#[test]
fn stats_never_replace_data() {
    let sandbox = Sandbox::new();
    let log = "a line of a log\n".repeat(1000);
    sandbox.write("big.log", &log).write("small.log", "a\n");
    for args in ["--stats big.log small.log", "--stats small.log ./small.log", "--stats new -o new small.log"]
    {
        sandbox.run(&format!("count {args}")).fails(2).says("--stats would replace");
    }
    assert_eq!((sandbox.read("big.log"), sandbox.read("small.log")), (log, "a\n".into()));
    assert_eq!(sandbox.names(), ["big.log", "small.log"]);
}

#[test]
#[cfg(target_os = "linux")]
fn the_default_memory_follows_ulimit() {
    for limit in ["-v", "-d"] {
        let script = format!("ulimit {limit} 400000; echo a | \"$0\" count -k 0 --stats -");
        let run =
            std::process::Command::new("sh").args(["-c", &script, env!("CARGO_BIN_EXE_hashtally")]).output();
        let stats: Value = serde_json::from_str(crate::common::Run::from(run.unwrap()).text()).unwrap();
        assert!(stats["memory_limit_bytes"].as_u64().unwrap() <= 400_000 * 1024 / 4, "{limit}");
    }
}
