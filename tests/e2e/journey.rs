//! A long map from its trial to its review, through an outage, a kill and the user's own edits.
//!
//! `tests/benches/journey.rs` takes the same steps at full size.

mod provider;
mod steps;

use std::time::Duration;

use crate::rig::has;
use steps::{Journey, Size};

#[test]
fn each_item_lands_once_the_users_edits_survive_and_the_budget_holds() {
    if !has("python3") {
        return;
    }
    let size = Size { items: 40, width: 4, outage: Duration::from_secs(2) };
    let source = tempfile::tempdir().unwrap();
    for number in 0..size.items {
        let module: String = (0..12).map(|line| format!("value_{line} = {number}\n")).collect();
        std::fs::write(source.path().join(format!("module_{number:02}.py")), module).unwrap();
    }
    let mut journey = Journey::prepare(source.path(), size);
    if journey.rig.has_sandbox() {
        journey.run(|step| println!("{step}"));
    }
}
