//! Go: it builds nothing without a cache that it can write to.
//!
//! Its modules are outside the checkout and read-only. `go.work` and `GOWORK` are relocated as any
//! small ignored file and any variable are.

use std::path::Path;

use super::Environment;

pub(super) fn set_up(environment: &mut Environment, private: &Path) {
    environment.set_sandbox_cache("GOCACHE", &private.join("go"));
}
