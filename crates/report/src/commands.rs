//! The commands that a review suggests.

use posse_core::text::shell_word;

use crate::review::Review;
use crate::row::{Group, Row};

/// An item longer than this is named by its agent's id.
const MAX_NAME_BYTES: usize = 120;

impl Review {
    /// The command that goes on with the session. A resume must be given again what loosens the gate.
    pub fn resume_command(&self) -> String {
        let setup = self.state.setup();
        let mut command = match self.map {
            Some(_) if self.workflow.is_some() => "posse run",
            Some(_) => "posse map",
            None => "posse exec",
        }
        .to_owned();
        match setup["mode"].as_str() {
            Some("auto") => command += " --mode auto",
            Some("bypass") => command += " -y",
            _ => {}
        }
        for rule in setup["allow"].as_array().into_iter().flatten().filter_map(|rule| rule.as_str())
        {
            command += &format!(" --allow {}", shell_word(rule));
        }
        format!("{command} --resume {}", self.session.id)
    }

    /// What the user can do about `row`: a label and a command each.
    pub fn commands_for(&self, row: &Row) -> Vec<(&'static str, String)> {
        if !self.suggests_commands {
            return Vec::new();
        }
        let Some(id) = row.id.filter(|_| row.group != Group::Open) else { return Vec::new() };
        if let Some(call) = &row.call {
            let map = row.item_of.and_then(|(map, _)| self.state.map(map));
            let has_branch = map.is_some_and(|(map, _)| map.branch.is_some());
            let has_landed = call.merges && row.status.passed() && !row.patches.is_empty();
            if !has_landed || has_branch || row.is_reverted {
                return Vec::new();
            }
            // Several calls may have one label.
            return vec![(
                "Take its changes back",
                format!("posse revert {} {id}", self.session.id),
            )];
        }
        let is_plain = row.name.len() <= MAX_NAME_BYTES
            && !row.name.starts_with('-')
            && row.name == posse_core::text::one_line(&row.name, MAX_NAME_BYTES);
        let name = if is_plain { shell_word(&row.name) } else { id.to_string() };
        let mut commands = Vec::new();
        if row.item_of.is_some_and(|(map, _)| Some(map) == self.map) {
            commands.push(("Do it again", format!("{} --retry {name}", self.resume_command())));
        }
        if row.is_isolated
            && row.group == Group::Passed
            && !row.is_reverted
            && !row.patches.is_empty()
        {
            // Only git knows whether an agent's parent has merged its branch.
            let label = match row.item_of.and_then(|(map, _)| self.state.map(map)) {
                Some((map, _)) if map.merges && map.branch.is_none() => "Take its changes back",
                _ => "If its changes were merged, take them back",
            };
            commands.push((label, format!("posse revert {} {name}", self.session.id)));
        }
        commands
    }
}
