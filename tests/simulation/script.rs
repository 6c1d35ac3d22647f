//! The scripts of the workflows. Their later prompts depend on all that a replay must restore.

use serde_json::{Value, json};

use crate::world::World;

/// The name of each workflow begins with this.
pub const NAME: &str = "flow";
/// Each prompt of a script begins with this.
pub const STEP: &str = "step";

/// Each label is its prompt, and the result lists each label with its value, in their order.
const BODY: &str = r#"
const results = [];
async function ask(text, options) {
  const label = `step ${text}`;
  const value = await agent(label, { label, ...options });
  results.push([label, value]);
  return value;
}
const moment = () => `after ${results.length} at ${budget.spent()}`;
await pipeline(
  keep(args.items),
  (item) => ask(`find ${item}`, { gate: args.gate }),
  (found, item) => ask(`${verb} ${moment()}: step find ${item} gave ${found}`, { phase: verb }),
);
await ask(`sum up ${moment()}`, args.resumes ? { resume: results[0][0] } : {});
return results;
"#;

/// One of three editions. They differ in the prompts of the second stage, or in the items.
pub fn text(world: &World) -> String {
    let (verb, keep) =
        world.pick(&[("check", "items"), ("fix", "items"), ("check", "items.slice(-1)")]);
    format!(
        "export const meta = {{ name: '{NAME}', description: 'Two stages' }};\n\
         const verb = '{verb}', keep = (items) => {keep};{BODY}"
    )
}

pub fn args(world: &World) -> Value {
    let mut items = world.items();
    items.truncate(3);
    json!({"items": items, "gate": world.check(), "resumes": world.chance(30)})
}
