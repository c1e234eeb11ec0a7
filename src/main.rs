//! The `hashtally` command.

fn main() {}
