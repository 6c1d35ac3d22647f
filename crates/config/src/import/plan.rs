//! Decides what an import writes, and writes it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use posse_gate::Rule;
use serde_json::Value;

use super::destination::{Destination, check_settings};
use super::findings::{Decision, Entry, Item};
use super::sources::{self, Agent, Format, Source};
use super::{overlap, reminder, report, secrets};
use crate::hooks::HookSet;
use crate::save::add_to_json;
use crate::{ConfigError, Home, Project};

const NEEDS_CONSENT: &str = "it may have come with a clone; import without --yes, or add --trust";

/// What the user's yes stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum Consent {
    /// The user has read the plan, or trusts the project's part of it unread.
    Trusting,
    /// Nobody has read the plan, so only the deny rules of a project's files gain force.
    Unread,
}

/// An item that is to be written.
pub(super) struct Addition {
    pub item: Item,
    pub source: PathBuf,
    pub is_from_project: bool,
}

/// Something that is not carried over.
pub(super) struct Omission {
    pub source: PathBuf,
    /// The text that the report shows.
    pub what: String,
    pub cause: String,
}

/// What an import would add to posse's settings, and what it would leave out. Its display is the
/// report for the user.
pub struct Plan {
    pub(super) home: Home,
    workspace: PathBuf,
    consent: Consent,
    pub(super) additions: BTreeMap<Destination, Vec<Addition>>,
    pub(super) omissions: Vec<Omission>,
    pub(super) broken_files: Vec<ConfigError>,
    /// The fingerprints of the guards that cannot be carried over, which need no more warnings.
    reported: Vec<String>,
    contents: BTreeMap<Destination, Result<Value, String>>,
    /// The ask and deny rules that are left out. No allow rule of the same agent may overlap one.
    lost_limits: Vec<LostLimit>,
}

struct LostLimit {
    agent: Agent,
    label: String,
    rule: String,
}

impl Plan {
    /// Reads the other agents' files for the user and for `workspace`, whose links are resolved.
    pub fn new(home: &Home, workspace: &Path, consent: Consent) -> Self {
        let mut plan = Self {
            home: home.clone(),
            workspace: workspace.to_owned(),
            consent,
            additions: BTreeMap::new(),
            omissions: Vec::new(),
            broken_files: Vec::new(),
            reported: Vec::new(),
            contents: BTreeMap::new(),
            lost_limits: Vec::new(),
        };
        let sources = sources::find(home, workspace);
        let mut allow_rules = Vec::new();
        for source in &sources {
            let findings = match source.read(home, workspace) {
                Ok(findings) => findings,
                Err(error) => {
                    plan.add_broken_file(source, error);
                    continue;
                }
            };
            for entry in findings.entries {
                match entry.item {
                    Item::Rule(Decision::Allow, _) => allow_rules.push((source, entry)),
                    _ => plan.consider(source, entry),
                }
            }
            for (what, cause) in findings.ignored {
                let what = report::abridge(&what);
                plan.omissions.push(Omission { source: source.path.clone(), what, cause });
            }
        }
        // These come last, when all the limits on them are known.
        for (source, entry) in allow_rules {
            plan.consider(source, entry);
        }
        plan
    }

    fn add_broken_file(&mut self, source: &Source, error: ConfigError) {
        // Codex understands more Starlark than posse, so the file's limits may well be in force.
        if source.format == Format::CodexRules {
            let label = format!("a rule in {}", source.path.display());
            self.lost_limits.push(LostLimit { agent: Agent::Codex, label, rule: "bash".into() });
        }
        self.broken_files.push(error);
    }

    fn consider(&mut self, source: &Source, mut entry: Entry) {
        // A hook of a project's shared file must stay under trust, however secret it is made to look.
        if matches!(&entry.item, Item::Server { config, .. } if secrets::may_be_in(config)) {
            entry.destination = entry.destination.private();
        }
        let content = self.contents.entry(entry.destination.clone());
        let content = content.or_insert_with(|| entry.destination.read(&self.home));
        let planned = self.additions.get(&entry.destination).map_or(&[][..], Vec::as_slice);
        let is_known = content.as_ref().is_ok_and(|content| entry.item.is_in(content))
            || planned.iter().any(|addition| addition.item == entry.item);

        let cause = if let Err(cause) = self.check_translation(source, &entry) {
            if entry.item.is_guard() {
                self.reported.push(reminder::fingerprint(source, &entry.label));
            }
            if is_known { format!("{cause}. posse's settings have it already") } else { cause }
        } else if is_known {
            return;
        } else if let Err(cause) = self.check_destination(&entry) {
            cause
        } else {
            let is_from_project = source.is_in_project();
            let addition =
                Addition { item: entry.item, source: source.path.clone(), is_from_project };
            // Personal settings apply without trust.
            let needs_consent = is_from_project
                && matches!(entry.destination, Destination::Personal(_))
                && !addition.item.is_deny_rule();
            if needs_consent && self.consent == Consent::Unread {
                let what = report::show(&addition);
                let cause = NEEDS_CONSENT.to_owned();
                self.omissions.push(Omission { source: addition.source, what, cause });
            } else {
                self.additions.entry(entry.destination).or_default().push(addition);
            }
            return;
        };
        if let Item::Rule(Decision::Ask | Decision::Deny, rule) = entry.item {
            let label = format!("`{}`", entry.label);
            self.lost_limits.push(LostLimit { agent: source.agent(), label, rule });
        }
        let what = report::abridge(&entry.label);
        self.omissions.push(Omission { source: source.path.clone(), what, cause });
    }

