//! The allow rules that are proposed with a request for approval. Each rule is tested against its
//! call before it is proposed.

use std::path::Path;

use posse_core::is_loopback;
use posse_core::text::printable;

use crate::pattern::allows_invocation;
use crate::rule::{BASH, EDIT, WINDOW};
use crate::shell::{Invocation, Word, is_listed, quote};
use crate::{Rule, checkers};

/// A person would not read or type more rules, or a longer pattern, than these limits allow.
const MAX_RULES: usize = 16;
const MAX_PATTERN_BYTES: usize = 400;

/// Programs that change no file, unless they are given a known risky option.
const READ_ONLY_PROGRAMS: &str = "basename cat cd cut diff dirname du echo fd find grep head jq \
    ls nl printf pwd realpath rg seq sleep sort stat tail tr tree wc which";
/// Programs whose first argument says what they do.
const WITH_SUBCOMMANDS: &str = "bun cargo deno dotnet git go gradle just make mvn npm pip pip3 \
    pnpm poetry uv yarn";
/// Subcommands whose meaning depends on the next argument.
const WITH_TARGETS: &str = "run run-script task stash remote worktree submodule mod";
/// Subcommands that could do far more with other arguments, so their rules have no wildcard.
const BROAD_SUBCOMMANDS: &str = "add branch checkout clean config dlx exec get i install publish \
    push reset restore rm tool x";

/// A rule for every call of `tool`.
pub(crate) fn for_tool(tool: &str) -> Option<Vec<Rule>> {
    let rule: Rule = tool.parse().ok()?;
    (rule.has_no_pattern() && rule.applies_to(tool, tool)).then(|| vec![rule])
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
        match character {
            '(' => open += 1,
            ')' => open = open.saturating_sub(1),
            _ => {}
        }
    }
    let rule = displayable_rule(EDIT, &glob)?;
    (!name.is_empty() && rule.path()?.allows(path, workspace)).then(|| vec![rule])
}

/// A rule for fetching from this one host. It names the port too, unless that is one of the web's
/// usual two on another machine.
pub(crate) fn for_host(host: &str, port: u16) -> Option<Vec<Rule>> {
    // An address may have a `*` in its host, which a rule would read as a wildcard.
    if host.contains('*') {
        return None;
    }
    let is_usual = matches!(port, 80 | 443) && !is_loopback(host);
    let port_suffix = if is_usual { String::new() } else { format!(":{port}") };
    let rule = displayable_rule(WINDOW, &format!("fetch {host}{port_suffix}"))?;
    rule.covers_host(host, port).then(|| vec![rule])
}

/// A rule for each of `invocations`.
pub(crate) fn for_invocations(invocations: &[&Invocation]) -> Option<Vec<Rule>> {
    let mut rules = Vec::new();
    for invocation in invocations {
        let rule = for_invocation(invocation)?;
        if !rules.contains(&rule) {
            rules.push(rule);
        }
        if rules.len() > MAX_RULES {
            return None;
        }
    }
    Some(rules)
}

fn for_invocation(invocation: &Invocation) -> Option<Rule> {
    let wrapper = invocation.wrappers.iter().find(|wrapper| !wrapper.harmless);
    let start = wrapper.map_or(invocation.start, |wrapper| wrapper.start);
    let prefix_length = prefix_length(invocation.command());
    let end = prefix_length.map_or(invocation.words.len(), |length| invocation.start + length);
    let mut words: Vec<_> = invocation.words[start..end].iter().map(as_pattern_word).collect();
    if prefix_length.is_some() {
        words.push("*".to_owned());
    }
    let pattern = words.join(" ");
    if pattern.len() > MAX_PATTERN_BYTES {
        return None;
    }
    let rule = displayable_rule(BASH, &pattern)?;
    allows_invocation(&[rule.command()?], invocation).then_some(rule)
}

/// How many leading words say what a command does. `None` if the other words cannot safely be
/// replaced by a wildcard.
fn prefix_length(words: &[Word]) -> Option<usize> {
    if let Some(length) = checkers::prefix_length(words) {
        return Some(length);
    }
    let name = |at: usize| {
        let word = words.get(at).filter(|word| word.is_literal());
        word.map(|word| word.text.as_str()).filter(|text| !text.starts_with(['-', '+']))
    };
    let program = name(0)?;
    if is_listed(READ_ONLY_PROGRAMS, program) {
        return Some(1);
    }
    if !is_listed(WITH_SUBCOMMANDS, program) {
        return None;
    }
    let subcommand = name(1)?;
    if is_listed(WITH_TARGETS, subcommand) {
        // The arguments of `uv run` and `poetry run` are a whole command.
        if is_listed("uv poetry", program) {
            return None;
        }
        return name(2).map(|_| 3);
    }
    let is_git_add = program == "git" && subcommand == "add";
    (is_git_add || !is_listed(BROAD_SUBCOMMANDS, subcommand)).then_some(2)
}

fn as_pattern_word(word: &Word) -> String {
    let plain = |c: char| c.is_alphanumeric() || "_-./:=+,@%~${}[]".contains(c);
    match word.text.as_str() {
        Word::FROM_INPUT => "*".to_owned(),
        text if !text.is_empty() && text.chars().all(plain) => text.to_owned(),
        text => quote(text),
    }
}

/// Makes a rule, unless it has a character that would not show as it is on one line of a terminal.
fn displayable_rule(tool: &str, pattern: &str) -> Option<Rule> {
    if pattern.contains(['\n', '\t']) || printable(pattern) != pattern {
        return None;
    }
    format!("{tool}({pattern})").parse().ok()
}
