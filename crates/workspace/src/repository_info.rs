//! What a session tells a worker about its repository.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::project::Project;

/// A line of work rests on few published commits. Any more than this only save less.
const MAX_PUBLISHED: usize = 16;
/// Only the newest refs travel, so that their names fit in one message.
const MAX_REFS: usize = 1000;

/// What a worker must know of a session's repository.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RepositoryInfo {
    /// The workspace's path from the top of the checkout.
    pub prefix: PathBuf,
    /// The address of the remote, with no password. A folder on the session's machine is none.
    pub remote: Option<String>,
    /// The newest commits below the work that the remote is known to have.
    pub published: Vec<String>,
    /// The commits whose parents a shallow clone lacks.
    pub shallow: Vec<String>,
    /// Whether objects are named by SHA-256, and not by SHA-1.
    pub is_sha256: bool,
    /// The value of `worktree.setup`.
    pub setup: Option<String>,
    /// The patterns that git ignores here though no tracked file says so.
    pub excludes: String,
}

/// A branch or a tag.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NamedObject {
    /// Its full name, such as `refs/tags/v1`.
    pub name: String,
    /// The object that it names.
    pub id: String,
}

impl RepositoryInfo {
    pub(crate) async fn of(project: &Project, head: &str) -> Result<Self> {
        let git = project.git();
        let shallow = std::fs::read_to_string(project.repository.common_dir.join("shallow"));
        let mut info = Self {
            prefix: project.prefix().to_owned(),
            shallow: shallow.unwrap_or_default().lines().map(str::to_owned).collect(),
            is_sha256: head.len() == 64,
            setup: project.options.setup.clone(),
            excludes: excludes(project).await?,
            ..Self::default()
        };
        let names = git.text(&["remote"]).await?;
        let name = names.lines().find(|name| *name == "origin").or(names.lines().next());
        let Some(name) = name else { return Ok(info) };
        // `git remote get-url` would apply this user's rewrites, which may hold a token.
        let url = git.text(&["config", "--default=", &format!("remote.{name}.url")]).await?;
        let Some(remote) = address_for_others(&url) else { return Ok(info) };

        let remotes = format!("--remotes={name}");
        let listed = git.text(&["rev-list", "--boundary", head, "--not", &remotes]).await?;
        let boundary = listed.lines().filter_map(|line| line.strip_prefix('-'));
        info.published = boundary.take(MAX_PUBLISHED).map(str::to_owned).collect();
        if listed.is_empty() {
            info.published.push(head.to_owned());
        }
        info.remote = (!info.published.is_empty()).then_some(remote);
        Ok(info)
    }
}

/// The branches and tags below `head`. Builds take their version from tags, and agents compare
/// their work with branches.
pub(crate) async fn refs_below(project: &Project, head: &str) -> Result<Vec<NamedObject>> {
    let count = format!("--count={MAX_REFS}");
    let options =
        ["for-each-ref", "--format=%(refname) %(objectname)", "--sort=-creatordate", &count];
    let wanted = ["--merged", head, "refs/heads", "refs/remotes", "refs/tags"];
    let listed = project.git().text(&[&options[..], &wanted].concat()).await?;
    let pairs = listed.lines().filter_map(|line| line.split_once(' '));
    Ok(pairs.map(|(name, id)| NamedObject { name: name.to_owned(), id: id.to_owned() }).collect())
}

/// The user's global patterns, and then the repository's own, which git lets win.
async fn excludes(project: &Project) -> Result<String> {
    let repository = &project.repository;
    let setting = ["config", "--path", "--default=", "core.excludesFile"];
    let global = match project.git().text(&setting).await? {
        setting if setting.is_empty() => ignore::gitignore::gitconfig_excludes_path(),
        setting => Some(repository.top.join(setting)),
    };
    let files = global.into_iter().chain([repository.common_dir.join("info/exclude")]);
    let texts: Vec<_> = files.filter_map(|file| std::fs::read(file).ok()).collect();
    Ok(String::from_utf8_lossy(&texts.join(&b'\n')).into_owned())
}

/// `url` without the user's own credentials, unless it names a folder on this machine.
pub fn address_for_others(url: &str) -> Option<String> {
    let Some((scheme, rest)) = url.split_once("://") else {
        // This is ssh's short form if a colon comes before any slash.
        return url.split('/').next()?.contains(':').then(|| url.to_owned());
    };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let (login, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    // With ssh the user's name is part of the address. Elsewhere it is often a token.
    let user = login.split(':').next().filter(|user| scheme == "ssh" && !user.is_empty());
    let user = user.map(|user| format!("{user}@")).unwrap_or_default();
    (scheme != "file").then(|| format!("{scheme}://{user}{host}{path}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_credential_and_no_local_path_goes_to_a_worker() {
        for (url, expected) in [
            ("https://me:secret@example.org/a@b.git", Some("https://example.org/a@b.git")),
            ("https://token@example.org/a", Some("https://example.org/a")),
            ("ssh://git:secret@example.org:22/a", Some("ssh://git@example.org:22/a")),
            ("git@example.org:a/b.git", Some("git@example.org:a/b.git")),
            ("file:///srv/a", None),
            ("../a:b", None),
            ("", None),
        ] {
            assert_eq!(address_for_others(url).as_deref(), expected);
        }
    }
}
