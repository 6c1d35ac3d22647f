//! Reads the value of the key `hooks`.

use std::time::Duration;

use posse_core::text::{one_line, shell_word, unquoted};
use serde_json::{Map, Value};

use super::{Hook, HookEvent, HookSet, Matcher};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;
const MAX_IGNORED: usize = 30;
/// The starts of variables that published hooks read, and that posse does not set.
const UNSET_VARIABLES: [&str; 4] =
    ["CLAUDE_TOOL_", "CLAUDE_FILE_", "CLAUDE_PLUGIN_", "CLAUDE_ENV_"];
const SHAPE: &str = r#"write it as [{"matcher": "…", "hooks": [{"command": "…"}]}]"#;

impl HookSet {
    /// Reads `value`, and lists what it has to ignore.
    ///
    /// # Errors
    ///
    /// Fails if a `PreToolUse` hook cannot be read, because calls would then run unguarded.
    pub(crate) fn parse(value: &Value) -> Result<Self, String> {
        let mut set = Self::default();
        match value {
            Value::Object(events) => {
                for (name, groups) in events {
                    set.add_event(name, groups)?;
                }
            }
            _ if value.is_null() || value == "" => {}
            _ if value.to_string().contains(HookEvent::PreToolUse.name()) => {
                return Err("it must have events as its keys, so its guard cannot be read".into());
            }
            _ => set.ignore("`hooks` is ignored: it must have events as its keys".to_owned()),
        }
        Ok(set)
    }

    fn add_event(&mut self, name: &str, groups: &Value) -> Result<(), String> {
        if groups.is_null() || groups == "" || groups.as_array().is_some_and(Vec::is_empty) {
            return Ok(());
        }
        let mut events = HookEvent::ALL.into_iter();
        let Some(event) = events.find(|event| event.name().eq_ignore_ascii_case(name)) else {
            let name = one_line(name, 60);
            self.ignore(format!("the hooks for `{name}` do not run: posse has no such event"));
            return Ok(());
        };
        for group in groups.as_array().map_or(std::slice::from_ref(groups), Vec::as_slice) {
            match self.add_group(event, group) {
                Ok(()) => {}
                Err(cause) if event == HookEvent::PreToolUse => {
                    return Err(format!("in {name}, {cause}"));
                }
                Err(cause) => self.ignore(format!("a {name} hook does not run: {cause}")),
            }
        }
        Ok(())
    }

    fn add_group(&mut self, event: HookEvent, group: &Value) -> Result<(), String> {
        let (Some(fields), Some(handlers)) = (group.as_object(), group["hooks"].as_array()) else {
            return Err(format!("an entry has no list `hooks`; {SHAPE}"));
        };
        let matcher = match &group["matcher"] {
            _ if matches!(event, HookEvent::Stop | HookEvent::UserPromptSubmit) => Matcher::All,
            Value::Null => Matcher::All,
            Value::String(text) => Matcher::parse(text)?,
            _ => return Err("a `matcher` must be text".to_owned()),
        };
        if event.is_about_a_call()
            && let Some(problem) = group["matcher"].as_str().and_then(Matcher::mistaken_rule)
        {
            self.ignore(problem);
        }
        let can_start = matcher.matches("startup") || matcher.matches("resume");
        if event == HookEvent::SessionStart && !can_start {
            return Err("posse has only the sources `startup` and `resume`".to_owned());
        }
        self.ignore_other_keys(event, fields, &["matcher", "hooks"]);
        handlers.iter().try_for_each(|handler| self.add_handler(event, &matcher, handler))
    }

    fn add_handler(
        &mut self,
        event: HookEvent,
        matcher: &Matcher,
        handler: &Value,
    ) -> Result<(), String> {
        if let Some(kind) = handler["type"].as_str().filter(|kind| *kind != "command") {
            self.ignore(format!(
                "a {} hook of the type `{}` does not run: posse runs only commands",
                event.name(),
                one_line(kind, 60)
            ));
            return Ok(());
        }
        let (Some(fields), Some(command)) = (handler.as_object(), handler["command"].as_str())
        else {
            return Err(format!("a hook has no `command`; {SHAPE}"));
        };
        let condition = fields.get("if").map(unquoted);
        if condition.is_some() && !event.is_about_a_call() {
            return Err("`if` is only for the hooks of calls".to_owned());
        }
        self.ignore_other_keys(event, fields, &["type", "command", "args", "timeout", "if"]);
        for start in UNSET_VARIABLES.iter().filter(|start| command.contains(**start)) {
            self.ignore(format!(
                "a {} hook uses a variable `{start}…`, which is not set. Hooks get JSON on stdin",
                event.name()
            ));
        }
        self.hooks.push(Hook {
            event,
            matcher: matcher.clone(),
            condition,
            command: match handler["args"].as_array() {
                Some(arguments) => command_line(command, arguments),
                None => command.to_owned(),
            },
            timeout: timeout(&handler["timeout"])?,
            project: None,
        });
        Ok(())
    }

    fn ignore_other_keys(&mut self, event: HookEvent, fields: &Map<String, Value>, read: &[&str]) {
        for key in fields.keys().filter(|key| !read.contains(&key.as_str())) {
            let is_comment = key == "description" || key.to_lowercase().contains("comment");
            if !is_comment {
                let key = one_line(key, 60);
                self.ignore(format!("`{key}` is ignored in a {} hook", event.name()));
            }
        }
    }

    fn ignore(&mut self, what: String) {
        if self.ignored.contains(&what) {
            return;
        }
        if self.ignored.len() < MAX_IGNORED {
            self.ignored.push(what);
        } else if self.ignored.len() == MAX_IGNORED {
            self.ignored.push("more of `hooks` is ignored".to_owned());
        }
    }
}

/// A hook with `args` names a program and its words, in which only the project's folder is filled
/// in.
fn command_line(program: &str, arguments: &[Value]) -> String {
    let words = std::iter::once(program.to_owned()).chain(arguments.iter().map(unquoted));
    let quoted: Vec<_> = words.map(|word| shell_word(&word)).collect();
    quoted.join(" ").replace("${CLAUDE_PROJECT_DIR}", r#"'"$CLAUDE_PROJECT_DIR"'"#)
}

/// An agent file gives numbers as text.
fn timeout(value: &Value) -> Result<Duration, String> {
    if value.is_null() {
        return Ok(DEFAULT_TIMEOUT);
    }
    match unquoted(value).parse::<f64>() {
        Ok(seconds) if seconds > 0.0 => {
            Ok(Duration::from_secs_f64(seconds.min(MAX_TIMEOUT_SECONDS)))
        }
        _ => Err("a `timeout` must be a number of seconds above 0".to_owned()),
    }
}
