//! `/context`, `/thinking`, `/permissions` and `/mcp`.

use posse_core::{Thinking, text};
use posse_protocol::{Context, RuleOrigin, ServerInfo};

use super::{CommandContext, CommandResult, table};
use crate::cells;

const THINKING_LEVELS: [&str; 6] = ["off", "minimal", "low", "medium", "high", "xhigh"];
const TOOL_LIST_CHARS: usize = 200;

impl CommandContext {
    pub(super) async fn context(&self) -> CommandResult {
        let Context { tokens, window, mut parts } = self.client()?.context().await?;
        parts.push(("Free".to_owned(), window.saturating_sub(tokens)));
        let rows = parts.into_iter().map(|(part, tokens)| {
            [part, cells::count(tokens), format!("{}%", tokens * 100 / window.max(1))]
        });
        self.ui.print(table(rows));
        let [tokens, window] = [tokens, window].map(cells::count);
        self.ui.note(format!("About {tokens} of {window} tokens. /compact frees some."));
        Ok(())
    }

    pub(super) async fn thinking(&self, argument: &str) -> CommandResult {
        let client = self.client()?;
        let mut name = argument;
        if name.is_empty() {
            let now = client.thinking().await?;
            let now = now.map_or("the provider's choice".to_owned(), |level| level.to_string());
            let title = format!("Thinking (now {now})");
            let chosen = self.ui.choose(&title, THINKING_LEVELS.map(String::from).into()).await;
            let Some(at) = chosen else { return Ok(()) };
            name = THINKING_LEVELS[at];
        }
        let level: Thinking = name.parse()?;
        client.set_thinking(level).await?;
        self.ui.note(format!("Thinking is {level}, from the next task on."));
        Ok(())
    }

    pub(super) async fn permissions(&self) -> CommandResult {
        let client = self.client()?;
        let mut rules = client.rules().await?;
        if rules.is_empty() {
            self.ui.note("There are no rules, so the mode decides. /mode changes it.");
            return Ok(());
        }
        self.ui.print(table(rules.iter().map(|rule| {
            let meaning = match rule.origin {
                RuleOrigin::Deny => "denied",
                RuleOrigin::Settings => "allowed by your settings",
                RuleOrigin::Project => "always allowed in this project",
                RuleOrigin::Session => "allowed for this session",
            };
            [rule.text.clone(), meaning.to_owned()]
        })));
        rules.retain(|rule| rule.origin != RuleOrigin::Deny);
        let removals = rules.iter().map(|rule| format!("Remove {}", rule.text));
        let options = ["Keep them".to_owned()].into_iter().chain(removals).collect();
        if !rules.is_empty()
            && let Some(at @ 1..) = self.ui.choose("Rules", options).await
        {
            let rule = &rules[at - 1];
            client.remove_rule(rule.text.clone()).await?;
            self.ui.note(match rule.origin {
                RuleOrigin::Settings => {
                    format!("Removed {} for this session. It is still in your settings.", rule.text)
                }
                _ => format!("Removed {}.", rule.text),
            });
        }
        Ok(())
    }

    pub(super) async fn mcp(&self) -> CommandResult {
        let servers = self.client()?.servers().await?;
        if servers.is_empty() {
            let settings = self.home.settings_file();
            self.ui.note(format!("There are none. Add `mcpServers` to {}.", settings.display()));
            return Ok(());
        }
        self.ui.print(table(servers.into_iter().map(|ServerInfo { name, tools }| {
            let (state, detail) = match tools {
                Ok(tools) => (text::counted(tools.len(), "tool"), tools.join(", ")),
                Err(cause) => ("no tools".to_owned(), cause),
            };
            [name, state, text::one_line(&detail, TOOL_LIST_CHARS)]
        })));
        Ok(())
    }
}
