//! The file tools, on real files.
#![cfg(test)]

mod edit;
mod hidden;
mod names;
mod pictures;
mod read;
mod search;
mod turns;
mod write;

use std::fs;
use std::path::PathBuf;

use posse_core::{AgentId, CallContext, Permit, Prepared, Tool, ToolError};
use posse_tools::{Edit, Files, Read};
use serde_json::{Value, json};
use tempfile::TempDir;

/// A workspace, with a home beside it whose `auth.json` and `sessions` are hidden.
struct Scene {
    files: Files,
    read: Read,
    edit: Edit,
    context: CallContext,
    _scratch: TempDir,
}

impl Scene {
    fn new() -> Self {
        Self::hiding(&["../home/auth.json", "../home/sessions"])
    }

    fn hiding(hidden: &[&str]) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let workspace = scratch.path().canonicalize().unwrap().join("ws");
        fs::create_dir(&workspace).unwrap();
        let files = Files::new(hidden.iter().map(|path| workspace.join(path)).collect());
        let context = CallContext::new(AgentId::new(1), workspace);
        Self {
            read: Read::new(files.clone()),
            edit: Edit::new(files.clone()),
            files,
            context,
            _scratch: scratch,
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.context.workspace.join(name)
    }

    fn put(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    fn get(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn link(&self, name: &str, target: &str) {
        let _ = fs::remove_file(self.path(name));
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
    }

    async fn call(&self, tool: &dyn Tool, arguments: Value) -> Result<String, ToolError> {
        run(tool.prepare(arguments, &self.context).await?).await
    }

    async fn read(&self, path: &str) -> Result<String, ToolError> {
        self.call(&self.read, json!({"path": path})).await
    }

    async fn plan(&self, path: &str, old: &str, new: &str) -> Result<Prepared, ToolError> {
        let arguments = json!({"path": path, "old_string": old, "new_string": new});
        self.edit.prepare(arguments, &self.context).await
    }

    async fn edit(&self, path: &str, old: &str, new: &str) -> Result<String, ToolError> {
        run(self.plan(path, old, new).await?).await
    }
}

async fn run(call: Prepared) -> Result<String, ToolError> {
    Ok(call.run(Permit::grant()).await?.text)
}

#[track_caller]
fn assert_fails(result: Result<String, ToolError>, expected: &str) {
    let error = result.unwrap_err();
    assert!(error.to_string().contains(expected) && !error.is_stale(), "{error:?}");
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn descriptions_are_short() {
    let scene = Scene::new();
    for spec in [scene.read.spec(), scene.edit.spec()] {
        assert!(spec.description.len() + spec.parameters.to_string().len() < 600, "{spec:?}");
    }
}
