use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use posse_core::{
    AgentId, Command, Exit, Permit, Process, ProcessError, ProcessEvent, Processes, async_trait,
};
use tokio::time::{Instant, sleep_until};

/// Commands that run on tokio's clock. Clones share their record.
///
/// A line is steps with `;` between them: `echo TEXT`, `printf TEXT` for no line end,
/// `sleep SECONDS`, `exit CODE`, `panic`, and `trap`, after which ending it takes two seconds.
/// A line that begins with `missing` does not start.
#[derive(Clone, Default)]
pub struct FakeProcesses(Arc<Mutex<Vec<Started>>>);

struct Started {
    line: String,
    alive: Weak<()>,
}

impl FakeProcesses {
    /// Every line that was started, oldest first.
    pub fn started(&self) -> Vec<String> {
        self.lock().iter().map(|started| started.line.clone()).collect()
    }

    /// Counts the processes that have neither exited nor been dropped.
    pub fn alive(&self) -> usize {
        self.lock().iter().filter(|started| started.alive.strong_count() > 0).count()
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Started>> {
        self.0.lock()
    }
}

#[async_trait]
impl Processes for FakeProcesses {
    fn shell(&self) -> &str {
        "bash"
    }

    fn hide_variable(&self, _: &str) {}

    async fn start(&self, command: Command, _: &Permit) -> Result<Box<dyn Process>, ProcessError> {
        if command.line.starts_with("missing") {
            return Err(ProcessError::new("there is no shell"));
        }
        let steps = command.line.split(';').map(|step| step.trim().to_owned()).collect();
        let alive = Arc::new(());
        self.lock().push(Started { line: command.line, alive: Arc::downgrade(&alive) });
        Ok(Box::new(FakeProcess {
            steps,
            busy_until: Instant::now(),
            traps: false,
            alive: Some(alive),
        }))
    }

    async fn end_all_of(&self, _: AgentId) {}

    async fn shut_down(&self) {}
}

struct FakeProcess {
    steps: VecDeque<String>,
    busy_until: Instant,
    traps: bool,
    alive: Option<Arc<()>>,
}

#[async_trait]
impl Process for FakeProcess {
    async fn next(&mut self) -> ProcessEvent {
        loop {
            sleep_until(self.busy_until).await;
            let step = self.steps.pop_front().unwrap_or_else(|| "exit 0".into());
            match step.split_once(' ').unwrap_or((&step, "")) {
                ("echo", text) => return ProcessEvent::Stdout(format!("{text}\n").into()),
                ("printf", text) => return ProcessEvent::Stdout(text.into()),
                ("sleep", seconds) => {
                    let seconds = seconds.parse().expect("`sleep` takes a number");
                    self.busy_until = Instant::now() + Duration::from_secs_f64(seconds);
                }
                ("trap", _) => self.traps = true,
                ("exit", code) => {
                    let mut exit = Exit::default();
                    exit.code = code.parse().ok();
                    self.steps = [step.clone()].into();
                    self.alive = None;
                    return ProcessEvent::Exited(exit);
                }
                // Unlike `panic!`, this prints nothing.
                ("panic", _) => std::panic::resume_unwind(Box::new("a planned panic")),
                _ => panic!("`{step}` is no step of a fake command"),
            }
        }
    }

    fn terminate(&mut self) {
        self.steps = ["exit".to_owned()].into();
        self.busy_until = Instant::now() + Duration::from_secs(if self.traps { 2 } else { 0 });
    }
}
