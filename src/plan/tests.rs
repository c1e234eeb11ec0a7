//! The planner's promises, for any ceiling, number of threads, input and options.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{Strategy, *};
use crate::batch::ValueType;
use crate::error::Error;
use crate::options::Budget;

/// A job and the machine that it runs on.
#[derive(Clone, Debug)]
struct Case {
    budget: Budget,
    descriptors: usize,
    report: Option<Report>,
    key_type: KeyType,
    text: Text,
    needs: Needs,
    /// The copies of a record that parsing makes.
    copies: usize,
}

impl Case {
    fn of_lines(budget: Budget, report: Report, stored_bytes: Option<u64>, streams: usize) -> Self {
        Case {
            budget,
            descriptors: 100,
            report: Some(report),
            key_type: KeyType::single(ValueType::Text),
            text: Text { stored_bytes, streams, decoder_memory: 0 },
            needs: Needs::default(),
            copies: 0,
        }
    }

    fn plan(&self, memory: Option<u64>) -> Result<Plan> {
        let request = Request {
            goal: self.report.as_ref().map_or(Goal::Partitions, Goal::Report),
            key_type: &self.key_type,
            text: self.text,
            stores: Stores::default(),
            boundary: Boundary::after(*b"\n"),
            needs: self.needs,
            worker_memory: &|limits| self.copies * limits.max_record,
        };
        let ceilings = Ceilings::new(&Budget { memory, ..self.budget.clone() })?;
        Plan::new(&request, &Ceilings { spare_descriptors: self.descriptors, ..ceilings })
    }
}

/// Sizes from `2^low` to `2^high`, as often small as large.
fn size(low: u32, high: u32) -> impl proptest::strategy::Strategy<Value = usize> {
    use proptest::strategy::Strategy as _;
    (low..high, 0..1024usize).prop_map(|(bits, more)| (1 << bits) + (more << bits >> 10))
}

prop_compose! {
    fn budgets()(
        memory in size(24, 38),
        disk in prop::option::of(size(0, 40)),
        threads in 1..300usize,
        partitions in prop::option::of(1..=65_536u32),
        chunk_size in prop::option::of(size(0, 26)),
        max_key in prop::option::of(size(0, 28)),
        is_lean in any::<bool>(),
    ) -> Budget {
        let (memory, disk) = (Some(memory as u64), disk.map(|disk| disk as u64));
        Budget { memory, disk, temp_dir: None, threads: Some(threads), partitions, chunk_size, max_key, is_lean }
    }
}

