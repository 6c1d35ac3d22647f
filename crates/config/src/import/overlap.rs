//! Tells whether two rules can match the same call. In doubt, they can.

use std::path::Path;

/// `limit` is an ask or a deny rule. Both are in posse's syntax, but need not parse.
pub(super) fn may_overlap(allow: &str, limit: &str, workspace: &Path) -> bool {
    let mut limited = forms(limit, workspace);
    // A limit on a folder covers its contents.
    if limit.starts_with("edit(") {
        limited.push(format!("{}/*", limited[0]));
    }
    forms(allow, workspace).iter().any(|form| limited.iter().any(|other| intersect(form, other)))
}

/// Patterns over the text `TOOL SUBJECT` that together cover the rule. Their only wildcard is `*`.
fn forms(rule: &str, workspace: &Path) -> Vec<String> {
    let Some((tool, pattern)) = rule.strip_suffix(')').and_then(|rule| rule.split_once('(')) else {
        let tool = rule.trim_end_matches("__*").to_ascii_lowercase().replace('.', "_");
        return vec![format!("{tool} *"), format!("{tool}__*")];
    };
    match tool {
        "read" | "edit" => {
            // Whatever follows a class or a choice is taken to match.
            let simple = match pattern.split_once(['[', '{', '?', '\\']) {
                Some((start, _)) => format!("{start}*"),
                None => pattern.to_owned(),
            };
            let simple = simple.trim_start_matches("./").replace("**/", "*");
            let base = if simple.starts_with('*') { Path::new("") } else { workspace };
            let contents = if pattern.ends_with('/') || pattern == "." { "*" } else { "" };
            let path = base.join(if pattern == "." { "" } else { &simple });
            vec![format!("{tool} {}{contents}", path.display())]
        }
        _ => {
            let unquoted = pattern.replace(['"', '\'', '\\'], "");
            let words = unquoted.split_whitespace().collect::<Vec<_>>().join(" ");
            let mut forms = vec![format!("{tool} {words}")];
            if let Some(start) = words.strip_suffix(" *").or(words.strip_suffix(":*")) {
                forms.extend([format!("{tool} {start}"), format!("{tool} {start} *")]);
            }
            forms
        }
    }
}

/// Whether some text matches both patterns.
fn intersect(a: &str, b: &str) -> bool {
    match (ends(a), ends(b)) {
        (None, None) => a == b,
        (Some(_), None) => could_match(a, b),
        (None, Some(_)) => could_match(b, a),
        // Each wildcard can take in the middle of the other pattern, so only the ends can differ.
        (Some((a_start, a_end)), Some((b_start, b_end))) => {
            (a_start.starts_with(b_start) || b_start.starts_with(a_start))
                && (a_end.ends_with(b_end) || b_end.ends_with(a_end))
        }
    }
}

/// What comes before a pattern's first wildcard and after its last, if it has any.
fn ends(pattern: &str) -> Option<(&str, &str)> {
    Some((pattern.split_once('*')?.0, pattern.rsplit_once('*')?.1))
}

fn could_match(pattern: &str, text: &str) -> bool {
    ends(pattern).is_some_and(|(start, end)| text.starts_with(start) && text.ends_with(end))
        && pattern.split('*').all(|piece| text.contains(piece))
}
