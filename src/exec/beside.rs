//! Opens the inputs of a job that reads several apart from each other, so that they all make keys alike.

use super::Opened;
use super::opened::separate;
use crate::batch::chunk::Header;
use crate::error::{Error, Result, excerpt};
use crate::format::{HEAD_LEN, may_be_first_of_list};
use crate::input::Source;
use crate::options::{Budget, KeySpec, Layout};
use crate::store::Store;
use crate::sys::Ceilings;

impl Opened {
    /// Opens a job's main `sources`, whose records are wanted as they come if it `is_live`, and its `others`.
    /// A store in any of them has its say in all.
    pub fn beside(
        given: &KeySpec,
        budget: &Budget,
        (sources, is_live): (Vec<Source>, bool),
        others: Vec<Vec<Source>>,
    ) -> Result<(Opened, Vec<Opened>)> {
        let groups = || others.iter().chain([&sources]);
        if groups().filter(|group| group.iter().any(|source| matches!(source, Source::Stdin))).count() > 1 {
            return Err(Error::Usage(
                "standard input can be only one of the inputs that are compared".into(),
            ));
        }
        let model = groups().flatten().find_map(|source| match source {
            Source::File(path) => Store::find(path).transpose(),
            _ => None,
        });
        let (model, ceilings) = (model.transpose()?, Ceilings::new(budget)?);
        if !given.measures.is_empty() {
            return Err(Error::Usage("only keys and counts are compared; leave the measures out".into()));
        } else if let Some(store) = model.as_ref().filter(|store| !store.stored_keys().measures.is_empty()) {
            return Err(Error::Usage(format!(
                "{} has measures, and only keys and counts are compared; use a store without them",
                store.dir().display()
            )));
        }
        let open = |keys: &KeySpec, sources, is_live| {
            let (stores, texts) = separate(sources, &ceilings)?;
            Opened::of(keys, ceilings.clone(), stores, (texts, is_live), model.as_ref())
        };

        let mut main = open(given, sources, is_live)?;
        let keys = if model.is_some() { given } else { &main.keys };
        let others =
            others.into_iter().map(|sources| open(keys, sources, false)).collect::<Result<Vec<_>>>()?;
        for other in &others {
            if other.keys != main.keys {
                return Err(Error::Usage(
                    "the inputs do not make keys alike: a Parquet file can be compared only with one that has \
                     the same types in those columns"
                        .into(),
                ));
            }
            other.check_header(&main)?;
            main.ceilings.max_key = main.ceilings.max_key.max(other.ceilings.max_key);
            main.ceilings.least_max_key = main.ceilings.least_max_key.max(other.ceilings.least_max_key);
        }
        Ok((main, others))
    }

    /// Refuses to take the first key of a plain list for a header, as it would be if fields go by number.
    fn check_header(&self, main: &Opened) -> Result<()> {
        match self.csv_header().filter(|header| header.width == Some(1)) {
            Some(header) if main.csv_header().is_some_and(|main| may_be_first_of_list(&header, &main)) => {
                let name = self.input.describe().next().map(|(name, _)| name).unwrap_or_default();
                Err(Error::Usage(format!(
                    "the first line of {name}, {}, may be a key or a header; give a plain list with --only-keys or \
                     --stop-words, or start it with the name of the other input's column",
                    excerpt(&header.row)
                )))
            }
            _ => Ok(()),
        }
    }

    /// That of the first source, if it can be found without a pass.
    fn csv_header(&self) -> Option<Header> {
        let Layout::Csv { header: true, .. } = self.keys.layout else { return None };
        let (head, rest) = self.input.preview(HEAD_LEN);
        self.parser.record_boundary().header?.find(&head, rest).ok()?
    }
}
