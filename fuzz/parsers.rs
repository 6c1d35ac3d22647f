//! Fuzzes the property that `PARSER` names.

#![no_main]

#[path = "../tests/parsers/properties.rs"]
mod properties;

use std::sync::LazyLock;

use properties::{PROPERTIES, Property};

static CHOSEN: LazyLock<Property> = LazyLock::new(|| {
    let name = std::env::var("PARSER").unwrap_or_default();
    PROPERTIES.iter().find(|(known, _)| *known == name).expect("PARSER names no property").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| CHOSEN(bytes));
