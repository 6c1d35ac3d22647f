//! An extension's manifest, and the checks on it.

use std::path::Path;
use std::sync::Arc;

use posse_config::TOOL_NAMES;
use posse_core::text;
use serde::Deserialize;
use serde_json::Value;

use crate::engine::{Answer, Engine, Loaded, Scope, Services};

pub(crate) const NEWEST_VERSION: u64 = 7;
const MAX_KEY_BYTES: usize = 32;

/// The exports that posse reads, and the version that brought each.
const EXPORTS: [(&str, u64); 14] = [
    ("useExtension", 1),
    ("getTools", 1),
    ("executeTool", 1),
    ("promptState", 2),
    ("onBeforeUserMessageSend", 3),
    ("getPromptContributions", 3),
    ("onBeforeLLMRequest", 3),
    ("onAfterAssistantChunk", 3),
    ("onAfterToolCall", 3),
    ("onAfterToolResult", 3),
    ("onAfterAssistantMessage", 3),
    ("onEmergencyStop", 3),
    ("FooterComponent", 4),
    ("OverlayComponent", 6),
];

/// An extension's `manifest`, checked.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    /// The version of the API that the extension was written for.
    pub api_version: u64,
    /// The short name that the extension's file and tools are named after.
    pub key: String,
    /// The name that people are shown.
    pub name: String,
    /// The extension's own version.
    pub version: String,
    /// What the extension does.
    pub description: String,
    /// The tools that the extension may call.
    #[serde(default)]
    pub permissions: Vec<String>,
    /// Whether a tool call is refused when `onAfterToolCall` fails.
    #[serde(default)]
    pub(crate) fail_closed: bool,
    #[serde(default)]
    chat_footer: Value,
    #[serde(default)]
    overlay: Value,
    /// The exports that posse calls.
    #[serde(skip)]
    pub exports: Vec<&'static str>,
    /// A sentence for each export that posse ignores, which says why.
    #[serde(skip)]
    pub notes: Vec<String>,
}

/// Runs the top level of `source`, without access to anything, and checks its manifest. This blocks
/// the thread, so it must not be called from async code.
///
/// # Errors
///
/// Fails if the source does not load or its manifest is not valid. The message names `path`.
pub fn inspect(path: &Path, source: &str) -> Result<Manifest, String> {
    struct NoServices;
    impl Services for NoServices {
        fn ask(&self, _: &Scope, _: &str, _: Value) -> Answer {
            Answer::Now(Ok(Value::Null))
        }

        fn complain(&self, _: &str) {}
    }
    let engine = Engine::start(path, source, Arc::new(NoServices));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .map_err(|error| error.to_string())?;
    Manifest::of(path, runtime.block_on(engine.loaded())?)
}

impl Manifest {
    pub(crate) fn of(path: &Path, loaded: Loaded) -> Result<Self, String> {
        Self::check(loaded)
            .map_err(|cause| format!("{}: {}", path.display(), text::one_line(&cause, 400)))
    }

    fn check(Loaded { manifest, exports }: Loaded) -> Result<Self, String> {
        if !manifest.is_object() {
            return Err("it exports no object `manifest`".to_owned());
        }
        // The version is checked first, because a newer manifest may have another shape.
        if let Some(version) = manifest["apiVersion"].as_u64()
            && !(1..=NEWEST_VERSION).contains(&version)
        {
            let advice = if version == 0 { "" } else { ". Update posse" };
            return Err(format!(
                "its apiVersion is {version}, and this posse has 1 to {NEWEST_VERSION}{advice}"
            ));
        }
        let mut manifest: Self = serde_path_to_error::deserialize(manifest)
            .map_err(|error| format!("in its manifest: {error}"))?;
        let key = &*manifest.key;
        if !is_plain_name(key)
            || key.len() > MAX_KEY_BYTES
            || key.contains("__")
            || key.ends_with('_')
        {
            return Err(format!(
                "its key must be up to {MAX_KEY_BYTES} letters, digits, `-` and single inner `_`, from a letter on"
            ));
        }
        // The key must differ from each tool's name, or a rule for that tool would also cover the
        // extension's tools.
        if TOOL_NAMES.iter().chain(&["mcp"]).any(|name| key.eq_ignore_ascii_case(name)) {
            return Err(format!("its key `{key}` is the name of a tool of posse's"));
        }
        let is_off = |field: &Value| matches!(field, Value::Null | Value::Bool(false));
        for (name, since) in EXPORTS {
            if !exports.iter().any(|export| export == name) {
                continue;
            }
            if since > manifest.api_version {
                manifest
                    .notes
                    .push(format!("`{name}` is ignored, as it needs apiVersion {since}."));
            } else if name == "FooterComponent" && is_off(&manifest.chat_footer) {
                manifest
                    .notes
                    .push(format!("`{name}` is ignored without `chatFooter` in the manifest."));
            } else if name == "OverlayComponent" && is_off(&manifest.overlay) {
                manifest
                    .notes
                    .push(format!("`{name}` is ignored without `overlay` in the manifest."));
            } else {
                manifest.exports.push(name);
            }
        }
        Ok(manifest)
    }

    /// Whether the extension has this export, and posse does not ignore it.
    pub fn has(&self, export: &str) -> bool {
        self.exports.contains(&export)
    }
}

pub(crate) fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}
