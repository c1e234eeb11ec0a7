//! Typed fields and conditions.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::{SystemTime, UNIX_EPOCH};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::common::{Sandbox, count};

const LOG: &str = concat!(
    "192.0.2.7 - - [31/Dec/2030:23:58:02 -0500] \"GET /shop?page=2 HTTP/1.1\" 200 1200 \"https://Ads.test:81/x?y\" \"A\"\n",
    "2001:db8:0:7::7 - kim [31/Dec/2030:23:59:40 -0500] \"POST /cart HTTP/2.0\" 503 - \"http://ads.test\" \"B\"\n",
    "192.0.2.99 - - [01/Jan/2031:00:07:11 -0500] \"GET /shop HTTP/1.1\" 404 34 \"-\" \"A\"\n",
);

/// Asserts the rows, in order of key, with `|` for a tab and `;` for the end of a row.
#[track_caller]
fn assert_rows(options: &str, input: &str, rows: &str) {
    let run = count(&format!("{options} --sort key"), input);
    assert_eq!(run.text().replace('\t', "|").replace('\n', ";"), rows, "{options}");
}

#[test]
fn each_column_is_read_ordered_and_printed_as_its_own_type() {
    assert_rows("--log -f time:5m", LOG, "2|2030-12-31T23:55-05:00;1|2031-01-01T00:05-05:00;");
    assert_rows("--log -f time:year,status:int --time-zone UTC", LOG, "1|2031|200;1|2031|404;1|2031|503;");
    assert_rows("--log -f client:/25/48", LOG, "2|192.0.2.0/25;1|2001:db8::/48;");
    assert_rows("--log -f referer:host,referer:path,agent:lower", LOG, "1|ads.test|/|b;1|ads.test|/x|a;");
    assert_rows("-f 1-2:int", "10 -1\n9 +3\n", "1|9|3;1|10|-1;");
    assert_rows("--ints -f 1,2:lower", "10 Ä\n9 b\n", "1|9|b;1|10|ä;");
}

#[test]
fn a_type_applies_to_each_match_or_piece() {
    assert_rows("-f 2:host --split ,", "to a@x.test,b@X.test\n", "2|x.test;");
    assert_rows(
        "-f 0:hour -e 'at (\\S+)'",
        "up at 2031-03-04T05:06 down at 2031-03-04T05:59\n",
        "2|2031-03-04T05:00;",
    );
    assert_rows("--find-ips --subnet 16", "10.1.2.3 to 10.1.9.9 via fd00::1\n", "2|10.1.0.0/16;1|fd00::/64;");
}

#[test]
fn zero_is_the_whole_record_and_an_open_range_the_rest_of_it() {
    assert_rows("-f 2-", " 1  git  push \n2 git  push\n3\n", "2|git  push;");
    assert_rows("-d : -f 2-,1", "a:b:c\n", "1|b:c|a;");
    assert_rows("--log -f 2-", "a [b c] \"d\"\n", "1|[b c] \"d\";");
    let joined = "#Fields: date time a b\n2031-03-04 05:06:07 x y\n";
    assert_rows("--log -f time:hour,3-", joined, "1|2031-03-04T05:00|x y;");
    assert_rows("-f 1 --where '0!=.*debug.*'", "a info\nb a debug line\n", "1|a;");
    assert_rows("--csv -f a,0", "a,b\n\"x\"\"y\",2\n", "1|x\"y|\"x\"\"y\",2;");
    assert_rows("--json -f 0", "[\"first\",2]\n[\"first\",3]\n", "2|first;");
}

#[test]
fn a_name_that_looks_like_a_type_is_still_a_name() {
    assert_rows(
        "--csv -f at:hour --where 0=k",
        "0,at,at:hour\nk,2031-03-04,late\nj,2031-03-04,soon\n",
        "1|late;",
    );
    assert_rows("--json -f db:host", "{\"db:host\":\"Primary\"}\n", "1|Primary;");
    assert_rows("--json -f og:url:host", "{\"og:url\":\"https://A.test/\"}\n", "1|a.test;");
    assert_rows("--csv -f b --where 'a>b=x'", "a>b,b\nx,1\ny,2\n", "1|1;");
}

