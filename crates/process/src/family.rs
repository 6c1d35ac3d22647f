//! Finding and signalling everything that a command started.

use std::collections::HashSet;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid, getpgrp, getpid};

#[cfg_attr(target_os = "linux", path = "family/linux.rs")]
#[cfg_attr(target_os = "macos", path = "family/macos.rs")]
mod table;

/// A row of the system's process table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Entry {
    pid: Pid,
    parent: Pid,
    group: Pid,
    session: Pid,
    zombie: bool,
}

/// The processes of one session and all of their descendants, except the calling process.
///
/// Every method reads the whole process table, which is slow. So none is called for a command that
/// ends cleanly.
#[derive(Debug)]
pub(crate) struct Family {
    /// The first session, and those that descendants have made. They are remembered so that a
    /// process which was seen once is still found after its parent has ended.
    sessions: HashSet<Pid>,
}

impl Family {
    pub fn of_session(session: Pid) -> Self {
        Self { sessions: HashSet::from([session]) }
    }

    pub fn is_alive(&mut self) -> bool {
        self.members(table::read()).iter().any(|member| !member.zombie)
    }

    /// Sends `signals` to every member, and says whether one was alive.
    pub fn signal(&mut self, signals: &[Signal]) -> bool {
        let members = self.members(table::read());
        send(&members, signals);
        members.iter().any(|member| !member.zombie)
    }

    /// Picks the members from the process table `others`, and updates the known sessions.
    fn members(&mut self, mut others: Vec<Entry>) -> Vec<Entry> {
        let mut members: Vec<Entry> = Vec::new();
        let mut pids = HashSet::new();
        loop {
            let known = members.len();
            members.extend(others.extract_if(.., |entry| {
                let belongs =
                    self.sessions.contains(&entry.session) || pids.contains(&entry.parent);
                if belongs {
                    pids.insert(entry.pid);
                    self.sessions.insert(entry.session);
                }
                belongs
            }));
            if members.len() == known {
                break;
            }
        }
        // Empty sessions are forgotten, because their ids may be given to unrelated processes.
        self.sessions = members.iter().map(|member| member.session).collect();
        let own = getpid();
        members.retain(|member| member.pid != own);
        members
    }
}

fn send(members: &[Entry], signals: &[Signal]) {
    let own_group = getpgrp();
    let mut reached = HashSet::new();
    for member in members {
        // Signalling a whole group also catches a child forked since the table was read.
        // A failure means that the member is gone, or is another user's.
        if member.group != own_group && reached.insert(member.group) {
            for signal in signals {
                let _ = killpg(member.group, *signal);
            }
        }
        // A member that has left its group meanwhile was missed above. It is signalled by its id,
        // because it may never be found again once it is an orphan.
        if member.group == own_group
            || getpgid(Some(member.pid)).is_ok_and(|now| now != member.group)
        {
            for signal in signals {
                let _ = kill(member.pid, *signal);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Rows are a pid, its parent and its session. The pids lie above any real one.
    fn members(family: &mut Family, rows: &[[i32; 3]]) -> Vec<i32> {
        let entry = |row: &[i32; 3]| {
            let [pid, parent, session] = row.map(|n| Pid::from_raw(BASE + n));
            Entry { pid, parent, group: session, session, zombie: false }
        };
        let members = family.members(rows.iter().map(entry).collect());
        let mut pids: Vec<_> = members.iter().map(|member| member.pid.as_raw() - BASE).collect();
        pids.sort();
        pids
    }

    const BASE: i32 = 1 << 30;

    #[test]
    fn a_descendant_in_a_session_of_its_own_stays_known_as_an_orphan() {
        let mut family = Family::of_session(Pid::from_raw(BASE + 10));
        let table = [[2, 1, 2], [5, 11, 5], [10, 2, 10], [11, 10, 10], [12, 2, 2]];
        assert_eq!(members(&mut family, &table), [5, 10, 11]);
        assert_eq!(members(&mut family, &[[2, 1, 2], [5, 1, 5]]), [5]);
    }

    #[test]
    fn a_stranger_with_the_id_of_an_ended_session_is_no_member() {
        let mut family = Family::of_session(Pid::from_raw(BASE + 10));
        assert_eq!(members(&mut family, &[[2, 1, 2]]), [0; 0]);
        assert_eq!(members(&mut family, &[[2, 1, 2], [10, 2, 10]]), [0; 0]);
    }

    #[test]
    #[expect(clippy::disallowed_methods, reason = "it needs two processes and no supervisor")]
    fn a_member_that_left_its_group_since_the_table_was_read_is_reached() {
        use std::os::unix::process::{CommandExt, ExitStatusExt};
        let start =
            || std::process::Command::new("sleep").arg("60").process_group(0).spawn().unwrap();
        let children = [start(), start()];
        let pids = children.each_ref().map(|child| Pid::from_raw(child.id() as i32));
        let stale =
            |pid| Entry { pid, parent: getpid(), group: pids[0], session: pids[0], zombie: false };
        send(&pids.map(stale), &[Signal::SIGKILL]);
        assert_eq!(children.map(|mut child| child.wait().unwrap().signal()), [Some(9); 2]);
    }
}
