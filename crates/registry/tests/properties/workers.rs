//! A runner whose main agent follows a list of orders, and whose sub-agents do as their task says.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use posse_core::{
    AgentId, AgentSpec, Assignment, CancellationToken, Ending, Halt, InboxId, InboxItem, Lane,
    Link, Notice, Runner, Status, Step, Wait, async_trait,
};
use tokio::time::sleep;

#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub kind: &'static str,
    pub millis: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum Order {
    Spawn(Work, bool),
    Send(u32, Work),
    Close(u32),
    Result(u32),
    Wait(bool, u64),
    /// Waits, and drops what the wait hands over, as an interrupted call does.
    AbandonWait,
    Sleep(u64),
}

#[derive(Default)]
pub struct Workers {
    orders: Mutex<Vec<Order>>,
    heard: Mutex<Vec<InboxId>>,
    at_work: AtomicU32,
    most_at_work: AtomicU32,
}

struct Shift<'a>(&'a AtomicU32);

impl Drop for Shift<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

fn heard(items: &[InboxItem]) -> Vec<Step> {
    vec![Step::Heard { text: "".into(), consumed: items.iter().map(|item| item.id).collect() }]
}

impl Workers {
    pub fn new(orders: Vec<Order>) -> Self {
        Self { orders: Mutex::new(orders), ..Self::default() }
    }

    pub fn at_work(&self) -> u32 {
        self.at_work.load(SeqCst)
    }

    pub fn most_at_work(&self) -> u32 {
        self.most_at_work.load(SeqCst)
    }

    pub fn results_heard(&self) -> Vec<InboxId> {
        let mut heard = self.heard.lock().unwrap().clone();
        heard.sort();
        heard
    }

    async fn hear(&self, link: &dyn Link, items: Vec<InboxItem>) -> Result<(), Halt> {
        let results = items.iter().filter(|item| matches!(item.notice, Notice::Result(_)));
        self.heard.lock().unwrap().extend(results.map(|item| item.id));
        link.commit(heard(&items)).await
    }

    async fn lead(&self, link: &dyn Link) -> Result<Ending, Halt> {
        let (control, name) = (link.control(), |number| AgentId::new(number).to_string());
        let text = |work: Work| format!("{} {}", work.kind, work.millis);
        let orders = std::mem::take(&mut *self.orders.lock().unwrap());
        for order in orders {
            // Orders for agents that do not exist, and spawns beyond maxOpen, are refused.
            let handed = match order {
                Order::Spawn(work, background) => {
                    let lane = if background { Lane::Background } else { Lane::Foreground };
                    control.spawn(AgentSpec::new("w"), text(work), lane).await.map(|_| Vec::new())
                }
                Order::Send(to, work) => {
                    control.send(&name(to), text(work), Lane::Background).await.map(|_| Vec::new())
                }
                Order::Close(agent) => control.close(&name(agent)).await.map(|it| it.results),
                Order::Result(agent) => control.result(&name(agent)).await.map(|it| it.results),
                Order::Wait(all, millis) => {
                    let mut wait = Wait::default();
                    (wait.all, wait.timeout) = (all, Some(Duration::from_millis(millis)));
                    control.wait(wait).await.map(|waited| waited.results)
                }
                Order::AbandonWait => control.wait(Wait::default()).await.map(|_| Vec::new()),
                Order::Sleep(millis) => {
                    sleep(Duration::from_millis(millis)).await;
                    Ok(Vec::new())
                }
            };
            self.hear(link, handed.unwrap_or_default()).await?;
        }
        while link.linger(Vec::new()).await? {
            self.hear(link, link.inbox().await?).await?;
        }
        Ok(Ending::completed("all heard"))
    }

    async fn labour(&self, link: &dyn Link, cancel: CancellationToken) -> Result<Ending, Halt> {
        self.most_at_work.fetch_max(self.at_work.fetch_add(1, SeqCst) + 1, SeqCst);
        let _shift = Shift(&self.at_work);
        let items = link.inbox().await?;
        link.commit(heard(&items)).await?;
        let Some(Notice::Message(task)) = items.last().map(|item| &item.notice) else {
            return Ok(Ending::completed("there was nothing to do"));
        };
        let (kind, millis) = task.split_once(' ').unwrap();
        let time = Duration::from_millis(millis.parse().unwrap());
        if kind == "ignore-stop" {
            sleep(time * 1000).await;
        } else if cancel.run_until_cancelled(sleep(time)).await.is_none() {
            return Ok(Ending::failed(Status::Stopped, "told to stop"));
        }
        match kind {
            // Unlike `panic!`, this prints nothing.
            "panic" => std::panic::resume_unwind(Box::new("planned")),
            "fail" => Ok(Ending::failed(Status::Error, "planned")),
            _ => Ok(Ending::completed("done")),
        }
    }
}

#[async_trait]
impl Runner for Workers {
    async fn run(&self, job: Assignment, link: Arc<dyn Link>, cancel: CancellationToken) -> Ending {
        let worked = match job.agent {
            AgentId::MAIN => self.lead(&*link).await,
            _ => self.labour(&*link, cancel).await,
        };
        worked.unwrap_or_else(Ending::from)
    }
}
