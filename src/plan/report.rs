//! A report's options, checked against the columns that its rows will have.

use crate::batch::KeyType;
use crate::batch::columns::{Column, FieldType};
use crate::decimal::Decimal;
use crate::error::{Error, Result, excerpt};
use crate::extract::Extractor;
use crate::options::{Changed, Measure, Order, Report, Statistic, split_list};
use crate::report::{MeasureColumn, Rank, Ranking};

/// The states of this many measures fit in one row.
const MOST_MEASURES: usize = 64;
/// Of a screenful, each field of `--each` gets one part in so many.
const FIELDS_ON_A_SCREEN: u64 = 2;

/// Which rows a job gives, and how they are put in order.
#[derive(Clone, Debug)]
pub(crate) struct ReportPlan {
    /// What is asked of the rows as the sorter sees them, with nothing left to a default.
    pub report: Report,
    /// How counted keys become those rows, unless they are the same.
    pub ranking: Option<Ranking>,
}

impl ReportPlan {
    /// For the keys and measures that `extractor` makes.
    pub fn of(report: &Report, extractor: &Extractor) -> Result<Self> {
        let selection = &extractor.selection;
        let column = |(measure, &values): (&Measure, &usize)| {
            let field = &selection.values[values].0;
            let shown_as =
                if measure.statistic == Statistic::Distinct { FieldType::Int } else { field.field_type };
            MeasureColumn::new(measure.statistic, field.name.trim(), shown_as)
        };
        let measures = extractor.spec.measures.iter().zip(&selection.measured).map(column).collect();
        Self::new(report, extractor.key_type(), measures)
    }

    /// For the first `top` of the `changed` keys of a comparison.
    pub fn of_changes(changed: Changed, top: Option<u64>, key_type: &KeyType) -> Self {
        let ranking = Ranking {
            key_type: key_type.clone(),
            measures: vec![MeasureColumn::new(Statistic::Sum, "new", FieldType::Int)],
            round: None,
            group_columns: 0,
            top_of_each: None,
            rank: Rank::Change(changed),
            lowest_first: false,
        };
        ReportPlan { report: Report { order: Order::Key, top, ..Report::default() }, ranking: Some(ranking) }
    }

    pub fn new(asked: &Report, key_type: &KeyType, measures: Vec<MeasureColumn>) -> Result<Self> {
        let group_columns = group_columns(asked, key_type)?;
        check(asked, &measures, group_columns)?;
        let is_timeline = key_type.leading_bucket().is_some() && asked.top.is_none() && group_columns == 0;
        let (rank, lowest_first) = match (&asked.sort_column, asked.order) {
            (_, Order::Unsorted) if group_columns == 0 => (Rank::Unsorted, true),
            (_, Order::Key | Order::Unsorted) => (Rank::Key, true),
            (Some(name), order) => named_rank(name, order == Order::CountAscending, key_type, &measures)?,
            (None, Order::Count) if is_timeline => (Rank::Key, true),
            (None, order) => {
                (if measures.is_empty() { Rank::Count } else { Rank::Measure(0) }, order != Order::Count)
            }
        };

        let screenful = asked.screenful.filter(|_| {
            asked.keys.is_empty() && !(is_timeline && matches!(rank, Rank::Unsorted | Rank::Key))
        });
        let (top, top_of_each) = match (asked.top, group_columns) {
            (top, 0) => (top.or(screenful), None),
            (None, _) if !key_type.each.is_empty() => (None, screenful.map(|rows| rows / FIELDS_ON_A_SCREEN)),
            (None, _) => (screenful, None),
            (top, _) => (None, top),
        };
        let is_ranked = group_columns > 0 || !measures.is_empty() || matches!(rank, Rank::Column(_));
        let order = match rank {
            Rank::Unsorted => Order::Unsorted,
            Rank::Count if !is_ranked && lowest_first => Order::CountAscending,
            Rank::Count if !is_ranked => Order::Count,
            _ => Order::Key,
        };
        let (key_type, round) = (key_type.clone(), asked.round);
        Ok(ReportPlan {
            report: Report { order, top, ..asked.clone() },
            ranking: is_ranked.then_some(Ranking {
                key_type,
                measures,
                round,
                group_columns,
                top_of_each,
                rank,
                lowest_first,
            }),
        })
    }
}

