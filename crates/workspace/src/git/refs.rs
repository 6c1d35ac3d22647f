//! Reading and changing refs.

use serde::{Deserialize, Serialize};

use super::Git;
use crate::Result;

/// A change to one ref.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum RefUpdate {
    Set {
        name: String,
        to: String,
    },
    /// Moves the ref only if it is at `from`. With `None`, the ref must not exist yet.
    Advance {
        name: String,
        from: Option<String>,
        to: String,
    },
    Delete {
        name: String,
    },
}

impl RefUpdate {
    pub fn set(name: impl Into<String>, to: impl Into<String>) -> Self {
        Self::Set { name: name.into(), to: to.into() }
    }

    pub fn delete(name: impl Into<String>) -> Self {
        Self::Delete { name: name.into() }
    }

    fn instruction(&self) -> String {
        match self {
            Self::Set { name, to } => format!("update {name} {to}\n"),
            Self::Advance { name, from: Some(from), to } => format!("update {name} {to} {from}\n"),
            Self::Advance { name, from: None, to } => format!("create {name} {to}\n"),
            Self::Delete { name } => format!("delete {name}\n"),
        }
    }
}

/// A ref, as git lists it.
pub(crate) struct Ref {
    pub name: String,
    pub id: String,
    /// The worktree that has the ref checked out. It is empty if none does.
    pub checked_out_in: String,
}

impl Git<'_> {
    /// Returns the id of the object that `name` stands for, or `None` if there is no such object.
    pub async fn rev_parse(self, name: &str) -> Result<Option<String>> {
        let output = self.run(&["rev-parse", "-q", "--verify", name]).await?;
        if output.code == Some(1) {
            return Ok(None);
        }
        Ok(Some(String::from_utf8_lossy(&output.checked("git rev-parse")?).trim_end().to_owned()))
    }

    /// The refs that have one of `names`, or lie below one.
    pub async fn refs(self, names: &[&str]) -> Result<Vec<Ref>> {
        let format = "--format=%(refname) %(objectname) %(worktreepath)";
        let listed = self.text(&[&["for-each-ref", format], names].concat()).await?;
        let parse = |line: &str| {
            let mut words = line.splitn(3, ' ').map(str::to_owned);
            Some(Ref {
                name: words.next()?,
                id: words.next()?,
                checked_out_in: words.next().unwrap_or_default(),
            })
        };
        Ok(listed.lines().filter_map(parse).collect())
    }

    /// Makes all of `updates`, in their order, or none.
    pub async fn update_refs(self, updates: &[RefUpdate]) -> Result<()> {
        if updates.is_empty() {
            return Ok(());
        }
        let instructions: String = updates.iter().map(RefUpdate::instruction).collect();
        self.run_with_input(&["update-ref", "--stdin"], instructions.as_bytes()).await.map(drop)
    }
}
