//! The commands that stand for a long prompt.
//!
//! The model gets the command as it was typed, and then the instructions. So a list of sessions and
//! a transcript can show the command alone.

const INSTRUCTIONS: [(&str, &str); 2] =
    [("/init", include_str!("prompts/init.md")), ("/review", include_str!("prompts/review.md"))];

/// Returns the prompt for `line`, if that is one of these commands.
pub(crate) fn of_command(line: &str) -> Option<String> {
    Some(format!("{line}\n\n{}", instructions(line)?))
}

/// Returns what the user typed to send `prompt`.
pub(crate) fn as_typed(prompt: &str) -> &str {
    let typed = instructions(prompt).and_then(|instructions| prompt.split_once(instructions));
    typed.map_or(prompt, |(line, _)| line.trim_end())
}

fn instructions(line: &str) -> Option<&'static str> {
    let command = line.split_whitespace().next()?;
    INSTRUCTIONS.iter().find(|(name, _)| *name == command).map(|(_, text)| text.trim_end())
}
