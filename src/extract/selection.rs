//! Which fields a job reads: for its key, its conditions and its weight.

use super::log::Part;
use crate::error::{Error, Result, excerpt};
use crate::plan::{KeySpec, Layout};

/// The most fields that one job may read.
pub(super) const MAX_FIELDS: usize = 64;

/// Where in a record a field is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field {
    /// Number so many, from 0.
    FromStart(usize),
    /// Number so many before the last.
    FromEnd(usize),
    /// A named part of a web server's log line.
    Log(Part),
}

/// The fields that a job reads. Everything else refers to them by their index, their *slot*.
#[derive(Clone, Debug, Default)]
pub(super) struct Selection {
    /// Each distinct field, as it was typed.
    pub names: Vec<String>,
    /// The slot of each column of the key. With none, the key is in the whole record.
    pub key: Vec<usize>,
    /// Each condition's slot and regular expression.
    pub conditions: Vec<(usize, String)>,
    pub weight: Option<usize>,
}

impl Selection {
    pub fn new(spec: &KeySpec) -> Result<Self> {
        let mut selection = Selection::default();
        for name in spec.fields.iter().flat_map(|list| split_list(list)) {
            for name in expand_range(name, spec.layout) {
                let slot = selection.slot(&name)?;
                selection.key.push(slot);
            }
        }
        for condition in &spec.conditions {
            let Some((name, pattern)) = condition.split_once('=') else {
                let typed = excerpt(condition.as_bytes());
                return Err(Error::Usage(format!("--where takes FIELD=RE, as in 'status=5..', not {typed}")));
            };
            let slot = selection.slot(name)?;
            selection.conditions.push((slot, pattern.into()));
        }
        selection.weight = spec.weight.as_deref().map(|name| selection.slot(name)).transpose()?;
        if selection.names.len().max(selection.key.len()) > MAX_FIELDS {
            return Err(Error::Usage(format!("a job can read at most {MAX_FIELDS} fields")));
        }
        Ok(selection)
    }

    fn slot(&mut self, name: &str) -> Result<usize> {
        if name.trim().is_empty() {
            return Err(Error::Usage("a field has no name or number; a list looks like -f 1,3".into()));
        }
        Ok(self.names.iter().position(|known| known == name).unwrap_or_else(|| {
            self.names.push(name.into());
            self.names.len() - 1
        }))
    }

    /// Where each field is, in a layout that has neither a header nor member names.
    pub fn fields(&self, layout: Layout) -> Result<Vec<Field>> {
        self.names.iter().map(|name| parse_field(name.trim(), layout).map_err(Error::Usage)).collect()
    }

    /// A name for each column of the key.
    pub fn column_names(&self) -> Vec<String> {
        let names = self.key.iter().map(|&slot| self.names[slot].trim());
        names
            .map(|name| if name.parse::<i64>().is_ok() { format!("field_{name}") } else { name.into() })
            .collect()
    }
}

/// Cuts a list at its commas; `\,` is a comma within a name.
pub(super) fn split_list(list: &str) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for part in list.split(',') {
        match names.last_mut() {
            Some(name) if name.ends_with('\\') => name.replace_range(name.len() - 1.., &format!(",{part}")),
            _ => names.push(part.into()),
        }
    }
    names
}

/// Spells out a range such as `2-4`, where fields have no names that could look like one.
pub(super) fn expand_range(name: String, layout: Layout) -> Vec<String> {
    let has_names = matches!(layout, Layout::Json | Layout::Csv { header: true, .. });
    match name.trim().split_once('-').map(|(first, last)| (first.parse::<usize>(), last.parse::<usize>())) {
        Some((Ok(first), Ok(last))) if first <= last && !has_names => {
            (first..=last).take(MAX_FIELDS + 1).map(|number| number.to_string()).collect()
        }
        _ => vec![name],
    }
}

fn parse_field(name: &str, layout: Layout) -> Result<Field, String> {
    let typed = excerpt(name.as_bytes());
    match (name.parse::<i32>(), Part::named(name)) {
        (Ok(0), _) => {
            Err("fields are numbered from 1, and -1 is the last; without -f the key is the whole record"
                .into())
        }
        (Ok(number @ 1..), _) => Ok(Field::FromStart(number as usize - 1)),
        (Ok(number), _) => Ok(Field::FromEnd(number.unsigned_abs() as usize - 1)),
        (_, Some(part)) if layout == Layout::Log => Ok(Field::Log(part)),
        _ if layout == Layout::Log => {
            Err(format!("{typed} is not a field of a log; use a number or one of: {}", Part::names()))
        }
        (_, Some(_)) => {
            Err(format!("the field {typed} is not a number; for named fields add --log, --csv or --json"))
        }
        _ => Err(format!(
            "the field {typed} is not a number, or a range such as 2-4; for named fields add --csv or --json"
        )),
    }
}
