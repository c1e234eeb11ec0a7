//! The engine against a plain map, through the library, under many budgets.

#[path = "../common/data.rs"]
mod data;
mod filter;
mod library;
mod measures;
mod ranges;

use std::io::{Cursor, Write};

use data::{Data, Family, Shape};
use hashtally::{Budget, Error, Job, Order, Report, Source, Style, Summary};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

const MIB: u64 = 1 << 20;
const ORDERS: [Order; 4] = [Order::Count, Order::CountAscending, Order::Key, Order::Unsorted];

fn run(data: &Data, report: &Report, budget: &Budget, piped: bool) -> Result<(Vec<u8>, Summary), Error> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    let source = if piped {
        Source::Reader { name: "pipe".into(), reader: Box::new(Cursor::new(data.text.clone())) }
    } else {
        file.write_all(&data.text).unwrap();
        file.path().into()
    };
    let job = Job { keys: data.spec(), report: report.clone(), budget: budget.clone(), ..Job::default() };
    let mut out = Vec::new();
    job.write(vec![source], Style::default(), &mut out).map(|summary| (out, summary))
}

#[track_caller]
fn check(data: &Data, report: &Report, budget: &Budget, piped: bool) -> Summary {
    let context = format!("{data:?} {report:?} {budget:?} piped: {piped}");
    let (out, summary) =
        run(data, report, budget, piped).unwrap_or_else(|error| panic!("{error}: {context}"));
    data.assert_report(&out, report, &context);
    assert_eq!(summary.counted, data.counted(), "{context}");
    assert!(summary.distinct.is_none_or(|distinct| distinct == data.distinct()), "{context}");
    assert_eq!(
        summary.more_rows,
        report.top.is_some_and(|top| top < data.at_least(report.min_count)),
        "{context}"
    );
    assert!(summary.peak_disk_bytes <= budget.disk.unwrap_or(u64::MAX), "{context}");
    summary
}

/// The least memory, so that a few megabytes of keys spill.
fn cramped() -> Budget {
    Budget { memory: Some(16 * MIB), ..Budget::default() }
}

fn top(k: u64) -> Report {
    Report { top: Some(k), ..Report::default() }
}

fn all(order: Order) -> Report {
    Report { order, ..Report::default() }
}

fn reports() -> impl Strategy<Value = Report> {
    let tops = select(&[None, None, Some(0), Some(1), Some(10), Some(3000), Some(u64::MAX)][..]);
    (select(&ORDERS[..]), tops, select(&[0, 0, 2, 5][..])).prop_map(|(order, top, min_count)| Report {
        order,
        top,
        min_count,
        ..Report::default()
    })
}

fn budgets(chunk_sizes: &'static [Option<usize>]) -> impl Strategy<Value = Budget> {
    let memories = select(&[16 * MIB, 16 * MIB, 40 * MIB, 1024 * MIB][..]);
    let partitions = select(&[None, None, Some(1), Some(7), Some(1000)][..]);
    (memories, 1..6usize, partitions, select(chunk_sizes), select(&[None, Some(4096)][..])).prop_map(
        |(memory, threads, partitions, chunk_size, max_key)| Budget {
            memory: Some(memory),
            threads: Some(threads),
            partitions,
            chunk_size,
            max_key,
            ..Budget::default()
        },
    )
}

fn inputs(len: std::ops::Range<usize>) -> impl Strategy<Value = (Family, Shape, usize, bool, u64)> {
    (select(&Family::ALL[..]), select(&Shape::ALL[..]), len, prop::bool::weighted(0.25), any::<u64>())
}

fn config(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    }
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn small_inputs_count_as_a_map_does(
        (family, shape, len, weighted, seed) in inputs(0..2000),
        report in reports(),
        budget in budgets(&[None, Some(1), Some(7), Some(64), Some(4096)]),
        piped: bool,
    ) {
        check(&Data::new(family, shape, len, weighted, seed), &report, &budget, piped);
    }
}

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn large_inputs_count_as_a_map_does(
        (family, shape, len, weighted, seed) in inputs(100_000..400_000),
        report in reports(),
        budget in budgets(&[None, Some(1000)]),
        piped: bool,
    ) {
        check(&Data::new(family, shape, len, weighted, seed), &report, &budget, piped);
    }
}

#[test]
fn every_order_survives_a_spill_and_a_merge_of_merges() {
    for (family, len) in [(Family::Urls, 400_000), (Family::Paths, 600_000), (Family::SparseInts, 1_000_000)]
    {
        let data = Data::new(family, Shape::Uniform, len, false, 1);
        for order in ORDERS {
            assert!(check(&data, &all(order), &cramped(), false).peak_disk_bytes > 0);
        }
    }
}

#[test]
fn a_partition_too_large_for_the_table_is_split() {
    for family in Family::ALL {
        let data = Data::new(family, Shape::Distinct, 200_000, false, 2);
        check(&data, &all(Order::Key), &Budget { partitions: Some(1), ..cramped() }, true);
    }
}