#[test]
fn typed_columns_keep_their_types_in_every_output_format() {
    let options = "--log -f time:day,status:int,client:/24 --where status=404";
    assert_eq!(
        count(&format!("{options} --format jsonl"), LOG).text(),
        "{\"key\":[\"2031-01-01\",404,\"192.0.2.0/24\"],\"count\":1}\n"
    );
    assert_eq!(
        count(&format!("{options} --format csv"), LOG).text(),
        "time,status,client,count\n2031-01-01,404,192.0.2.0/24,1\n"
    );
    assert_eq!(
        count("-f 1:int,2 --format jsonl", b"7 \xff\n").text(),
        "{\"key_base64\":[\"Nw==\",\"/w==\"],\"count\":1}\n"
    );
}

#[test]
fn a_printed_key_can_be_looked_up() {
    let keys = [
        ("time:minute", "2031-01-01T00:07-05:00"),
        ("time:week", "2030-12-30"),
        ("time:month", "2031-01"),
        ("time:year", "2031"),
    ];
    for (field, key) in keys {
        let counted = if field == "time:week" { 3 } else { 1 };
        assert_eq!(
            count(&format!("--log -f {field} --key {key}"), LOG).text(),
            format!("{counted}\t{key}\n")
        );
    }
    let sandbox = Sandbox::new();
    sandbox.write("wanted", "status\t0404\n");
    let run = sandbox.pipe("count --log --each status:int,method --only-keys wanted", LOG);
    assert_eq!(run.text(), "1\tstatus\t404\n");
}

#[test]
fn conditions_compare_numbers_times_and_addresses() {
    let kept = [
        ("bytes>34", "1|200;"),
        ("bytes <= 3.4e1", "1|404;"),
        ("time>=2030-12-31T23:59", "1|404;1|503;"),
        ("time<2031-01-01T04:59Z", "1|200;"),
        ("time<23:00", "1|404;"),
        ("time:day<=2030-12-31", "1|200;1|503;"),
        ("time:year>2030", "1|404;"),
        ("time:month=2031-..", "1|404;"),
        ("client=192.0.2.64/26,2001:db8::/32", "1|404;1|503;"),
        ("client!=192.0.2.7", "1|404;1|503;"),
        ("referer:host=ads\\.test", "1|200;1|503;"),
    ];
    for (condition, rows) in kept {
        assert_rows(&format!("--log -f status --strict --where '{condition}'"), LOG, rows);
    }
    assert_rows(
        "-f 1 --where '1>=20310304'",
        "20310303\n20310304\n2031-03-05\n7\n",
        "1|2031-03-05;1|20310304;",
    );
}

#[test]
fn an_age_counts_back_from_the_start_of_the_run() {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let input = format!("{} new\n{} old\n", now - 6 * 86_400, now - 8 * 86_400);
    assert_rows("-f 2 --where '1>=7d'", &input, "1|new;");
    assert_rows("-f 2 --where '1<168h'", &input, "1|old;");
}

#[test]
fn a_record_that_lacks_a_tested_field_is_no_skip_but_an_unreadable_one_is() {
    let input = "{\"k\":\"a\",\"n\":5}\n{\"k\":\"b\"}\n{\"k\":\"c\",\"n\":null}\n";
    assert_rows("--json -f k --strict --where 'n>1'", input, "1|a;");
    assert_rows("--json -f k --strict --where 'n!=5'", input, "1|b;1|c;");
    count("--json -f k --where 'm!=5'", input).says("no record has the field \"m\"");
    assert_eq!(count("-f 1 --where '2>1'", "a 5\nb many\n").says("line 2").says("\"many\"").text(), "1\ta\n");
    // Whichever condition comes first, a record that another one drops is no skip.
    assert_rows("-f 1 --strict --where '2>1' --where 1=a", "a 5\nb many\n", "1|a;");
}

#[test]
fn filters_that_leave_nothing_say_how_many_records_were_read() {
    for filter in ["--where 'status>600'", "--grep PUT", "--vgrep GET --where status=200"] {
        assert_eq!(count(&format!("--log -f path {filter}"), LOG).says("of the 3 records").text(), "");
    }
    assert_eq!(count("--log -f path --where 'status>600'", "").stderr, "");
}

