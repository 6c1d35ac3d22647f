//! What the clients' `/diff`, `/undo`, `/redo`, `/rewind` and `/fork` do in the session.

use std::sync::Arc;

use posse_core::changes::{RestoreReport, first_words};
use posse_core::stored::{Direction, OnCollision, Restore};
use posse_core::{AgentId, Clock, SystemClock, tags};
use posse_protocol::{ChangedFiles, EarlierPrompt, Extent, Rewinding, Rewound};
use posse_workspace::Checkpoints;

use crate::undo::{self, Finished, explain, refusal};
use crate::{Error, Posse, session, store};

impl Posse {
    /// What the last task that changed files, or the whole session, has changed and not undone.
    pub(crate) async fn changes(&self, extent: Extent) -> Result<ChangedFiles, Error> {
        self.alone(move |posse| async move {
            let mut tasks = posse.standing_tasks(0).await?;
            let mut prompt = None;
            if extent == Extent::Task {
                tasks = Vec::from_iter(tasks.pop());
                prompt = posse.first_words_of(&tasks).await?;
            }
            let patch = posse.checkpoints()?.diff(&tasks).await.map_err(explain)?;
            Ok(ChangedFiles { patch, prompt })
        })
        .await
    }

    pub(crate) async fn restore(
        &self,
        direction: Direction,
        on_collision: OnCollision,
    ) -> Result<RestoreReport, Error> {
        self.alone(move |posse| async move {
            let restore = undo::plan(posse.checkpoints()?, direction, on_collision).await?;
            let prompt = posse.first_words_of(&restore.tasks).await?;
            posse.registry.go_back(None, Some(restore.clone())).await?;
            Ok(RestoreReport { prompt, ..posse.finish(&restore).await? })
        })
        .await
    }

    async fn first_words_of(&self, tasks: &[u64]) -> Result<Option<String>, Error> {
        let [task] = tasks else { return Ok(None) };
        Ok(self.registry.prompt_of(*task).await?.as_deref().map(first_words))
    }

    /// Finishes the undo or the redo that the last run was killed in, if there was one.
    pub(crate) async fn finish_interrupted_restore(&self) -> Result<(), Error> {
        if self.resumed_from().is_none_or(|state| state.restoring().is_none()) {
            return Ok(());
        }
        self.alone(move |posse| async move {
            if let Some(restore) = posse.registry.look(|state| state.restoring()).await?
                && let Err(error) = posse.finish(&restore).await
            {
                let warning = format!("an interrupted undo was given up: {error}");
                posse.session.live_warnings.tell(&warning);
            }
            Ok(())
        })
        .await
    }

    pub(crate) async fn earlier_prompts(&self) -> Result<Vec<EarlierPrompt>, Error> {
        self.alone(move |posse| async move {
            let last_change = posse.standing_tasks(0).await?.pop();
            let prompts = posse.registry.past_prompts().await?.into_iter();
            let prompts = prompts.map(|prompt| EarlierPrompt {
                task: prompt.task,
                text: tags::without_attachments(&prompt.text).to_owned(),
                has_changes_since: last_change >= Some(prompt.task),
            });
            Ok(prompts.collect())
        })
        .await
    }

    /// The files that would collide with a rewind of the files to `task`.
    pub(crate) async fn collisions(&self, task: u64) -> Result<Vec<String>, Error> {
        self.alone(move |posse| async move { posse.collisions_since(task).await }).await
    }

    async fn collisions_since(&self, task: u64) -> Result<Vec<String>, Error> {
        let tasks = self.standing_tasks(task).await?;
        self.checkpoints()?.collisions(&tasks).await.map_err(explain)
    }

    /// Goes back to the moment before the prompt of `task`.
    pub(crate) async fn rewind(
        &self,
        task: u64,
        what: Rewinding,
        on_collision: OnCollision,
    ) -> Result<Rewound, Error> {
        self.alone(move |posse| async move { posse.go_back_to(task, what, on_collision).await })
            .await
    }

    async fn go_back_to(
        &self,
        task: u64,
        what: Rewinding,
        on_collision: OnCollision,
    ) -> Result<Rewound, Error> {
        let prompts = self.registry.past_prompts().await?;
        let prompt = prompts.iter().find(|prompt| prompt.task == task);
        let prompt = prompt.ok_or_else(|| refusal("the conversation no longer has that prompt"))?;
        if what != Rewinding::Conversation && on_collision == OnCollision::Refuse {
            let files = self.collisions_since(task).await?;
            if !files.is_empty() {
                return Err(undo::collision(&files, Direction::Undo));
            }
        }
        let mut rewind = None;
        if what != Rewinding::Files {
            self.stop(AgentId::MAIN).await?;
            let mut planned = self.registry.plan_rewind(prompt).await?;
            if what == Rewinding::Conversation {
                let told = planned.notice.iter().map(ToString::to_string);
                let notices: Vec<_> =
                    told.chain(self.notice_of_kept_changes(task).await?).collect();
                planned.notice = (!notices.is_empty()).then(|| notices.join("\n").into());
            }
            rewind = Some(planned);
        }
        let mut restore = None;
        if what != Rewinding::Conversation {
            // An agent that is being stopped may yet make the first change of the latest task.
            let mut tasks = self.standing_tasks(task).await?;
            tasks.extend(prompts.last().map(|last| last.task).filter(|last| !tasks.contains(last)));
            tasks.sort_unstable();
            // The result of an earlier agent may speak of files that are gone by then.
            let tells_agent =
                what == Rewinding::Files || self.registry.has_earlier_work_since(prompt).await?;
            restore =
                Some(Restore { direction: Direction::Undo, tasks, tells_agent, on_collision });
        }
        let stopped = self.registry.go_back(rewind, restore.clone()).await?;
        for agent in &stopped {
            self.stop(agent).await?;
        }
        let files = match restore {
            Some(restore) => self.finish(&restore).await.map_err(|error| error.to_string()),
            None => Ok(RestoreReport::default()),
        };
        Ok(Rewound { stopped_agents: stopped.len(), files })
    }

