//! One loaded extension.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use posse_config::ExtensionFile;
use posse_core::time_limit::timeout_awake;
use posse_core::{Event, EventKind, Tool};
use posse_protocol::ExtensionInfo;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::api::{Api, parse};
use crate::engine::{Engine, Scope, Services, TIME_LIMIT};
use crate::storage::Storage;
use crate::tool::{self, Declared, ExtensionTool};
use crate::{Manifest, Surroundings};

/// A hook that takes too long this often is not called again.
const MAX_OVERRUNS: u32 = 3;

/// A loaded extension.
pub struct Extension {
    pub(crate) api: Arc<Api>,
    pub(crate) engine: Engine,
    pub(crate) personas: Vec<String>,
    declared: OnceLock<Vec<Declared>>,
    overruns: Mutex<HashMap<&'static str, u32>>,
}

impl Extension {
    /// Its thread starts before this returns, so several load side by side.
    pub(crate) fn load(
        file: &ExtensionFile,
        around: Arc<Surroundings>,
    ) -> impl Future<Output = Result<Arc<Self>, String>> {
        let storage = Storage {
            data_file: file.data_file.clone(),
            artifacts: around.artifacts.join(&file.key),
        };
        let api = Arc::new(Api::new(&file.key, storage, around));
        let engine =
            Engine::start(&file.path, file.source.as_deref().unwrap_or_default(), api.clone());
        async {
            let manifest = Manifest::of(&file.path, engine.loaded().await?)?;
            if manifest.key != file.key {
                return Err(format!(
                    "{}: its key is `{1}`, so the file must be {1}.js",
                    file.path.display(),
                    manifest.key
                ));
            }
            let _ = api.manifest.set(manifest);
            Ok(Arc::new(Self {
                api,
                engine,
                personas: file.personas.clone(),
                declared: OnceLock::new(),
                overruns: Mutex::default(),
            }))
        }
    }

    pub(crate) async fn open(&self) {
        // One that takes longer goes on beside the session, whose agents it may be waiting for.
        let _ = timeout_awake(
            TIME_LIMIT,
            self.run::<Value>("useExtension", Scope::default(), json!({})),
        )
        .await;
        let declared = self.run("getTools", Scope::default(), json!({})).await.unwrap_or_default();
        let _ = self
            .declared
            .set(tool::usable(declared, self.manifest(), |cause| self.api.complain(cause)));
    }

    /// What it says of itself.
    pub fn manifest(&self) -> &Manifest {
        self.api.manifest.get().expect("loading has set it")
    }

    /// Its tools.
    pub fn tools(self: &Arc<Self>) -> impl Iterator<Item = Arc<dyn Tool>> {
        self.declared.get().into_iter().flatten().map(|declared| {
            Arc::new(ExtensionTool { extension: self.clone(), declared: declared.clone() }) as _
        })
    }

    /// What a client needs to show the extension and the calls to its tools.
    pub fn info(&self) -> ExtensionInfo {
        let manifest = self.manifest();
        let declared = self.declared.get().into_iter().flatten();
        let labels = declared
            .map(|tool| (format!("{}__{}", self.api.key, tool.name), tool.display_labels.clone()));
        ExtensionInfo {
            key: manifest.key.clone(),
            description: manifest.description.clone(),
            has_footer: manifest.has("FooterComponent"),
            has_overlay: manifest.has("OverlayComponent"),
            labels: labels.collect(),
        }
    }

    /// Gives it its allowance of turns again, for the user has spoken.
    pub fn renew_allowance(&self) {
        let mut counts = self.api.counts();
        (counts.turns, counts.completions) = (0, 0);
        counts.complaints.clear();
    }

    /// Hands `event`, whose JSON is `json`, to its listeners.
    pub fn hear(&self, event: &Event, json: &Value) {
        let (name, data, from) = match &event.kind {
            EventKind::ExtensionEvent { extension, name, data } => (&**name, data, Some(extension)),
            _ => (json["type"].as_str().unwrap_or_default(), json, None),
        };
        if self.api.counts().listened.contains(name) {
            self.engine.tell(&json!({"name": name, "data": data, "from": from}));
        }
    }

    /// Calls `export`, with `fields` in its `ctx`.
    pub(crate) async fn call(
        &self,
        export: &'static str,
        scope: Scope,
        fields: impl Serialize,
    ) -> Result<Value, String> {
        let overruns = |more| {
            let mut overruns = self.overruns.lock();
            *overruns.entry(export).and_modify(|count| *count += more).or_insert(more)
        };
        if overruns(0) >= MAX_OVERRUNS {
            return Err(format!(
                "it took too long {MAX_OVERRUNS} times, and is off for this session"
            ));
        }
        let input = serde_json::to_string(&self.api.context(&scope, fields));
        let input = input.map_err(|error| error.to_string())?;
        self.engine.call(export, input, scope).await.map_err(|failure| {
            overruns(u32::from(failure.took_too_long && export != "executeTool"));
            failure.cause
        })
    }

    /// The same for a hook, whose failure costs a warning. `None` if it has none, or returns nothing.
    pub(crate) async fn try_run<T: DeserializeOwned>(
        &self,
        export: &'static str,
        scope: Scope,
        fields: impl Serialize,
    ) -> Result<Option<T>, String> {
        if !self.manifest().has(export) {
            return Ok(None);
        }
        let returned = self.call(export, scope, fields).await;
        let parsed = returned.and_then(|value| {
            // As from `condition && {…}`.
            parse(if is_truthy(&value) { value } else { Value::Null })
                .map_err(|cause| format!("what it returned does not fit: {cause}"))
        });
        parsed.inspect_err(|cause| self.api.complain(&format!("{export} failed: {cause}")))
    }

    pub(crate) async fn run<T: DeserializeOwned>(
        &self,
        export: &'static str,
        scope: Scope,
        fields: impl Serialize,
    ) -> Option<T> {
        self.try_run(export, scope, fields).await.ok()?
    }
}

pub(crate) fn is_truthy(value: &Value) -> bool {
    !(value.is_null() || *value == false || *value == 0 || *value == "")
}
