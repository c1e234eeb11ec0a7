//! A measure as a column of a report: its name, and how its results are shown.

use crate::batch::columns::{FieldType, Value};
use crate::decimal::Decimal;
use crate::options::Statistic;

/// The result of a measure for one key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Measurement {
    /// A sum, a mean, a percentile, or the least or greatest number, as it would be printed.
    Number(Decimal),
    /// The number of distinct values.
    Count(u64),
    /// The earliest or latest time, as it would be printed.
    Time(String),
}

#[derive(Clone, Debug)]
pub(crate) struct MeasureColumn {
    pub name: String,
    pub statistic: Statistic,
    field_type: FieldType,
}

impl MeasureColumn {
    pub fn new(statistic: Statistic, field: &str, field_type: FieldType) -> Self {
        let prefix = match statistic {
            Statistic::Sum => "sum".into(),
            Statistic::Min => "min".into(),
            Statistic::Max => "max".into(),
            Statistic::Mean => "mean".into(),
            Statistic::Median => "median".into(),
            Statistic::Distinct => "distinct".into(),
            Statistic::Percentile { millionths } => {
                format!("p{}", Decimal::from_scaled(millionths.into(), 4))
            }
        };
        MeasureColumn { name: format!("{prefix}_{field}"), statistic, field_type }
    }

    pub fn is_time(&self) -> bool {
        self.field_type.bucket().is_some()
    }

    /// What `result` stands for, with at most `round` decimals if that is given.
    #[inline]
    pub fn measurement(&self, result: Decimal, round: Option<u8>) -> Measurement {
        if let Statistic::Distinct = self.statistic {
            return Measurement::Count(result.whole() as u64);
        }
        if self.is_time()
            && let Value::Text(time) = self.field_type.show(Value::Int(result.whole() as i64))
        {
            return Measurement::Time(String::from_utf8_lossy(&time).into());
        }
        match (self.statistic, round) {
            (_, Some(decimals)) => Measurement::Number(result.round(decimals)),
            (Statistic::Mean, None) => Measurement::Number(result.mean(1)),
            _ => Measurement::Number(result),
        }
    }

    /// Appends `result` as it is printed.
    #[inline]
    pub fn write(&self, result: Decimal, round: Option<u8>, out: &mut Vec<u8>) {
        match (self.measurement(result, round), round) {
            (Measurement::Number(number), Some(decimals)) => number.write_fixed(decimals, out),
            (Measurement::Number(number), None) => number.write(out),
            (Measurement::Count(count), _) => out.extend(itoa::Buffer::new().format(count).bytes()),
            (Measurement::Time(time), _) => out.extend(time.bytes()),
        }
    }
}
