//! The files that say which models there are, and the saved keys.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{ConfigError, Home, read_json, set_keys};

/// What a catalog is made from. `T` is the contents of a `models.json`.
#[derive(Default)]
pub struct ModelFiles<T> {
    /// What `posse models refresh` fetched.
    pub refreshed: T,
    /// The `models.json` files, lowest priority first.
    pub files: Vec<T>,
    /// The saved keys, by provider.
    pub keys: BTreeMap<String, String>,
}

impl<T: Default + DeserializeOwned> ModelFiles<T> {
    /// Reads the files and the keys from `home`.
    ///
    /// # Errors
    ///
    /// Fails if a `models.json` or `auth.json` cannot be used. A broken `catalog.json` is only a
    /// warning, because it can be downloaded again.
    pub fn load(home: &Home, warnings: &mut Vec<String>) -> Result<Self, ConfigError> {
        let mut files = Vec::new();
        for path in home.models_files() {
            if let Some(file) = read_json(&path, warnings)? {
                files.push(file);
            }
        }
        let refreshed = read_json(&home.catalog_file(), warnings).unwrap_or_else(|error| {
            warnings.push(format!("{error}. It is ignored until `posse models refresh`"));
            None
        });
        let saved: Option<BTreeMap<String, Value>> = read_json(&home.auth_file(), warnings)?;
        let keys = saved.into_iter().flatten().filter_map(|(provider, entry)| {
            Some((provider, entry.as_str().or(entry["key"].as_str())?.to_owned()))
        });
        Ok(Self { refreshed: refreshed.unwrap_or_default(), files, keys: keys.collect() })
    }
}

/// The length of the longest key that can be saved.
pub const MAX_KEY_BYTES: usize = 16 << 10;

/// The key that was `typed`, without the white space around it.
///
/// # Errors
///
/// Fails if the text is blank, too long, or not one word of ASCII. The reason never quotes the
/// text.
pub fn check_key(typed: &str) -> Result<&str, &'static str> {
    match typed.trim() {
        "" => Err("no key was given, so nothing was saved"),
        key if typed.len() > MAX_KEY_BYTES || !key.bytes().all(|byte| byte.is_ascii_graphic()) => {
            Err("a key is one word of ASCII, of at most 16 KiB; nothing was saved")
        }
        key => Ok(key),
    }
}

/// Saves the key of `provider`, or with `None` removes it.
pub fn save_key(home: &Home, provider: &str, key: Option<&str>) -> Result<(), ConfigError> {
    let entry = key.map(|key| json!({"type": "api_key", "key": key}));
    set_keys(&home.auth_file(), [(provider, entry)])
}