    /// Fails with the cause if the entry would not load in posse, or would mean something else.
    fn check_translation(&self, source: &Source, entry: &Entry) -> Result<(), String> {
        if let Some(obstacle) = &entry.obstacle {
            return Err(obstacle.clone());
        }
        if let Item::Hook { .. } = entry.item {
            let set = HookSet::parse(&entry.item.as_settings()["hooks"])?;
            return if set.hooks.is_empty() { Err(set.ignored.join("; ")) } else { Ok(()) };
        }
        let Item::Rule(decision, rule) = &entry.item else {
            return check_settings(&entry.item.as_settings(), Path::new("it would not load"));
        };
        if *decision == Decision::Ask {
            return Err(if rule.starts_with("read") {
                "posse never asks before it reads; write a deny rule if that matters".to_owned()
            } else {
                "posse has no ask rules; its mode `default` asks unless a rule allows".to_owned()
            });
        }
        rule.parse::<Rule>().map_err(|error| error.cause().to_owned())?;
        let mut limits = self.lost_limits.iter().filter(|limit| {
            *decision == Decision::Allow
                && limit.agent == source.agent()
                && overlap::may_overlap(rule, &limit.rule, &self.workspace)
        });
        match limits.next() {
            Some(limit) => Err(format!("it would allow more without {}", limit.label)),
            None => Ok(()),
        }
    }

    /// Fails with the cause if the entry cannot go into its file now.
    fn check_destination(&self, entry: &Entry) -> Result<(), String> {
        let content = self.contents[&entry.destination].as_ref()?;
        if let Item::Server { name, .. } = &entry.item {
            let mut planned = self.additions.get(&entry.destination).into_iter().flatten();
            let is_planned = planned.any(
                |other| matches!(&other.item, Item::Server { name: taken, .. } if taken == name),
            );
            if is_planned || content["mcpServers"].get(name).is_some() {
                return Err("another server has that name, and stays".to_owned());
            }
        }
        Ok(())
    }

    /// Whether there is nothing to write.
    pub fn is_empty(&self) -> bool {
        self.additions.is_empty()
    }

    /// Whether a file could not be read, so that its deny rules and hooks may be missing.
    pub fn has_broken_files(&self) -> bool {
        !self.broken_files.is_empty()
    }

    /// Writes the settings, and returns a message that says what now applies.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be written. Every deny rule is written before anything that loosens.
    pub fn apply(&self) -> Result<String, ConfigError> {
        let was_trusted = self.is_project_trusted();
        self.write(Item::is_deny_rule)?;
        self.write(|item| !item.is_deny_rule())?;
        reminder::remember_reported(&self.home, &self.reported)?;

        let only_denies = (self.additions.iter())
            .filter(|(destination, _)| matches!(destination, Destination::Project(_)))
            .flat_map(|(_, additions)| additions)
            .all(|addition| addition.item.is_deny_rule());
        // Trust covers all of a project's files, so it is given only if the rest had it already.
        let keeps_trust = was_trusted && (only_denies || self.consent == Consent::Trusting);
        if keeps_trust && !self.is_project_trusted() {
            self.load_project()?.trust_without_agent_hooks()?;
        }
        Ok(self.outcome())
    }

    /// Says what applies once the plan is written. An empty plan needs no writing.
    pub fn outcome(&self) -> String {
        let done = if !self.is_empty() {
            "Imported."
        } else if self.has_broken_files() {
            "Nothing was imported."
        } else {
            "There is nothing new to import."
        };
        if self.is_project_trusted() {
            return done.to_owned();
        }
        format!(
            "{done} In this project's `.posse` and `.mcp.json` only the deny rules apply, until you \
             read them and run `posse trust`."
        )
    }

    fn load_project(&self) -> Result<Project, ConfigError> {
        Project::load(&self.home, &self.workspace, &mut Vec::new())
    }

    fn is_project_trusted(&self) -> bool {
        self.load_project().and_then(|project| project.needs_trust()).is_ok_and(|needs| !needs)
    }

    fn write(&self, is_wanted: impl Fn(&Item) -> bool) -> Result<(), ConfigError> {
        for (destination, additions) in &self.additions {
            let items = additions.iter().map(|addition| &addition.item);
            let parts: Vec<_> =
                items.filter(|item| is_wanted(item)).map(Item::as_settings).collect();
            if !parts.is_empty() {
                add_to_json(&destination.path(&self.home), parts)?;
            }
        }
        Ok(())
    }
}
