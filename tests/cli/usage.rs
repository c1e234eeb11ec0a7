//! Help, the manual, completions and wrong calls.

use crate::common::Sandbox;

#[test]
fn an_unknown_subcommand_is_a_wrong_call() {
    Sandbox::new().run("tally").fails(2).says("tally");
}