#[test]
fn a_missing_field_can_be_counted_whatever_its_type() {
    let input = "{\"at\":\"2031-03-04\",\"n\":2}\n{\"at\":null}\n{\"at\":\"\",\"n\":2}\n";
    assert_rows("--json -f at:month --missing unknown --strict", input, "1|2031-03;2|unknown;");
    assert_rows("--json -f n:int,at:year --missing 0 --strict", input, "1|0|0;1|2|0;1|2|2031;");
    assert_rows("-f 1,3 --missing - --weight 2", "a 5\nb 1 x\nc\n", "5|a|-;1|b|x;");
    let many: String = (0..30_000).map(|number| format!("x {number}\nx\n")).collect();
    assert!(count("-f 2:int --missing none -m 16M -n 7", many).text().starts_with("30000\tnone\n1\t0\n"));
}

#[test]
fn each_listed_field_gives_a_key_in_the_order_of_the_list() {
    let input = "{\"z\":10,\"a\":\"X\"}\n{\"z\":9}\n{\"a\":\"x\"}\n";
    assert_rows("--json --each z:int,a:lower --strict", input, "1|z|9;1|z|10;2|a|x;");
}

#[test]
fn runs_of_words_keep_their_order_and_stay_within_a_record() {
    assert_rows(
        "--words --ngrams 3",
        "One 2 two 北京 three\nfour five\n",
        "1|one two 北京;1|two 北京 three;",
    );
    assert_rows("--tokens --ngrams 2 --split .", "a b. c d\n", "1|a b;1|c d;");
    assert_rows("-d '|' -f 2 --weight 1 --tokens --ngrams 2", "5|a b\n2|a b c\n", "7|a b;2|b c;");
    // A record that is longer than any batch.
    assert_rows("--words --ngrams 2", &"left right ".repeat(9000), "9000|left right;8999|right left;");
    count("--tokens --ngrams 2 --max-key 8", "four five\n").fails(1).says("--max-key");
}

#[test]
fn a_run_that_holds_a_stop_word_is_left_out() {
    let sandbox = Sandbox::new();
    sandbox.write("stop", "OF\n");
    let run = sandbox.pipe("count --words --ngrams 2 --stop-words stop", "big cup of green tea\n");
    assert_eq!(run.text(), "1\tbig cup\n1\tgreen tea\n");
}

#[test]
fn mixed_offsets_get_a_notice_unless_a_zone_is_given() {
    let input = "2030-10-27T02:30+02:00\n2030-10-27T02:30+01:00\n";
    let run = count("-f 1:hour --sort key", input);
    assert_eq!(run.says("--time-zone").text(), "1\t2030-10-27T02:00+02:00\n1\t2030-10-27T02:00+01:00\n");
    assert_eq!(count("-f 1:hour --time-zone UTC", input).stderr, "");
}

#[test]
fn a_time_that_is_looked_up_has_an_offset_if_those_of_a_store_do() {
    let sandbox = crate::common::Sandbox::new();
    sandbox.pipe("partition -f 1:hour -o zoned", "2030-12-31T23:05Z\n").bytes();
    sandbox.pipe("partition -f 1:hour -o local", "2030-12-31T22:05\n").bytes();
    sandbox.run("count zoned --key 2030-12-31T23:00").fails(2).says("have an offset");
    sandbox.run("count local --key 2030-12-31T22:00Z").fails(2).says("have no offset");
    let both = sandbox.run("count zoned local --key 2030-12-31T22:00 --key 2030-12-31T22:00Z");
    assert_eq!(both.text(), "1\t2030-12-31T22:00\n0\t2030-12-31T22:00Z\n");
}

#[test]
fn a_time_that_is_looked_up_has_an_offset_if_the_inputs_times_do() {
    count("--log -f time:hour --key 2030-12-31T23:00", LOG).fails(2).says("have an offset");
    count("-f 1:hour --key 2030-12-31T23:00Z", "2030-12-31T23:05\n").fails(2).says("have no offset");
    assert_eq!(
        count("--log -f time:hour --key 2030-12-31T23:00-05:00", LOG).text(),
        "2\t2030-12-31T23:00-05:00\n"
    );
    assert_eq!(count("--log -f time:day --key 2030-12-31", LOG).text(), "2\t2030-12-31\n");
}

