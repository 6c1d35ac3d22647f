//! Puts the skills that an agent file names into its prompt.

use std::sync::Arc;

use posse_core::text::one_line;

use super::AgentType;
use crate::frontmatter::{self, Keys};
use crate::{Home, Skill};

/// The prompt goes with every request, so skills past this size are only pointed to.
const MAX_PRELOADED_BYTES: usize = 64 << 10;
const NO_KEYS: Keys = Keys { known: &[], restricting: &[] };

pub(super) fn preload(agent_type: &mut AgentType, skills: &[Skill], home: Option<&Home>) {
    let prompt = &mut Arc::make_mut(&mut agent_type.role).prompt;
    let mut room = MAX_PRELOADED_BYTES;
    for name in &agent_type.skills {
        let found = skills.iter().find(|skill| has_name(skill, name));
        let read = found
            .ok_or_else(|| "there is no such skill for a model".to_owned())
            .and_then(|skill| Ok((skill, frontmatter::read(&skill.path, &NO_KEYS, home)?.body)));
        let (skill, body) = match read {
            Ok(read) => read,
            Err(cause) => {
                let name = one_line(name, 80);
                agent_type.warnings.push(format!("the skill `{name}` is left out: {cause}"));
                continue;
            }
        };
        let path = skill.path.display();
        *prompt += &format!("\n\n# The skill {}\n\n", skill.name);
        if body.len() <= room {
            room -= body.len();
            *prompt += &format!("This is {path}. Its paths start in that folder.\n\n{body}");
        } else {
            *prompt += &format!("Read {path} before you begin.");
            agent_type.warnings.push(format!(
                "the skill `{}` does not fit into the {} KiB for skills, so the agent is told to read it",
                one_line(name, 80),
                MAX_PRELOADED_BYTES >> 10
            ));
        }
    }
}

fn has_name(skill: &Skill, name: &str) -> bool {
    skill.name.eq_ignore_ascii_case(name)
        || skill.path.parent().is_some_and(|folder| folder.ends_with(name))
}
