use tokio::sync::watch;

/// Holds something back until the test opens it. It then stays open. Clones share one state.
#[derive(Clone, Debug, Default)]
pub struct Latch(watch::Sender<bool>);

impl Latch {
    /// A closed latch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets everything through, from any thread.
    pub fn open(&self) {
        self.0.send_replace(true);
    }

    /// Returns once the latch is open.
    pub async fn opened(&self) {
        // `self` is a sender, so the channel cannot close meanwhile.
        let _ = self.0.subscribe().wait_for(|open| *open).await;
    }
}
