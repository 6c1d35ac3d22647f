use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::sync::Arc;

/// The variables in which a session looks for keys and for the user's home.
#[derive(Clone, Default)]
pub(crate) enum Environment {
    #[default]
    OfProcess,
    Given(Arc<HashMap<OsString, OsString>>),
}

impl Environment {
    pub fn get(&self, name: &str) -> Option<OsString> {
        match self {
            Self::OfProcess => std::env::var_os(name),
            Self::Given(variables) => variables.get(OsStr::new(name)).cloned(),
        }
    }
}