#[test]
fn a_table_in_order_of_time_shows_its_gaps() {
    let table = count("--log -f time:minute --sort key --format table", LOG);
    let lines: Vec<_> = table.text().lines().collect();
    assert_eq!((lines.len(), lines[3].trim()), (5, "⋮  no rows for 7 minutes"));
    assert!(!count("--log -f time:minute --sort count --format table", LOG).text().contains('⋮'));

    let measured = count("--log -f time:minute --sum bytes --format table", LOG);
    assert_eq!(measured.text().lines().nth(3).unwrap().trim(), "⋮  no rows for 7 minutes");

    let every_other: String = (0..60_000).map(|step| format!("{}\n", 1_900_000_000 + 2 * step)).collect();
    let table = count("-f 1:second --sort key --format table -j 2 -m 32M", every_other);
    assert_eq!(table.text().matches("no rows for 1 second\n").count(), 59_999);
}

#[test]
fn the_formats_offered_for_an_ambiguous_date_read_it() {
    for clock in [
        "",
        " 14:30",
        " 2:30:05 PM",
        " 2:30 PM EST",
        " 14.30",
        " 14:30:05 +0100",
        " 14:30 +01:00",
        ", 14:30:05.5 UTC",
        "T14:30:05Z",
    ] {
        let line = format!("01/02/2027{clock}\n");
        let refused = count("-f 0:day", &line);
        let formats: Vec<_> = refused.fails(1).stderr.split('\'').skip(1).step_by(2).collect();
        let day =
            |format: &&str| count(&format!("-f 0:day --time-format '{format}'"), &line).text().to_owned();
        assert_eq!(
            formats.iter().map(day).collect::<Vec<_>>(),
            ["1\t2027-02-01\n", "1\t2027-01-02\n"],
            "{clock}"
        );
    }
}

#[test]
fn mistakes_lead_to_the_right_command() {
    assert_eq!(count("--where '1=/a/*'", "/a/\n/a/b\n").says("--where '1=/a/.*'").text(), "1\t/a/\n");
    count("--log -f path --where 'status=\"200\"'", LOG).says("--where 'status=200'");
    count("--log --where 'time:hour>=10'", LOG).fails(2).says("\"10\" is not a time");
    count("--log --max time", LOG).fails(1).says("--max FIELD:second");
    count("--csv --sum kg", "kg\n1\nn/a\n").fails(1).says("--where 'FIELD!=RE'");
    count("--log -f path --where status=5xx", LOG).says("--where 'status=5..'");
    count("--log -f path --where 'status=>400'", LOG).says("--where 'status>=400'");
    count("--log -f path --where status", LOG).fails(2).says("shell").says("--where 'status>=400'");
    count("--log -f time:minutes", LOG).says("time:minute?");
    count("--json -f at:5min", "{\"at\":1}\n").fails(1).says("at:5m?");
    count("--csv -f at:Hourly", "at\n1\n").says("at:hour?");
    count("-f 1:7m", "").fails(2).says("divide a day");
    count("-f 1 --subnet 24", "").fails(2).says(":/24");
    count("-f 1:day --time-zone Mars/Olympus", "").fails(2).says("Europe/Paris");
    let input = "2031-03-04\n3/4/2031 5:06 PM\n";
    count("-f 0:day", input).fails(1).says("line 2").says("--time-format '%m/%d/%Y %I:%M %p'");
    assert_rows("-f 0:day --time-format '%m/%d/%Y %I:%M %p'", input, "2|2031-03-04;");
}

/// A record for the plain twin, which knows each value without reading any text.
#[derive(Clone, Debug)]
struct Record {
    /// Seconds from 1969-12-31T00:00 on its own clock, for two days.
    clock: i64,
    offset_hours: i64,
    address: IpAddr,
    cents: Option<i64>,
    name: &'static str,
}

impl Record {
    fn any() -> impl Strategy<Value = Record> {
        let v4 = (0..4u8, 0..3u8, any::<u8>()).prop_map(|(a, b, c)| IpAddr::from(Ipv4Addr::new(a, 1, b, c)));
        let v6 = (0..3u16, any::<u16>())
            .prop_map(|(a, b)| IpAddr::from(Ipv6Addr::new(0xfd00, 0, 1, a, 0, 0, 0, b)));
        let clock = prop_oneof![0..2 * 86_400i64, 86_340..86_520i64];
        let cents = prop::option::weighted(0.9, -300..300i64);
        (clock, -2..=2i64, prop_oneof![3 => v4, 1 => v6], cents, select(&["ann", "ANN", "Éa", "b\u{1}"][..]))
            .prop_map(|(clock, offset_hours, address, cents, name)| Record {
                clock,
                offset_hours,
                address,
                cents,
                name,
            })
    }

