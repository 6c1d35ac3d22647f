//! Stands in for the extensions where the feature `extensions` is off.

use std::sync::Arc;

use posse_config::ExtensionFile;
use posse_core::{Hooks, Tool};
use posse_protocol::{ExtensionInfo, View};

use crate::error::Error;
use crate::handle::Posse;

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

/// No extension exists without the feature, so this type has no values.
pub(crate) enum Extension {}

impl Extension {
    pub async fn footer(&self, _: usize) -> View {
        match *self {}
    }

    pub async fn overlay(&self, _: (usize, usize), _: Option<&str>) -> View {
        match *self {}
    }

    pub async fn changed(&self) {}
}

impl Posse {
    pub(crate) fn attach_extensions(&self) {}
}

pub(crate) async fn describe(_: &Extensions) -> Vec<ExtensionInfo> {
    Vec::new()
}

pub(crate) fn find<'a>(_: &'a Extensions, _: &str) -> Result<&'a Extension, Error> {
    Err(Error::config("this host runs no extensions"))
}

pub(crate) fn renew_allowances(_: &Extensions) {}

pub(crate) fn hooks(_: &Extensions) -> Vec<Arc<dyn Hooks>> {
    Vec::new()
}

pub(crate) fn tools(_: &Extensions, _: impl Fn(&dyn Hooks) -> bool) -> Vec<Arc<dyn Tool>> {
    Vec::new()
}
