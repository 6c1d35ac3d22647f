//! Other users, and machines that allow no namespaces.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::libc;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::json;

use super::shared::{CALL_ON_UNIX, LISTEN_ON_UNIX, PROCESS_POOL, TERMINAL};
use crate::rig::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    Current,
    Nobody,
}

impl User {
    /// Only root can be another.
    pub fn all() -> impl Iterator<Item = Self> {
        [Self::Current].into_iter().chain(nix::unistd::geteuid().is_root().then_some(Self::Nobody))
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Machine {
    AsItIs,
    /// It refuses every namespace.
    Docker,
    /// It makes a user namespace, in which nothing is allowed.
    Ubuntu,
    /// Even root needs a user namespace.
    Podman,
}

impl Machine {
    pub const ALL: [Self; 3] = [Self::AsItIs, Self::Docker, Self::Ubuntu];

    #[expect(unsafe_code, reason = "the filter must bind the child and not the tests")]
    pub fn imitate(self, command: &mut Command) {
        let refused = match self {
            Self::AsItIs => return,
            Self::Docker => libc::SYS_unshare,
            Self::Ubuntu => libc::SYS_mount,
            Self::Podman => {
                const CAP_SYS_ADMIN: libc::c_ulong = 21;
                let drop_it = || {
                    // SAFETY: the call is async-signal-safe, and takes no memory.
                    let outcome = unsafe { libc::prctl(libc::PR_CAPBSET_DROP, CAP_SYS_ADMIN) };
                    Ok(nix::errno::Errno::result(outcome).map(drop)?)
                };
                // SAFETY: as above.
                unsafe { command.pre_exec(drop_it) };
                return;
            }
        };
        let refusal = SeccompAction::Errno(libc::EPERM as u32);
        let architecture = std::env::consts::ARCH.try_into().unwrap();
        let calls = BTreeMap::from([(refused, Vec::new())]);
        let filter =
            SeccompFilter::new(calls, SeccompAction::Allow, refusal, architecture).unwrap();
        let filter = BpfProgram::try_from(filter).unwrap();
        // SAFETY: it makes two system calls, and allocates only if one fails.
        unsafe {
            command
                .pre_exec(move || seccompiler::apply_filter(&filter).map_err(std::io::Error::other))
        };
    }
}

/// A model that runs these commands in turn. `None` if this machine lacks what the tests need.
pub fn commands(lines: &[&str]) -> Option<Rig> {
    let rig = Rig::stepping("bash", lines.iter().map(|line| json!({"command": line})).collect());
    (rig.has_namespaces() && has("python3")).then_some(rig)
}

pub fn posse_as(rig: &Rig, user: User, machine: Machine) -> Command {
    let mut command = rig.program("env");
    if user == User::Nobody {
        rig.sh(&format!("cp -n '{POSSE}' ~/posse; chown -Rh 65534:65534 .."));
        command.arg(rig.path("~/posse")).uid(65534).gid(65534);
    } else {
        command.arg(POSSE);
    }
    machine.imitate(&mut command);
    command
}

/// The results of the model's calls.
pub fn in_auto(rig: &Rig, user: User, machine: Machine) -> Vec<String> {
    let mut command = posse_as(rig, user, machine);
    finish(command.args(["exec", "--json", "--mode", "auto", "go"]).spawn().unwrap()).results()
}

#[test]
fn without_namespaces_an_agent_can_still_end_its_processes_and_doctor_says_what_is_missing() {
    for (user, machine) in User::all().zip([Machine::Docker, Machine::Ubuntu]) {
        let Some(rig) = commands(&[
            "sleep 600 & echo $! >pid",
            "kill $(cat pid) && echo ended",
            PROCESS_POOL,
            "ls /dev/pts/ptmx >/dev/null && : <>/dev/ptmx",
            LISTEN_ON_UNIX,
            CALL_ON_UNIX,
        ]) else {
            return;
        };
        let said = in_auto(&rig, user, machine);
        assert_eq!(said[1], "ended\n");
        assert_has(&said[2], &["PermissionError", "`posse doctor`", "`sandbox.writable`"]);
        assert_has(&said[3], &["may have blocked /dev/ptmx"]);
        let doctor = finish(posse_as(&rig, user, machine).arg("doctor").spawn().unwrap()).stdout;
        assert_has(
            &doctor,
            &["user namespaces are not allowed", "no localhost", "to allow them, "],
        );
        assert_eq!(said[5] == "b'hello'\n", !doctor.contains("no Unix sockets"), "{said:?}");
    }
}

#[test]
fn without_namespaces_the_settings_that_doctor_names_give_pools_and_terminals() {
    let Some(rig) = commands(&[PROCESS_POOL, TERMINAL]) else { return };
    let settings = json!({"sandbox": {"writable": ["/dev/shm", "/dev/ptmx", "/dev/pts"]}});
    rig.write("~/.posse/settings.json", settings.to_string());
    for machine in [Machine::Docker, Machine::AsItIs] {
        let said = in_auto(&rig, User::Current, machine);
        assert_eq!(said[0], "[41]\n");
        assert_has(&said[1], &["on a /dev/pts/"]);
    }
}

#[test]
fn root_in_a_user_namespace_can_work_in_a_folder_of_another_users() {
    let Some(rig) = commands(&["touch made; stat -c %u .", PROCESS_POOL]) else { return };
    if nix::unistd::geteuid().is_root() {
        rig.sh("chown 1234 .; chmod 700 .");
        assert_eq!(in_auto(&rig, User::Current, Machine::Podman), ["1234\n", "[41]\n"]);
    }
}