    fn date(&self) -> &'static str {
        if self.clock < 86_400 { "1969-12-31" } else { "1970-01-01" }
    }

    /// The time to the minute, after it is rounded down to a multiple of `seconds`.
    fn minute(&self, seconds: i64) -> String {
        let minute = (self.clock % 86_400 / seconds * seconds) / 60;
        format!("{}T{:02}:{:02}", self.date(), minute / 60, minute % 60)
    }

    fn offset(&self) -> String {
        if self.offset_hours == 0 { "Z".into() } else { format!("{:+03}:00", self.offset_hours) }
    }

    fn line(&self) -> String {
        let amount = self.cents.map_or(String::new(), |cents| format!("{:.2}", cents as f64 / 100.0));
        let time = format!("{}:{:02}{}", self.minute(1), self.clock % 60, self.offset());
        format!("{time} {} {} {} {amount}\n", self.address, self.name, self.clock % 600 - 300)
    }

    /// A column as something that orders as it does, and as it prints.
    fn column(&self, field: &str) -> (Vec<i128>, String) {
        let bucket = |seconds: i64| {
            let instant = self.clock / seconds * seconds - 3600 * self.offset_hours;
            (vec![instant.into(), self.offset_hours.into()], self.minute(seconds) + &self.offset())
        };
        let subnet = |v4: u32, v6: u32| match self.address {
            IpAddr::V4(address) => {
                let first = address.to_bits() >> (32 - v4) << (32 - v4);
                (vec![4, first.into()], format!("{}/{v4}", Ipv4Addr::from(first)))
            }
            IpAddr::V6(address) => {
                let first = address.to_bits() >> (128 - v6) << (128 - v6);
                (vec![6, (first >> 1) as i128], format!("{}/{v6}", Ipv6Addr::from(first)))
            }
        };
        match field {
            "1:minute" => bucket(60),
            "1:6h" => bucket(6 * 3600),
            "1:day" => (vec![], self.date().into()),
            "2:/24" => subnet(24, 64),
            "2:/7/48" => subnet(7, 48),
            "3" => (vec![], self.name.into()),
            "3:lower" => (vec![], self.name.to_lowercase()),
            _ => (vec![(self.clock % 600).into()], (self.clock % 600 - 300).to_string()),
        }
    }

    fn meets(&self, condition: &str) -> bool {
        let is_ours = match self.address {
            IpAddr::V4(address) => address.octets()[0] == 1,
            IpAddr::V6(address) => address.segments()[3] == 2,
        };
        match condition {
            "1>=00:01" => self.clock % 86_400 >= 60,
            "1<1970-01-01T00:00:30" => self.clock < 86_430,
            "1>1970-01-01T00:00Z" => self.clock - 3600 * self.offset_hours > 86_400,
            "2=1.0.0.0/8,fd00:0:1:2::/64" => is_ours,
            "2!=1.0.0.0/8,fd00:0:1:2::/64" => !is_ours,
            "3:lower!=ann" => self.name.to_lowercase() != "ann",
            "4<=-7" => self.clock % 600 - 300 <= -7,
            "5>-0.505" => self.cents.is_some_and(|cents| cents >= -50),
            _ => self.cents.is_none_or(|cents| cents >= 0),
        }
    }
}