fn check(report: &Report, measures: &[MeasureColumn], group_columns: usize) -> Result<()> {
    let is_past_all = |measure: &MeasureColumn| {
        matches!(measure.statistic, Statistic::Percentile { millionths: 1_000_001.. })
    };
    let twice = (1..measures.len())
        .find(|&index| measures[..index].iter().any(|other| other.name == measures[index].name));
    Err(Error::Usage(match (twice, report.round) {
        _ if measures.len() > MOST_MEASURES => format!("a job can have at most {MOST_MEASURES} measures"),
        _ if measures.iter().any(is_past_all) => "a percentile is from 0 to 100".into(),
        (Some(index), _) => format!("two measures would both be called {}", excerpt(measures[index].name.as_bytes())),
        _ if !report.keys.is_empty() && (group_columns > 0 || !measures.is_empty()) => {
            "--key gives only counts; for the measures or groups of some keys, pick them with --where or --only-keys".into()
        }
        (_, Some(_)) if measures.is_empty() => "--round is about measures; add one, such as --mean FIELD".into(),
        (_, Some(decimals)) if decimals > Decimal::DECIMALS => format!("--round takes at most {} decimals", Decimal::DECIMALS),
        _ => return Ok(()),
    }))
}

/// Whether `typed` names `column`, whatever its case, and with its own type or none.
fn is_name_of(typed: &str, column: &Column) -> bool {
    let split = |name: &str| {
        let name = name.trim().to_lowercase().replace("\\:", ":");
        let typed =
            name.rsplit_once(':').and_then(|(name, suffix)| Some((name, suffix.parse::<FieldType>().ok()?)));
        let bare = typed.map_or(&name[..], |(name, _)| name);
        (bare.strip_prefix("field_").unwrap_or(bare).to_owned(), typed.map(|(_, field_type)| field_type))
    };
    let ((name, field_type), (own_name, in_own_name)) = (split(typed), split(&column.name));
    name == own_name && [None, in_own_name, Some(column.field_type)].contains(&field_type)
}

/// The leading columns within which `-k` holds.
fn group_columns(report: &Report, key_type: &KeyType) -> Result<usize> {
    let per: Vec<_> = report.per.iter().flat_map(|list| split_list(list)).collect();
    let columns = &key_type.columns;
    let leads = |(index, typed): (usize, &String)| is_name_of(typed, &columns[index]);
    match (per.len(), key_type.each.is_empty()) {
        (0, has_no_each) => Ok(usize::from(!has_no_each)),
        (_, false) => {
            Err(Error::Usage("with --each, -k holds for each field already; leave --per out".into()))
        }
        (len, _) if len < columns.len() && per.iter().enumerate().all(leads) => Ok(len),
        _ => {
            let per = per.join(",");
            Err(Error::Usage(format!(
                "--per names the first of the key's columns, and -f must have more after them: -f {per},FIELD --per {per}"
            )))
        }
    }
}

/// What rows rank by under `--sort name`, and whether the lowest come first.
fn named_rank(
    name: &str,
    lowest_first: bool,
    key_type: &KeyType,
    measures: &[MeasureColumn],
) -> Result<(Rank, bool)> {
    let find = |name: &str| {
        let measure =
            || measures.iter().position(|measure| measure.name.eq_ignore_ascii_case(name)).map(Rank::Measure);
        let column = || key_type.columns.iter().position(|column| is_name_of(name, column)).map(Rank::Column);
        (name == "count").then_some(Rank::Count).or_else(measure).or_else(column)
    };
    let found = find(name)
        .map(|rank| (rank, lowest_first))
        .or_else(|| Some((find(name.strip_suffix("-asc")?)?, true)));
    match found {
        Some((Rank::Column(0), true)) => Ok((Rank::Key, true)),
        Some(found) => Ok(found),
        None => {
            let names = measures
                .iter()
                .map(|measure| &measure.name)
                .chain(key_type.columns.iter().map(|column| &column.name));
            let names: String = names
                .filter(|name| *name != "key")
                .map(|name| format!(", {}", name.escape_debug()))
                .collect();
            Err(Error::Usage(format!(
                "--sort {} names no column; use one of count, count-asc, key, none{names}",
                excerpt(name.as_bytes())
            )))
        }
    }
}
