//! The whole command against a plain map, at each SIMD level.

use hashtally::{Kind, Report};

use crate::common::{Run, Sandbox};
use crate::data::{Data, Family, Shape};

#[test]
fn every_level_counts_as_a_map_does() {
    let sandbox = Sandbox::new();
    for (family, shape) in Family::ALL.into_iter().zip(Shape::ALL.into_iter().cycle()) {
        let data = Data::new(family, shape, 20_000, false, 1);
        sandbox.write("input", &data.text);
        let key = match data.spec().kind {
            Kind::Ips => "--ips",
            Kind::Ints => "--ints",
            _ => "--tokens",
        };
        // A level that this CPU lacks stands for the best that it has.
        for (level, chunk_size) in [("sse2", "256K"), ("sse4.2", "100"), ("avx2", "4K"), ("avx512", "256K")] {
            let mut command = sandbox.command(&format!("count {key} --chunk-size {chunk_size} input"));
            let run = Run::from(command.env("HASHTALLY_SIMD", level).output().unwrap());
            data.assert_report(run.bytes(), &Report::default(), &format!("{data:?} at {level}"));
        }
    }
}
