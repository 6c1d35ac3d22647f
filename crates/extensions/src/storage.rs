//! What an extension keeps: variables and memories across sessions, and artifacts with one session.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

const FORMAT: u32 = 1;
const MAX_DATA_BYTES: usize = 1 << 20;
const MAX_ARTIFACT_BYTES: u64 = 64 << 20;
const MAX_ARTIFACTS: usize = 200;
/// A variable's nesting is kept well below the depth that the JSON parser can read back.
const MAX_DEPTH: usize = 32;
const DEFAULT_SEARCH_LIMIT: usize = 10;

pub(crate) struct Storage {
    pub data_file: PathBuf,
    pub artifacts: PathBuf,
}

/// The stored format.
#[derive(Serialize, Deserialize)]
struct Data {
    format: u32,
    user: Map<String, Value>,
    personas: BTreeMap<String, Map<String, Value>>,
    memories: Vec<Memory>,
    memories_made: u64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Memory {
    id: u64,
    text: String,
    tags: Vec<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum VariableScope {
    User,
    Persona,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Request {
    GetVariable { name: String, scope: Option<VariableScope> },
    SetVariable { name: String, value: Value, scope: Option<VariableScope> },
    DeleteVariable { name: String, scope: Option<VariableScope> },
    ListVariables { scope: Option<VariableScope> },
    AddMemory { text: String, tags: Option<Vec<String>> },
    SearchMemories { query: String, limit: Option<usize> },
    ListMemories {},
    DeleteMemory { id: u64 },
    SaveArtifact { name: String, text: Option<String>, base64: Option<String> },
}

impl Default for Data {
    fn default() -> Self {
        Self {
            format: FORMAT,
            user: Map::new(),
            personas: BTreeMap::new(),
            memories: Vec::new(),
            memories_made: 0,
        }
    }
}

impl Data {
    fn check_format(&self) -> Result<(), String> {
        if self.format > FORMAT { Err("a newer posse has written it".to_owned()) } else { Ok(()) }
    }

    fn variables(
        &mut self,
        scope: Option<VariableScope>,
        persona: &str,
    ) -> &mut Map<String, Value> {
        match scope {
            Some(VariableScope::Persona) => self.personas.entry(persona.to_owned()).or_default(),
            _ => &mut self.user,
        }
    }

    /// The memories that contain any word of `query`. Those with the most words come first, and
    /// among them the newest.
    fn search(self, query: &str) -> Vec<Memory> {
        let query = query.to_lowercase();
        let scored = self.memories.into_iter().rev().map(|memory| {
            let text = format!("{} {}", memory.text, memory.tags.join(" ")).to_lowercase();
            let words = query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
            (words.take(100).filter(|word| text.contains(word)).count(), memory)
        });
        let mut found: Vec<_> = scored.filter(|(score, _)| *score > 0).collect();
        found.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
        found.into_iter().map(|(_, memory)| memory).collect()
    }
}

impl Storage {
    /// Whether the request `name` is one for the storage.
    pub fn serves(name: &str) -> bool {
        ["Variable", "Memor", "Artifact"].iter().any(|noun| name.contains(noun))
    }

    pub fn serve(&self, persona: &str, request: Request) -> Result<Value, String> {
        match request {
            Request::GetVariable { name, scope } => {
                // The value is returned in a list, so that null differs from a missing variable.
                let value = self.read()?.variables(scope, persona).remove(&name);
                Ok(value.into_iter().collect())
            }
            Request::SetVariable { name, value, scope } => {
                if depth(&value) > MAX_DEPTH {
                    return Err(format!("a variable can be {MAX_DEPTH} levels deep"));
                }
                self.change(|data| {
                    data.variables(scope, persona).insert(name, value);
                    Value::Null
                })
            }
            Request::DeleteVariable { name, scope } => self.change(|data| {
                let was_there = data.variables(scope, persona).shift_remove(&name).is_some();
                was_there.into()
            }),
            Request::ListVariables { scope } => {
                Ok(std::mem::take(self.read()?.variables(scope, persona)).into())
            }
            Request::AddMemory { text, tags } => self.change(|data| {
                data.memories_made += 1;
                let tags = tags.unwrap_or_default();
                data.memories.push(Memory { id: data.memories_made, text, tags });
                json!(data.memories.last())
            }),
            Request::SearchMemories { query, limit } => {
                let mut found = self.read()?.search(&query);
                found.truncate(limit.unwrap_or(DEFAULT_SEARCH_LIMIT));
                Ok(json!(found))
            }
            Request::ListMemories {} => Ok(json!(self.read()?.memories)),
            Request::DeleteMemory { id } => self.change(|data| {
                let count_before = data.memories.len();
                data.memories.retain(|memory| memory.id != id);
                (data.memories.len() < count_before).into()
            }),
            Request::SaveArtifact { name, text, base64 } => {
                let bytes = match base64 {
                    Some(base64) => {
                        BASE64_STANDARD.decode(base64).map_err(|error| error.to_string())?
                    }
                    None => text.ok_or("an artifact needs `text` or `base64`")?.into_bytes(),
                };
                let path = self.save(&name, &bytes)?;
                Ok(json!({"name": name, "path": path.to_string_lossy()}))
            }
        }
    }

    /// Reads the data from disk. Nothing is cached, because another session may have changed the
    /// file.
    fn read(&self) -> Result<Data, String> {
        let data: Data = posse_config::read_json(&self.data_file, &mut Vec::new())
            .map_err(|error| error.to_string())?
            .unwrap_or_default();
        data.check_format()?;
        Ok(data)
    }

    fn change<T>(&self, change: impl FnOnce(&mut Data) -> T) -> Result<T, String> {
        posse_config::change_json(&self.data_file, MAX_DATA_BYTES, |data: &mut Data| {
            data.check_format().map(|()| change(data))
        })
        .map_err(|error| error.to_string())
    }

    fn path_of(&self, name: &str) -> Result<PathBuf, String> {
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_. ".contains(c))
            && !name.starts_with('.');
        if !is_plain || !(1..=100).contains(&name.len()) {
            return Err(
                "an artifact's name is up to 100 letters, digits, spaces, `-`, `_` and inner dots"
                    .to_owned(),
            );
        }
        Ok(self.artifacts.join(name))
    }

    pub fn artifact(&self, name: &str) -> Result<PathBuf, String> {
        let path = self.path_of(name)?;
        if !path.is_file() {
            return Err(format!("no artifact `{name}` has been saved"));
        }
        Ok(path)
    }

    fn save(&self, name: &str, bytes: &[u8]) -> Result<PathBuf, String> {
        let path = self.path_of(name)?;
        // The folder does not exist before the first artifact is saved.
        let entries = self.artifacts.read_dir().into_iter().flatten().flatten();
        let others = entries.filter(|entry| entry.path() != path);
        let sizes: Vec<_> = others
            .filter_map(|entry| entry.metadata().ok())
            .map(|metadata| metadata.len())
            .collect();
        if sizes.len() >= MAX_ARTIFACTS
            || sizes.iter().sum::<u64>() + bytes.len() as u64 > MAX_ARTIFACT_BYTES
        {
            return Err(format!(
                "a session keeps {MAX_ARTIFACTS} artifacts of an extension, of {} MiB in all",
                MAX_ARTIFACT_BYTES >> 20
            ));
        }
        let saved = fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.artifacts)
            .and_then(|()| fs::write(&path, bytes));
        saved.map(|()| path).map_err(|error| format!("it cannot be saved: {error}"))
    }
}

fn depth(value: &Value) -> usize {
    let items = value.as_array().into_iter().flatten();
    let fields = value.as_object().into_iter().flat_map(Map::values);
    items.chain(fields).map(depth).max().map_or(0, |deepest| deepest + 1)
}