    /// Tells the agent of the changes that stay, though it forgets the tasks that made them.
    async fn notice_of_kept_changes(&self, first: u64) -> Result<Option<String>, Error> {
        let tasks = self.standing_tasks(first).await?;
        if tasks.is_empty() {
            return Ok(None);
        }
        let files = self.checkpoints()?.diff(&tasks).await.map_err(explain)?.files;
        Ok(Some(undo::notice_about("Files have changed since your last reply", &files)))
    }

    /// Stores a copy of the session, and returns its id.
    pub(crate) async fn fork(&self) -> Result<String, Error> {
        self.alone(move |posse| async move {
            let home = posse.session.home.as_ref();
            let home = home.ok_or_else(|| refusal("the session is not stored"))?;
            // Two sessions would each go on with the same work, and in the same worktrees.
            let idle_at = posse
                .registry
                .look(|state| state.unfinished().next().is_none().then_some(state.seq()));
            let busy = || refusal("an agent is still at work; wait for it, or stop it first");
            let until = idle_at.await?.ok_or_else(busy)?;
            posse.check_work_is_merged().await?;
            let id = session::new_id(SystemClock.now(), &mut fastrand::Rng::new());
            // The journal is copied last and in one write, so a kill leaves a whole copy or none.
            if let Some(checkpoints) = &posse.session.checkpoints {
                checkpoints.copy_to(&id).await.map_err(explain)?;
            }
            let home = home.clone();
            let session = posse.session.clone();
            let copying = tokio::task::spawn_blocking(move || {
                store::copy(&home, &session.id, until, &id, &session.live_warnings).map(|()| id)
            });
            copying.await.map_err(|error| Error::Store(error.to_string()))?
        })
        .await
    }

    /// A copy would share an isolated agent's branch, and a merge or a delete in one session would
    /// take the work from the other.
    async fn check_work_is_merged(&self) -> Result<(), Error> {
        let agents: Vec<_> = self.registry.look(|state| state.sub_agents().collect()).await?;
        for agent in agents {
            let Some(worktree) = &agent.worktree else { continue };
            if self.session.runner.has_unmerged_work(worktree).await {
                return Err(refusal(&format!(
                    "the agent {} has work that is not merged. Ask for it to be merged, or rename \
                    or delete its branch posse/{worktree}, and then fork again",
                    agent.name
                )));
            }
        }
        Ok(())
    }

    async fn finish(&self, restore: &Restore) -> Result<RestoreReport, Error> {
        let Finished { report, notice } = match self.checkpoints() {
            Ok(checkpoints) => {
                checkpoints.settle().await;
                undo::carry_out(checkpoints, restore).await
            }
            Err(error) => Finished { report: Err(error), notice: None },
        };
        self.registry.end_restore(notice).await?;
        report
    }

    /// The tasks from `first` on whose changes are in the files.
    async fn standing_tasks(&self, first: u64) -> Result<Vec<u64>, Error> {
        let Some(checkpoints) = &self.session.checkpoints else { return Ok(Vec::new()) };
        let mut tasks = checkpoints.tasks().await.map_err(explain)?;
        tasks.retain(|changes| changes.task >= first && !changes.is_undone);
        Ok(tasks.iter().map(|changes| changes.task).collect())
    }

    fn checkpoints(&self) -> Result<&Arc<Checkpoints>, Error> {
        let off = || refusal("no files are kept, as the setting `checkpoints` is false");
        self.session.checkpoints.as_ref().ok_or_else(off)
    }

    /// Runs `work` to its end even if the client leaves, and lets no message of the user's in
    /// meanwhile.
    async fn alone<T: Send + 'static, F: Future<Output = Result<T, Error>> + Send>(
        &self,
        work: impl FnOnce(Self) -> F + Send + 'static,
    ) -> Result<T, Error> {
        let posse = self.detached();
        self.on_runtime(async move {
            let session = posse.session.clone();
            let _in_order = session.user_message_lock.lock().await;
            if let Some(checkpoints) = &session.checkpoints {
                checkpoints.settle().await;
            }
            work(posse).await
        })
        .await?
    }
}