#[test]
fn addresses_that_are_all_multiples_of_n_are_counted() {
    let data = Data::new(Family::StridedIps, Shape::Uniform, 1_500_000, false, 3);
    for disk in [None, Some(0)] {
        check(&data, &top(1000), &Budget { partitions: Some(1000), disk, ..cramped() }, false);
    }
}

#[test]
fn a_tight_disk_costs_passes_and_changes_no_row() {
    for (family, len) in [(Family::Urls, 150_000), (Family::SparseInts, 500_000)] {
        let data = Data::new(family, Shape::Distinct, len, false, 4);
        // The commonest keys would first be sought without partitions.
        let top = |k| Report { order: Order::CountAscending, ..top(k) };
        for report in [top(50), Report { order: Order::Key, ..top(50) }, all(Order::Unsorted)] {
            let passes = [None, Some(MIB), Some(0)]
                .map(|disk| check(&data, &report, &Budget { disk, ..cramped() }, false).passes);
            assert!(passes[0] == 1 && passes[2] > 1 && passes.is_sorted(), "{passes:?}");
        }
        check(&data, &top(5), &Budget { disk: Some(0), partitions: Some(1), ..cramped() }, false);
    }
}

/// Checks that the `--disk` which a refusal names is enough, and that half of it is not.
#[track_caller]
fn advice_holds(data: &Data, report: &Report, budget: Budget) {
    let with = |disk| Budget { disk: Some(disk), ..budget.clone() };
    let Err(Error::Disk(message)) = run(data, report, &with(0), false) else { panic!("{data:?} fitted") };
    assert!(message.contains("--sort none"), "{message}");
    let named = message.rsplit("--disk ").next().unwrap().split(' ').next().unwrap();
    let disk = named.parse::<hashtally::Size>().unwrap().0;
    check(data, report, &with(disk), false);
    assert!(matches!(run(data, report, &with(disk / 2), false), Err(Error::Disk(_))), "{data:?}: {message}");
}

#[test]
fn sorted_output_without_room_names_a_ceiling_that_does_and_is_not_twice_the_need() {
    let inputs = [
        (Family::Urls, Shape::Distinct, 700_000),
        (Family::Urls, Shape::Skewed, 1_800_000),
        (Family::SparseInts, Shape::Distinct, 2_000_000),
    ];
    for (family, shape, len) in inputs {
        advice_holds(&Data::new(family, shape, len, false, 5), &all(Order::Count), cramped());
    }
}

#[test]
fn advice_on_disk_leaves_out_the_rows_that_are_too_rare() {
    let mut data = Data::new(Family::Urls, Shape::Distinct, 1_500_000, false, 5);
    data.extend(&Data::new(Family::Urls, Shape::Distinct, 600_000, false, 5));
    advice_holds(&data, &Report { min_count: 2, ..all(Order::Key) }, cramped());
}

#[test]
fn numbers_that_all_fall_in_one_partition_are_not_refused_for_the_others() {
    let data = Data::new(Family::StridedIps, Shape::Uniform, 2_500_000, false, 3);
    let budget = Budget { partitions: Some(1000), disk: Some(2 * MIB), ..cramped() };
    assert!(check(&data, &Report { min_count: 2, ..all(Order::Key) }, &budget, false).passes > 1);
}

#[test]
fn a_pipe_that_outgrows_the_disk_says_what_to_do() {
    let data = Data::new(Family::Urls, Shape::Distinct, 400_000, false, 6);
    let outcome = run(&data, &top(1), &Budget { disk: Some(0), ..cramped() }, true);
    assert!(
        matches!(outcome, Err(Error::Disk(message)) if message.contains("pipe") && message.contains("--disk 0"))
    );
}

#[test]
fn keys_that_fit_never_touch_the_disk_however_often_they_repeat() {
    let mut data = Data::new(Family::Urls, Shape::Distinct, 150_000, false, 7);
    data.repeat(12);
    let budget =
        Budget { memory: Some(64 * MIB), max_key: Some(4096), threads: Some(2), ..Budget::default() };
    assert_eq!(check(&data, &top(3), &budget, true).peak_disk_bytes, 0);
}

#[test]
fn the_top_of_a_skewed_file_takes_one_pass_and_no_disk() {
    let data = Data::new(Family::Urls, Shape::Skewed, 600_000, false, 8);
    let summary = check(&data, &top(10), &cramped(), false);
    assert_eq!((summary.passes, summary.peak_disk_bytes, summary.distinct), (1, 0, None));
}

#[test]
fn common_keys_that_come_late_are_found_by_a_second_pass() {
    let data = Data::new(Family::Urls, Shape::Drifting, 600_000, false, 9);
    let summary = check(&data, &top(10), &cramped(), false);
    assert_eq!((summary.passes, summary.peak_disk_bytes), (2, 0));
}

