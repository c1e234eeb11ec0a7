//! Full lists of long texts, whose partitions are ranges of keys.

use super::*;

fn roomy() -> Budget {
    Budget { memory: Some(256 * MIB), threads: Some(3), ..Budget::default() }
}

#[test]
fn ranges_give_the_rows_of_a_map_in_every_order() {
    // Weights of 0 and of billions put counts on both sides of those that have a run each.
    for (shape, weighted) in [(Shape::Uniform, true), (Shape::Repeating, false), (Shape::Sorted, false)] {
        let data = Data::new(Family::Urls, shape, 150_000, weighted, 30);
        for (order, budget) in
            [(Order::Count, roomy()), (Order::CountAscending, cramped()), (Order::Key, roomy())]
        {
            assert_eq!(check(&data, &all(order), &budget, false).strategy, "ranges");
        }
    }
}

#[test]
fn a_range_that_is_larger_than_memory_is_still_sorted() {
    let data = Data::new(Family::Urls, Shape::Uniform, 400_000, false, 31);
    for order in [Order::Count, Order::Key] {
        let budget = Budget { partitions: Some(3), ..cramped() };
        assert_eq!(check(&data, &all(order), &budget, false).strategy, "ranges");
    }
}

#[test]
fn keys_that_the_sample_has_missed_are_counted() {
    // Only the first keys of each window are sampled, and there are few windows.
    let mut data = Data::new(Family::Urls, Shape::Distinct, 200_000, false, 32);
    data.extend(&Data::new(Family::Texts, Shape::Uniform, 2000, false, 33));
    assert_eq!(check(&data, &all(Order::Count), &roomy(), false).strategy, "ranges");
}

#[test]
fn ranges_that_are_evicted_come_back_in_a_later_pass() {
    let data = Data::new(Family::Pages, Shape::Repeating, 1_500_000, false, 34);
    let summary = check(&data, &all(Order::Count), &Budget { disk: Some(MIB / 4), ..cramped() }, false);
    assert!(summary.strategy == "ranges" && summary.passes > 1, "{summary:?}");
}

#[test]
fn front_coded_ranges_take_less_disk_than_lz4() {
    let data = Data::new(Family::Pages, Shape::Distinct, 500_000, false, 35);
    let budget = Budget { disk: Some(3 * data.text.len() as u64), ..cramped() };
    let [front_coded, lz4] =
        [Order::Key, Order::Unsorted].map(|order| check(&data, &all(order), &budget, false).peak_disk_bytes);
    assert!(front_coded < lz4 / 3 * 2, "{front_coded} and {lz4}");
}

#[test]
fn short_keys_and_few_keys_go_by_hash() {
    let mut few = Data::new(Family::Urls, Shape::Distinct, 20, false, 36);
    few.repeat(5000);
    for data in [few, Data::new(Family::Items, Shape::Distinct, 500_000, false, 37)] {
        assert_eq!(check(&data, &all(Order::Count), &roomy(), false).strategy, "partitions");
    }
}
