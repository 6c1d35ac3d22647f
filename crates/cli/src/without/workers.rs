//! Stands in for workers where the feature `workers` is off.

use std::sync::Arc;
use std::time::Duration;

use posse::FleetRequest;
use posse_workspace::Fleet;

use crate::arguments::{Worker, Workers};
use crate::setup::CommandResult;

const MISSING: &str = "this posse was built without workers. Use the release archive, or build it \
    with `cargo build --release --features workers`";

pub fn connect(_: FleetRequest, _: Option<Duration>) -> Result<Arc<dyn Fleet>, String> {
    Err(MISSING.to_owned())
}

pub fn work(_: Worker) -> CommandResult {
    Err(MISSING.into())
}

pub fn list(_: &Workers) -> CommandResult {
    Err(MISSING.into())
}
