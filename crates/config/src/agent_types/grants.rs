//! The keys of an agent file that say what it may use. What is unclear never grants anything.

use posse_core::{BuiltInTool, Permission, Role, Stance, Tools, text};

use super::definition::flag;
use crate::frontmatter::Node;

/// The built-in tools.
pub const TOOL_NAMES: &[&str] = BuiltInTool::NAMES;

/// A tool's name, and the pattern of `Bash(git *)`.
type Named = (String, Option<String>);

/// Reads `tools`.
pub(super) fn offer(
    role: &mut Role,
    node: &Node,
    warnings: &mut Vec<String>,
) -> Result<(), String> {
    let (named, turned_off) = names(node, warnings)?;
    role.disallowed_tools.extend(turned_off.into_iter().map(|(name, _)| name));
    if named.iter().any(|(name, _)| name == "*") {
        return Ok(());
    }
    let (mut offered, mut bound) = (Vec::new(), Vec::new());
    for (name, pattern) in &named {
        let is_first = !offered.contains(name);
        if is_first {
            offered.push(name.clone());
        }
        // `Bash(git *)` offers no more of the tool than that.
        if !named.contains(&(name.clone(), None)) {
            bound.extend(is_first.then(|| Permission::new(name, None, Stance::Deny)));
            bound.push(Permission::new(name, pattern.clone(), Stance::Neutral));
        }
    }
    rank(&mut bound);
    role.bounds.extend((!bound.is_empty()).then_some(bound));
    if let Tools::Only(earlier) = &role.tools {
        offered.retain(|name| earlier.contains(name));
    }
    role.tools = Tools::Only(offered);
    Ok(())
}

/// Reads `disallowed_tools`.
pub(super) fn withhold(
    role: &mut Role,
    node: &Node,
    warnings: &mut Vec<String>,
) -> Result<(), String> {
    for (name, pattern) in names(node, warnings)?.0 {
        match pattern {
            _ if name == "*" => role.tools = Tools::Only(Vec::new()),
            Some(_) => role.bounds.push(vec![Permission::new(name, pattern, Stance::Deny)]),
            None => role.disallowed_tools.push(name),
        }
    }
    Ok(())
}

/// Reads `permission`.
pub(super) fn permit(
    role: &mut Role,
    node: &Node,
    warnings: &mut Vec<String>,
) -> Result<(), String> {
    let for_all = [("*".to_owned(), node.clone())];
    let tools = match node {
        Node::Map(tools) => &tools[..],
        _ if node.text() == Some("") => &[],
        _ => &for_all,
    };
    for (written, node) in tools {
        let (tool, pattern) = tool(written, warnings);
        let Node::Map(patterns) = node else {
            role.permissions.push(Permission::new(tool, pattern, stance(node)?));
            continue;
        };
        for (written, node) in patterns {
            role.permissions.push(Permission::new(&tool, self::pattern(written), stance(node)?));
        }
    }
    rank(&mut role.permissions);
    Ok(())
}

/// The last match decides, so an entry for one tool goes after those that bind several.
fn rank(entries: &mut [Permission]) {
    entries.sort_by_key(|entry| match entry.tool.as_str() {
        "*" => 0,
        "read" | "edit" | "bash" | "agents" => 1,
        _ => 2,
    });
}

fn stance(node: &Node) -> Result<Stance, String> {
    match node.text().map(str::to_lowercase).as_deref() {
        Some("allow") => Ok(Stance::Allow),
        Some("ask") => Ok(Stance::Ask),
        Some("deny") => Ok(Stance::Deny),
        _ => Err(format!(
            "has `{}` where allow, ask or deny belongs",
            text::one_line(&node.prose(), 60)
        )),
    }
}

/// The tools that `node` names, and those that it sets to false.
fn names(node: &Node, warnings: &mut Vec<String>) -> Result<(Vec<Named>, Vec<Named>), String> {
    let (mut on, mut off) = (Vec::new(), Vec::new());
    match node {
        Node::Text(text) if has_loose_colon(text) => {
            return Err("is neither a list nor a map".into());
        }
        Node::Text(text) => {
            let wanted = |word: &&str| !word.eq_ignore_ascii_case("none");
            on.extend(words(text).filter(wanted).map(|word| tool(word, warnings)));
        }
        Node::List(items) => {
            for item in items {
                let (more_on, more_off) = names(item, warnings)?;
                on.extend(more_on);
                off.extend(more_off);
            }
        }
        Node::Map(flags) => {
            for (name, value) in flags {
                let is_on =
                    flag(&value.prose()).map_err(|cause| format!("has a value that {cause}"))?;
                if is_on { &mut on } else { &mut off }.push(tool(name, warnings));
            }
        }
    }
    Ok((on, off))
}

/// In a map that did not parse, `bash: false` must not read as naming `bash`.
fn has_loose_colon(text: &str) -> bool {
    words(text).any(|word| word.split('(').next().is_some_and(|name| name.ends_with(':')))
}

/// Splits at commas and white space outside parentheses, drops what is left of a list's syntax,
/// and skips comments.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let split = |line| {
        let mut open = 0_usize;
        let words = str::split(line, move |c: char| {
            open = if c == '(' { open + 1 } else { open.saturating_sub(usize::from(c == ')')) };
            open == 0 && (c == ',' || c.is_whitespace())
        });
        words.take_while(|word| !word.starts_with('#'))
    };
    let words = text.lines().flat_map(split).map(|word| word.trim_matches(['[', ']', '"', '\'']));
    words.filter(|word| !word.is_empty() && *word != "-")
}

fn tool(written: &str, warnings: &mut Vec<String>) -> Named {
    let (name, rest) = written.split_once('(').unwrap_or((written, "*"));
    let name = match name.trim().to_lowercase().as_str() {
        "all" => "*".to_owned(),
        "askuserquestion" => "ask".to_owned(),
        "glob" => "find".to_owned(),
        "multiedit" => "edit".to_owned(),
        "task" | "agent" => "agents".to_owned(),
        other => other.to_owned(),
    };
    // The tools of extensions and MCP servers have `__` in their names.
    if name != "*" && !name.contains("__") && !TOOL_NAMES.contains(&name.as_str()) {
        warnings.push(format!("posse has no tool `{}`", text::one_line(written, 60)));
    }
    (name, pattern(rest.strip_suffix(')').unwrap_or(rest)))
}

/// Other agents write `git *` as `git:*`.
fn pattern(written: &str) -> Option<String> {
    let written = written.trim();
    let spaced = written.strip_suffix(":*").map(|start| format!("{start} *"));
    Some(spaced.unwrap_or_else(|| written.to_owned())).filter(|pattern| pattern != "*")
}