/// The passes, trials included, and the disk and distinct keys of a top 10 on one thread. On several, the route that it takes
/// depends on their timing, so only the rows are checked.
#[track_caller]
fn route_to_top(data: &Data) -> (u32, u64, Option<u64>) {
    let budget =
        |memory, threads| Budget { memory: Some(memory * MIB), threads: Some(threads), ..Budget::default() };
    check(data, &top(10), &budget(128, 3), false);
    let summary = check(data, &top(10), &budget(32, 1), false);
    (summary.passes, summary.peak_disk_bytes, summary.distinct)
}

#[test]
fn the_top_of_a_file_with_no_skew_takes_a_trial_two_passes_and_no_disk() {
    for family in [Family::Urls, Family::Paths, Family::Ipv6, Family::SparseInts] {
        let data = Data::new(family, Shape::Repeating, 900_000, false, 11);
        assert_eq!(route_to_top(&data), (3, 0, None), "{family:?}");
    }
}

#[test]
fn text_is_compressed_only_where_the_disk_is_short() {
    let data = Data::new(Family::Items, Shape::Distinct, 900_000, false, 15);
    let len = data.text.len() as u64;
    let [roomy, short] = [None, Some(3 * len)].map(|disk| {
        check(&data, &all(Order::Unsorted), &Budget { disk, ..cramped() }, false).peak_disk_bytes
    });
    assert!((1..len / 5 * 3).contains(&short) && short < roomy, "{short} and {roomy} of {len}");
}

#[test]
fn the_top_of_a_pipe_is_found_without_counting_every_partition() {
    for (family, shape) in [(Family::Urls, Shape::Skewed), (Family::Texts, Shape::Drifting)] {
        let data = Data::new(family, shape, 400_000, false, 17);
        for threads in [1, 3] {
            let budget = Budget { memory: Some(64 * MIB), threads: Some(threads), ..Budget::default() };
            let summary = check(&data, &top(5), &budget, true);
            assert!(summary.distinct.is_none(), "{data:?}");
        }
    }
}

#[test]
fn a_common_address_is_not_pruned_for_being_a_number_among_texts() {
    let mut data = Data::new(Family::Ipv6, Shape::Skewed, 300_000, false, 18);
    data.extend(&Data::new(Family::Ips, Shape::Giant, 100_000, false, 18));
    check(&data, &top(3), &cramped(), true);
}

#[test]
fn a_small_file_is_read_once_into_one_table() {
    for len in [10, 3000, 12_000] {
        let data = Data::new(Family::DenseInts, Shape::Distinct, len, false, 16);
        for order in ORDERS {
            let summary = check(&data, &all(order), &cramped(), false);
            assert_eq!(
                (summary.strategy, summary.passes, summary.distinct),
                ("one-table", 1, Some(len as u64))
            );
        }
    }
}

#[test]
fn keys_that_are_all_as_common_are_ranked_after_two_passes_prove_nothing() {
    let mut data = Data::new(Family::Urls, Shape::Distinct, 150_000, false, 12);
    data.repeat(4);
    let mut lines: Vec<_> = data.text.split_inclusive(|&byte| byte == b'\n').zip(0..).collect();
    lines.sort_unstable_by_key(|&(_, index)| data::mix(index));
    data.text = lines.into_iter().flat_map(|(line, _)| line).copied().collect();
    assert!(matches!(route_to_top(&data), (4, _, Some(150_000))));
}

#[test]
fn keys_that_only_repeat_side_by_side_go_to_partitions_after_two_trials() {
    let mut data = Data::new(Family::Urls, Shape::Distinct, 200_000, false, 13);
    data.repeat(2);
    let mut lines: Vec<_> = data.text.split_inclusive(|&byte| byte == b'\n').collect();
    lines.sort_unstable();
    data.text = lines.concat();
    assert!(matches!(route_to_top(&data), (3, _, Some(200_000))));
}

#[test]
fn where_few_keys_repeat_only_those_and_the_least_are_counted() {
    for (family, repeated) in [(Family::Urls, 0), (Family::Urls, 300), (Family::Paths, 4), (Family::Texts, 4)]
    {
        let mut data = Data::new(family, Shape::Distinct, 300_000, false, 14);
        data.extend(&Data::new(family, Shape::Distinct, repeated, false, 14));
        assert_eq!(route_to_top(&data), (4, 0, None), "{family:?}");
    }
}

#[test]
fn keys_at_the_limit_spill_and_sort_among_short_ones() {
    let data = Data::new(Family::Giants, Shape::Uniform, 3000, false, 10);
    let budget = Budget { memory: Some(20 * MIB), ..Budget::default() };
    for order in ORDERS {
        check(&data, &all(order), &budget, false);
    }
    check(&data, &top(1), &Budget { disk: Some(0), ..budget }, false);
}
