use std::path::Path;

use posse::text;
use posse_config::{AgentFolders, ExtensionFile, ExtensionFolder, Home, Project, read_source};
use posse_extensions::{DECLARATIONS, Manifest, inspect};
use serde_json::{Value, json};

use super::{CommandResult, Failure, home, workspace};
use crate::arguments::{Enabling, Extensions, ExtensionsAction, Place};
use crate::output::table;

pub fn extensions(arguments: Extensions) -> CommandResult {
    let home = home()?;
    let workspace = workspace(&Place { workspace: arguments.workspace })?;
    match arguments.action.unwrap_or(ExtensionsAction::List) {
        ExtensionsAction::Types => Ok(DECLARATIONS.to_owned()),
        ExtensionsAction::Add { file } => add(&home, &file),
        ExtensionsAction::Remove { key } if ExtensionFolder(&home).remove(&key)? => Ok(format!(
            "Removed {key}. What it stored stays in {}.",
            home.dir().join("extensions/data").display()
        )),
        ExtensionsAction::Remove { key } => {
            Err(format!("no extension `{key}` is installed; `posse extensions` lists them").into())
        }
        ExtensionsAction::Enable(enabling) => set_enabled(&home, &workspace, enabling, Switch::On),
        ExtensionsAction::Disable(enabling) => {
            set_enabled(&home, &workspace, enabling, Switch::Off)
        }
        ExtensionsAction::List if arguments.json => {
            Ok(Value::from_iter(all(&home, &workspace)?.iter().map(to_json)).to_string())
        }
        ExtensionsAction::List => Ok(list(&all(&home, &workspace)?)),
    }
}

/// Lists the user's extensions, and also the project's if the project is trusted.
pub(super) fn all(home: &Home, workspace: &Path) -> Result<Vec<ExtensionFile>, Failure> {
    let project = Project::load(home, workspace, &mut Vec::new())?;
    Ok(ExtensionFolder(home).list((!project.needs_trust()?).then_some(&project))?)
}

pub(super) fn manifest(file: &ExtensionFile) -> Result<Manifest, String> {
    inspect(&file.path, file.source.as_ref()?)
}

fn add(home: &Home, file: &Path) -> CommandResult {
    let source = read_source(file)?;
    let Manifest { key, name, version, description, permissions, exports, notes, .. } =
        inspect(file, &source)?;
    let personas = ExtensionFolder(home).add(&key, &source)?;
    let lines = [
        format!("Added {key}: {name} {version}. {description}"),
        format!("It exports: {}.", listed(&exports)),
        format!("It may call, through the gate: {}.", listed(&permissions)),
        format!("It is enabled for: {}.", listed(&personas)),
    ];
    Ok(lines.iter().chain(&notes).map(|line| text::one_line(line, 2000) + "\n").collect())
}

#[derive(Clone, Copy, PartialEq)]
enum Switch {
    On,
    Off,
}

fn set_enabled(
    home: &Home,
    workspace: &Path,
    Enabling { key, agent }: Enabling,
    switch: Switch,
) -> CommandResult {
    let file = all(home, workspace)?.into_iter().find(|file| file.key == key);
    let mut personas = file
        .ok_or(format!("there is no extension `{key}`; `posse extensions` lists them"))?
        .personas;
    let types = AgentFolders::new(Some(home), workspace, &[]).load();
    let known = ["main", "*"]
        .into_iter()
        .chain(types.types.iter().map(|agent_type| &*agent_type.name))
        .find(|name| name.eq_ignore_ascii_case(&agent));
    if switch == Switch::Off && agent != "*" && personas.iter().any(|persona| persona == "*") {
        return Err(format!(
            "`{key}` is enabled for all. Disable it with --agent '*', and enable it for some"
        )
        .into());
    }
    personas.retain(|persona| !persona.eq_ignore_ascii_case(&agent) && agent != "*");
    if switch == Switch::On {
        personas.push(
            known
                .ok_or(format!("there is no type `{agent}`; `posse agents` lists them"))?
                .to_owned(),
        );
    }
    let report = format!("{key} is enabled for: {}.", listed(&personas));
    ExtensionFolder(home).enable(&key, personas)?;
    Ok(text::one_line(&report, 2000))
}

fn listed(names: &[impl AsRef<str>]) -> String {
    if names.is_empty() {
        "none".to_owned()
    } else {
        names.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(", ")
    }
}

fn list(files: &[ExtensionFile]) -> String {
    if files.is_empty() {
        return "There is no extension. `posse extensions add FILE` installs one.".to_owned();
    }
    let mut refusals = String::new();
    let rows = files.iter().map(|file| match manifest(file) {
        Ok(found) => [
            file.key.clone(),
            found.version,
            listed(&file.personas),
            listed(&found.permissions),
            found.description,
        ],
        Err(cause) => {
            refusals += &format!("\n{}", text::one_line(&cause, 1000));
            [
                file.key.clone(),
                String::new(),
                listed(&file.personas),
                String::new(),
                "refused: see below".to_owned(),
            ]
        }
    });
    table(["KEY", "VERSION", "ENABLED FOR", "MAY CALL", "DESCRIPTION"], rows) + &refusals
}

fn to_json(file: &ExtensionFile) -> Value {
    let found = manifest(file);
    let manifest = found.as_ref().ok().map(|found| {
        json!({
            "apiVersion": found.api_version,
            "name": found.name,
            "version": found.version,
            "description": found.description,
            "permissions": found.permissions,
        })
    });
    json!({
        "key": file.key,
        "source": file.path.to_string_lossy(),
        "personas": file.personas,
        "manifest": manifest,
        "error": found.err(),
    })
}
