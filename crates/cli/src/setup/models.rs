use posse_providers::{Listing, refresh};
use serde_json::{Value, json};

use super::{CommandResult, Failure, catalog, home, variable};
use crate::arguments::{Models, ModelsAction};
use crate::output::table;

pub fn models(arguments: Models) -> CommandResult {
    let home = home()?;
    if let Some(ModelsAction::Refresh { from }) = arguments.action {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (file, count) = runtime.block_on(refresh(&from, variable)).map_err(|cause| {
            Failure::of_work(format!("cannot use {from}: {cause}. The catalog is as it was"))
        })?;
        posse_config::write_json(&home.catalog_file(), &file)?;
        return Ok(format!("Saved {count} models in {}", home.catalog_file().display()));
    }
    let mut listed = catalog(&home)?.list();
    listed.retain(|model| arguments.all || model.obstacle.is_none());
    if arguments.json {
        return Ok(format!("{:#}", listed.iter().map(entry).collect::<Value>()));
    }
    if listed.is_empty() {
        return Ok(
            "No listed model can be used yet. Save a key with `posse login`, or name a local \
                   model with -m ollama/NAME. `posse models --all` lists the others."
                .to_owned(),
        );
    }
    Ok(table(["MODEL", "CONTEXT", "$/M IN", "$/M OUT", "NOTES"], listed.iter().map(row)))
}

fn entry(model: &Listing) -> Value {
    json!({
        "id": model.id,
        "context_window": model.context_window,
        "cost": model.price.map(|price| json!({"input": price.input, "output": price.output})),
        "reasoning": model.thinks,
        "images": model.takes_images,
        "usable": model.obstacle.is_none(),
        "obstacle": model.obstacle.as_ref().map(ToString::to_string),
    })
}

fn row(model: &Listing) -> [String; 5] {
    let known = |value: Option<String>| value.unwrap_or_else(|| "unknown".to_owned());
    let mut notes = Vec::new();
    if model.thinks {
        notes.push("thinks".to_owned());
    }
    if model.takes_images {
        notes.push("images".to_owned());
    }
    if let Some(obstacle) = &model.obstacle {
        notes.push(obstacle.to_string().replacen(&model.id, "", 1));
    }
    [
        model.id.clone(),
        known(model.context_window.map(|tokens| tokens.to_string())),
        known(model.price.map(|price| price.input.to_string())),
        known(model.price.map(|price| price.output.to_string())),
        notes.join(", "),
    ]
}
