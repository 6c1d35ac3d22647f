//! Leftover branches of agents, and the lines of maps that did not finish.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Cleaner, Fate, Leftover, loss_of};
use crate::Result;
use crate::project::Project;
use crate::work_refs::{WorkRefs, posse_ref};

impl Cleaner {
    /// A branch counts as posse's only if it has refs under `refs/posse`. Any other is the user's,
    /// whatever its name.
    pub(super) async fn clean_refs_of(&mut self, project: &Arc<Project>) -> Result<()> {
        let git = project.git();
        let all = git.refs(&["refs/posse"]).await?;
        let names: BTreeSet<_> =
            all.iter().filter_map(|found| found.name.split('/').nth(2)).collect();
        for name in names.into_iter().filter(|name| !project.is_in_use(name)) {
            let refs = WorkRefs::read(git, name).await?;
            let tip = posse_ref(name, "tip");
            let (kind, shown, loss) = if all.iter().any(|found| found.name == tip) {
                ("queue", tip, Some("what an unfinished map needs to be resumed".to_owned()))
            } else if let Some(work) = &refs.work {
                ("branch", refs.branch_name().to_owned(), loss_of(project, work).await?)
            } else {
                ("ref", format!("refs/posse/{name}"), None)
            };
            match refs.checked_out_in.clone() {
                Some(folder) => {
                    let fate = Fate::Stuck(format!("it is checked out in {folder}"));
                    self.found.push(Leftover { kind, name: shown, loss, fate });
                }
                None => {
                    self.handle_leftover(
                        kind,
                        shown,
                        loss,
                        git.update_refs(&refs.updates_to_delete()),
                    )
                    .await
                }
            }
        }
        Ok(())
    }
}
