//! Files, pipes and decoders to chunks of text that end on a boundary.

mod chunk;

pub(crate) use chunk::{Boundary, CHUNK_PADDING, Chunk, Header, HeaderRule, Position, Rest};
