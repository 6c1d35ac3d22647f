//! The rules that are offered with a question. Each is tried on its call before it is offered.

use std::path::Path;

use posse_core::text::printable;

use crate::Rule;
use crate::pattern::allow_step;
use crate::rule::{BASH, EDIT};
use crate::shell::{Step, Word, listed, quote};

/// Nobody reads, or types, more than this.
const MAX_RULES: usize = 16;
const MAX_PATTERN_BYTES: usize = 400;

/// Programs that change no file, whatever their arguments, short of a known risky option.
const LOOKERS: &str = "basename cat cd cut diff dirname du echo fd find grep head jq ls nl printf \
    pwd realpath rg seq sleep sort stat tail tr tree wc which";
/// Programs whose first argument says what they do.
const WITH_SUBCOMMANDS: &str = "bun cargo deno dotnet git go gradle just make mvn npm pip pip3 \
    pnpm poetry uv yarn";
/// Subcommands that say nothing until the next argument.
const WITH_TARGETS: &str = "run run-script task stash remote worktree submodule mod";
/// Subcommands whose other arguments could do far more than the call at hand.
const SWEEPING: &str = "add branch checkout clean config dlx exec get i install publish push reset \
    restore rm tool x";

pub(crate) fn for_tool(tool: &str) -> Option<Vec<Rule>> {
    tool.parse()
        .ok()
        .filter(|rule: &Rule| rule.is_bare() && rule.binds(tool, tool))
        .map(|r| vec![r])
}

/// A rule for this one file.
pub(crate) fn for_edit(path: &Path, workspace: &Path) -> Option<Vec<Rule>> {
    let name = path.strip_prefix(workspace).unwrap_or(path).to_str()?;
    let mut glob = String::new();
    let mut open = 0_usize;
    for (at, character) in name.char_indices() {
        let at_edge = at == 0 || at + character.len_utf8() == name.len();
        match character {
            '*' | '?' | '[' | ']' | '{' | '}' | '\\' => glob.extend(['\\', character]),
            ')' if open == 0 => glob.extend(['\\', character]),
            ' ' | '~' | '$' if at_edge => glob.extend(['[', character, ']']),
            _ => glob.push(character),
        }
        open = (open + usize::from(character == '(')).saturating_sub(usize::from(character == ')'));
    }
    let rule = shown_rule(EDIT, &glob)?;
    (!name.is_empty() && rule.path()?.allows(path, workspace)).then(|| vec![rule])
}

/// A rule for each of `steps`.
pub(crate) fn for_steps(steps: &[&Step]) -> Option<Vec<Rule>> {
    let mut rules = Vec::new();
    for step in steps {
        let rule = for_step(step)?;
        if !rules.contains(&rule) {
            rules.push(rule);
        }
        if rules.len() > MAX_RULES {
            return None;
        }
    }
    Some(rules)
}

fn for_step(step: &Step) -> Option<Rule> {
    let wrapper = step.wrappers.iter().find(|wrapper| !wrapper.harmless);
    let start = wrapper.map_or(step.start, |wrapper| wrapper.start);
    let stem = stem(step.command());
    let end = stem.map_or(step.words.len(), |length| step.start + length);
    let mut words: Vec<_> = step.words[start..end].iter().map(spell).collect();
    words.extend(stem.map(|_| "*".to_owned()));
    let pattern = Some(words.join(" ")).filter(|pattern| pattern.len() <= MAX_PATTERN_BYTES)?;
    let rule = shown_rule(BASH, &pattern)?;
    allow_step(&[rule.command()?], step).then_some(rule)
}

/// How many words say what a command does, if the rest can be left open.
fn stem(words: &[Word]) -> Option<usize> {
    let name = |at: usize| {
        let word = words.get(at).filter(|word| word.is_literal());
        word.map(|word| word.text.as_str()).filter(|text| !text.starts_with(['-', '+']))
    };
    let program = name(0)?;
    if listed(LOOKERS, program) {
        return Some(1);
    }
    let subcommand = name(1).filter(|_| listed(WITH_SUBCOMMANDS, program))?;
    if listed(WITH_TARGETS, subcommand) {
        // What `uv run` and its like are given is a whole command.
        return name(2).filter(|_| !listed("uv poetry", program)).map(|_| 3);
    }
    ((program, subcommand) == ("git", "add") || !listed(SWEEPING, subcommand)).then_some(2)
}

fn spell(word: &Word) -> String {
    let plain = |c: char| c.is_alphanumeric() || "_-./:=+,@%~${}[]".contains(c);
    match word.text.as_str() {
        Word::FROM_INPUT => "*".to_owned(),
        text if !text.is_empty() && text.chars().all(plain) => text.to_owned(),
        text => quote(text),
    }
}

/// A rule is shown on one line of a terminal, so it may hold nothing that would not show as it is.
fn shown_rule(tool: &str, pattern: &str) -> Option<Rule> {
    let shows = !pattern.contains(['\n', '\t']) && printable(pattern) == pattern;
    format!("{tool}({pattern})").parse().ok().filter(|_| shows)
}