prop_compose! {
    fn cases()(
        budget in budgets(),
        (descriptors, opens_files, has_states) in (0..2000usize, any::<bool>(), any::<bool>()),
        top in prop::option::of(prop::option::of(0..20_000u64)),
        (values, columns) in (prop::sample::select(&[ValueType::Text, ValueType::Int, ValueType::Ip][..]), 1..4),
        (stored_bytes, streams, decoder) in (prop::option::of(size(0, 42)), 0..3usize, size(10, 27)),
        (shared, per_thread, copies) in (size(0, 26), size(0, 24), 0..4usize),
    ) -> Case {
        let streams = streams.max(usize::from(stored_bytes.is_none()));
        let stored_bytes = stored_bytes.map(|bytes| bytes as u64);
        Case {
            budget,
            descriptors,
            report: top.map(|top| Report { top, ..Report::default() }),
            key_type: KeyType::uniform(values, (0..columns).map(|column| column.to_string())),
            text: Text { stored_bytes, streams, decoder_memory: if streams > 0 { decoder } else { 0 } },
            needs: Needs { shared, per_thread, opens_files, has_states, wide_rows: has_states.then_some(per_thread), ..Needs::default() },
            copies,
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_plan_fits_its_ceiling_in_every_phase(case in cases(), longest in size(0, 28)) {
        let Ok(Plan { memory, reading, limits, .. }) = case.plan(case.budget.memory) else { return Ok(()) };
        let needs = Needs {
            shared: case.needs.shared + reading.decoders * reading.decoder_memory,
            per_thread: case.needs.per_thread + reading.memory_per_reader() + case.copies * limits.max_record,
            ..case.needs
        };
        let ceiling = case.budget.memory.unwrap() as usize + Ceilings::new(&case.budget).unwrap().reclaimed;
        prop_assert!(memory.peak(needs) <= ceiling);
        prop_assert!(memory.for_keys_up_to(longest).peak(needs) <= ceiling);
        prop_assert!(memory.space > memory.longest_key);
        prop_assert!((1..=case.budget.threads.unwrap()).contains(&memory.threads));
        prop_assert!(!needs.opens_files || memory.threads <= case.descriptors.max(1));
        prop_assert!(case.budget.max_key.is_none_or(|max_key| max_key == limits.max_key));
    }

    #[test]
    fn more_threads_are_never_the_reason_for_a_refusal(case in cases()) {
        let case = Case { text: Text { streams: case.text.streams.min(1), ..case.text }, ..case };
        let alone = Case { budget: Budget { threads: Some(1), ..case.budget.clone() }, ..case.clone() };
        prop_assert_eq!(case.plan(case.budget.memory).is_ok(), alone.plan(case.budget.memory).is_ok());
    }

    #[test]
    fn more_disk_makes_nearly_as_much_more_room(case in cases(), disk in size(0, 36), more in size(10, 36)) {
        let room = |disk: usize| {
            let case = Case { budget: Budget { disk: Some(disk as u64), ..case.budget.clone() }, ..case.clone() };
            case.plan(case.budget.memory).map(|plan| plan.memory.space + disk)
        };
        let (Ok(before), Ok(after)) = (room(disk), room(disk + more)) else { return Ok(()) };
        prop_assert!(after + case.budget.threads.unwrap() >= before + more / 8 * 7);
    }

    #[test]
    fn a_refusal_names_a_ceiling_that_works_and_is_not_twice_the_need(case in cases()) {
        let Err(Error::Memory(message)) = case.plan(case.budget.memory) else { return Ok(()) };
        let advice = message.rsplit_once("; -m ").and_then(|(_, advice)| advice.strip_suffix(" would do"));
        let Size(enough) = advice.unwrap().parse().unwrap();
        prop_assert!(case.plan(Some(enough)).is_ok(), "{message}");
        prop_assert!(case.plan(Some(enough / 2)).is_err(), "{message}");
    }
}

#[test]
fn a_second_thread_runs_in_the_least_memory_but_not_beside_the_longest_key() {
    let budget = Budget { threads: Some(8), is_lean: true, ..Budget::default() };
    let Plan { memory, limits, .. } =
        Case::of_lines(budget, Report::default(), Some(1 << 30), 0).plan(Some(1 << 24)).unwrap();
    assert_eq!(limits.max_key, 512 * KIB);
    let threads =
        [memory, memory.for_keys_up_to(64 * KIB), memory.for_keys_up_to(512 * KIB)].map(|plan| plan.threads);
    assert_eq!(threads, [2, 2, 1]);
}

#[test]
fn the_strategy_follows_the_report_and_the_input() {
    let strategy = |report: Report, stored_bytes, streams| {
        let budget = Budget { disk: Some(1 << 32), ..Budget::default() };
        Case::of_lines(budget, report, stored_bytes, streams).plan(Some(1 << 28)).unwrap().strategy
    };
    let (all, large) = (Report::default, Some(1 << 30));
    let top = || Report { top: Some(10), ..all() };
    assert_eq!(strategy(top(), Some(1000), 0), Strategy::OneTable);
    assert_eq!(strategy(top(), large, 0), Strategy::TopK(11, Sketches::All));
    assert_eq!(strategy(top(), large, 1), Strategy::TopK(11, Sketches::OnePass));
    assert_eq!(strategy(top(), Some(1 << 26), 1), Strategy::TopK(11, Sketches::None));
    assert_eq!(strategy(top(), None, 1), Strategy::TopK(11, Sketches::None));
    assert_eq!(strategy(all(), large, 0), Strategy::Ranges);
    assert_eq!(strategy(all(), large, 1), Strategy::Partitions);
    assert_eq!(strategy(Report { order: Order::Unsorted, ..all() }, large, 0), Strategy::Partitions);
    assert_eq!(strategy(Report { order: Order::Key, ..top() }, large, 0), Strategy::Partitions);
    assert_eq!(strategy(Report { keys: vec![vec![]], ..all() }, large, 0), Strategy::LookUp);
}