const FIELDS: &[&str] = &["1:minute", "1:6h", "1:day", "2:/24", "2:/7/48", "3", "3:lower", "4:int"];
const CONDITIONS: &[&str] = &[
    "1>=00:01",
    "1<1970-01-01T00:00:30",
    "1>1970-01-01T00:00Z",
    "2=1.0.0.0/8,fd00:0:1:2::/64",
    "2!=1.0.0.0/8,fd00:0:1:2::/64",
    "3:lower!=ann",
    "4<=-7",
    "5>-0.505",
    "5!=-.*",
];
const BUDGETS: &[&str] =
    &["-j 1", "-j 3 --chunk-size 100", "-j 2 -m 16M -n 5", "-m 64M --chunk-size 4K --disk 0"];

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(17), failure_persistence: None, max_shrink_iters: 200, ..Default::default() })]

    #[test]
    fn types_and_conditions_agree_with_a_plain_twin(
        mut records in prop::collection::vec(Record::any(), 1..1500),
        is_in_order: bool,
        fields in prop::collection::vec(select(FIELDS), 1..4),
        conditions in prop::collection::vec(select(CONDITIONS), 0..3),
        budget in select(BUDGETS),
    ) {
        if is_in_order {
            records.sort_by_key(|record| (record.offset_hours, record.clock));
        }
        let mut counts = BTreeMap::<Vec<_>, u64>::new();
        for record in records.iter().filter(|record| conditions.iter().all(|condition| record.meets(condition))) {
            *counts.entry(fields.iter().map(|field| record.column(field)).collect()).or_default() += 1;
        }
        let row = |(key, count): (Vec<(_, String)>, u64)| key.iter().fold(count.to_string(), |row, (_, text)| row + "\t" + text) + "\n";
        let expected: String = counts.into_iter().map(row).collect();

        let sandbox = Sandbox::new();
        sandbox.write("records", records.iter().map(Record::line).collect::<String>());
        let conditions: String = conditions.iter().map(|condition| format!(" --where '{condition}'")).collect();
        let run = sandbox.run(&format!("count -f {}{conditions} {budget} --strict --sort key records", fields.join(",")));
        prop_assert_eq!(run.text(), expected);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(2), failure_persistence: None, max_shrink_iters: 200, ..Default::default() })]

    #[test]
    fn runs_of_words_agree_with_a_plain_twin(
        lines in prop::collection::vec(prop::collection::vec(0..1000usize, 0..12), 1..600),
        kinds in 5..=8usize,
        n in 1..=4usize,
        line_end in select(&["\n", "\r\n\r\n"][..]),
        budget in select(BUDGETS),
    ) {
        // What is written, and the word that it is. The last ones are rare.
        const WORDS: [(&str, Option<&str>); 8] = [
            ("a", Some("a")),
            ("Bee,", Some("bee")),
            ("42", None),
            ("it's", Some("it's")),
            ("Antidisestablishment", Some("antidisestablishment")),
            ("Été", Some("été")),
            ("ΟΔΟΣ", Some("οδος")),
            ("北京", Some("北京")),
        ];
        let word = |&draw: &usize| WORDS[if draw < kinds { draw } else { draw % 5 }];
        let (mut text, mut counts) = (String::new(), BTreeMap::<String, u64>::new());
        for line in &lines {
            text += &(line.iter().map(|draw| word(draw).0).collect::<Vec<_>>().join(" ") + line_end);
            let words: Vec<_> = line.iter().filter_map(|draw| word(draw).1).collect();
            words.windows(n).for_each(|run| *counts.entry(run.join(" ")).or_default() += 1);
        }
        let expected: String = counts.iter().map(|(run, count)| format!("{count}\t{run}\n")).collect();
        let run = count(&format!("--words --ngrams {n} --sort key {budget}"), text);
        prop_assert_eq!(run.text(), expected);
    }
}

#[test]
fn a_group_is_named_with_its_own_type_or_none() {
    let input = "date,town\n2024-01-05,Oslo\n2024-02-05,Lima\n2024-02-06,Lima\n2024-02-07,Oslo\n";
    let run = |more: &str| Sandbox::new().pipe(&format!("count --csv -f date:month,town -k 1 {more}"), input);
    for per in ["date", "DATE:month"] {
        assert_eq!(run(&format!("--per {per}")).text(), "1\t2024-01\tOslo\n2\t2024-02\tLima\n");
    }
    run("--per date:year").fails(2).says("-f date:year,FIELD --per date:year");
    run("--sort date:year").fails(2).says("names no column");
}

#[test]
fn a_weight_whose_name_looks_like_a_type_is_still_a_name() {
    let run = |input: &str| Sandbox::new().pipe("count --csv -f b --weight a:day", input);
    assert_eq!(run("a:day,b\n2,x\n3,x\n").text(), "5\tx\n");
    run("a,b\n2,x\n").fails(2);
}
