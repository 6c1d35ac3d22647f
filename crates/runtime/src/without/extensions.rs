//! Stands in for the extensions where the feature `extensions` is off.

use std::sync::Arc;

use posse_config::ExtensionFile;
use posse_core::{Hooks, Tool};

use crate::Posse;

pub(crate) struct Extensions;

impl Extensions {
    pub fn new(files: Vec<ExtensionFile>, warnings: &mut Vec<String>) -> Self {
        let enabled = files.iter().filter(|file| !file.personas.is_empty());
        warnings.extend(enabled.map(|file| {
            format!("the extension `{}` is not loaded, as this host runs none", file.key)
        }));
        Self
    }

    pub fn is_empty(&self) -> bool {
        true
    }

    pub async fn start(&self) {}

    pub async fn shut_down(&self) {}
}

pub(crate) fn attach(_: &Posse) {}

pub(crate) fn renew_allowances(_: &Extensions) {}

pub(crate) fn hooks(_: &Extensions) -> Vec<Arc<dyn Hooks>> {
    Vec::new()
}

pub(crate) fn tools(_: &Extensions, _: impl Fn(&dyn Hooks) -> bool) -> Vec<Arc<dyn Tool>> {
    Vec::new()
}
