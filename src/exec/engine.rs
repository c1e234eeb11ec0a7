//! The engine that every job runs: its budget, its temporary space, and the parts built from them.

use std::ops::Range;
use std::sync::Arc;

use super::{Round, Summary, Supply};
use crate::aggregate::{Config, Counter, Measures, Stage};
use crate::batch::{KeyType, Router, ValueType};
use crate::error::Result;
use crate::partition::{BufferSizes, Partitions, Pressure};
use crate::plan::MemoryPlan;
use crate::progress::{Phase, Progress};
use crate::spill::Space;
use crate::sys::Ceilings;
use crate::table::Combine;

#[derive(Clone)]
pub(crate) struct Engine {
    pub key_type: KeyType,
    /// If there are any, partitions hold rows with states.
    pub measures: Option<Arc<Measures>>,
    /// How the weights of equal keys combine, and whether phase two matches records with a list instead.
    pub combine: Combine,
    pub is_join: bool,
    pub memory: MemoryPlan,
    pub space: Arc<Space>,
    pub pressure: Arc<Pressure>,
    pub progress: Progress,
}

impl Engine {
    /// `text_bytes` is the length of the input's text, where that is known.
    pub fn new(
        ceilings: &Ceilings,
        memory: MemoryPlan,
        key_type: &KeyType,
        text_bytes: Option<u64>,
        progress: &Progress,
    ) -> Self {
        let space = Space::new(
            memory.space,
            &ceilings.disk,
            text_bytes,
            memory.partitions,
            memory.threads,
            memory.longest_key,
            progress,
        );
        let pressure = Pressure::new(&space, text_bytes, memory.share_at_once());
        Engine {
            key_type: key_type.clone(),
            measures: None,
            combine: Combine::Sum,
            is_join: false,
            memory,
            space,
            pressure,
            progress: progress.clone(),
        }
    }

    /// This engine, for keys with these `measures`.
    pub fn measuring(self, measures: Option<Measures>) -> Self {
        Engine { measures: measures.map(Arc::new), ..self }
    }

    /// This engine with half of each thread's memory.
    pub fn halved(&self) -> Self {
        Engine { memory: self.memory.halved(), ..self.clone() }
    }

    /// This engine, for counting pairs of a key and a value as plain texts.
    pub fn for_pairs(&self) -> Self {
        Engine { key_type: KeyType::single(ValueType::Text), measures: None, ..self.clone() }
    }

    /// The figures that the engine knows by itself.
    pub fn summary(&self) -> Summary {
        Summary {
            partitions: self.memory.partitions,
            threads: self.memory.threads,
            memory_limit: self.memory.ceiling as u64,
            peak_disk_bytes: self.space.peak_disk(),
            ..Summary::default()
        }
    }

    /// Empty partitions, of which only the `wanted` keep what they are given.
    pub fn partitions(&self, router: Router, wanted: Range<u32>) -> Arc<Partitions> {
        Partitions::new(
            &self.space,
            router.for_states(self.measures.is_some()),
            wanted,
            Arc::clone(&self.pressure),
        )
    }

    /// Starts phase two on `supply`.
    pub fn begin_counting(&self, supply: &dyn Supply, round: Round) {
        self.pressure.note_read(1.0);
        self.progress.begin(Phase::Count, round.pass, Some(supply.bytes()));
    }

    /// This engine, less the `memory` that a filter of keys takes.
    pub fn beside_filter(&self, memory: usize) -> Self {
        Engine { memory: self.memory.beside_filter(memory), ..self.clone() }
    }

    /// This engine for the phases after the first, given that no key is longer than `longest_key`.
    pub fn for_keys_up_to(&self, longest_key: usize) -> Self {
        Engine { memory: self.memory.for_keys_up_to(longest_key), ..self.clone() }
    }

    /// A counter whose table takes `memory` on top of a `longest_key`. States come out of it at `stage`.
    pub fn counter(&self, memory: usize, longest_key: usize, stage: Stage) -> Result<Counter> {
        let texts = KeyType::single(ValueType::Text);
        Counter::new(Config {
            key_type: self.key_type.clone(),
            measures: self.measures.clone().map(|measures| (measures, stage)),
            combine: self.combine,
            is_join: self.is_join,
            longest_key,
            memory,
            buffers: BufferSizes::new(
                self.memory.splitting,
                if self.measures.is_some() { &texts } else { &self.key_type },
            ),
            space: Arc::clone(&self.space),
            pressure: Arc::clone(&self.pressure),
            progress: self.progress.clone(),
        })
    }
}
