//! A host that stays up, with a monitor and a cron schedule. Ctrl-C ends it.

mod support;

use posse::{EventKind, Message, Monitor, Posse, Reply, Schedule, When};

fn stand_in(messages: &[Message]) -> Reply {
    let Some(Message::User(heard)) = messages.last() else { return Reply::default() };
    Reply::text(format!("I was told: {heard}"))
}

async fn serve(posse: &Posse) -> Result<(), posse::Error> {
    let mut events = posse.subscribe(1000);
    let mut disk = Monitor::new("disk", "while :; do df -h .; sleep 300; done").matching(r"\d%");
    disk.timeout_ms = Some(30 * 60 * 1000);
    posse.monitor(disk.clone()).await?;
    let each_minute = When::Every("* * * * *".into());
    posse.schedule(Schedule::new("report", each_minute, "Say how full the disk is.")).await?;

    while let Some(event) = events.next().await {
        match event.kind {
            EventKind::JobStarted(job) => println!("{job}"),
            EventKind::TurnCompleted { text, .. } => println!("{}", text.escape_debug()),
            // posse never runs a command again by itself.
            EventKind::JobEnded { label, ending } if ending.event == posse::JobEnd::Deadline => {
                println!("{} reached its deadline", label.name);
                posse.monitor(disk.clone()).await?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // With watchdogs, the commands end even if this program is killed.
    posse::serve_if_watchdog();
    let posse = support::builder(stand_in).watchdogs().build()?;
    Ok(tokio::runtime::Runtime::new()?.block_on(serve(&posse))?)
}
