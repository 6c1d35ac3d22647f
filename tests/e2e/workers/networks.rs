//! Workers that share no network and no folder with the session. Only root can make them.

use std::io::Write;
use std::net::{Shutdown, TcpListener, TcpStream};

use nix::sys::signal::Signal;

use super::cluster::{Worker, machine};
use super::*;
use crate::rig::{POSSE, finish, needs};

/// A network namespace, and the one link between it and this machine.
struct Network {
    /// Runs `ip`.
    shell: Rig,
    /// Names the namespace and this machine's end of the link.
    name: String,
}

/// Number 0 is this machine's. The range is reserved for tests, and each test process has its own part.
fn address(number: u32) -> String {
    let process = std::process::id();
    format!("198.18.{}.{}", process / 64 % 256, process % 64 * 4 + number)
}

/// Gives an address at this machine's end of the links that leads to `server`, which is on loopback.
fn relay_to(server: String) -> String {
    let listener = TcpListener::bind((address(0), 0)).unwrap();
    let relay = listener.local_addr().unwrap().to_string();
    let copy = |from: &TcpStream, to: &TcpStream| {
        let mut from = from.try_clone().unwrap();
        let mut to = to.try_clone().unwrap();
        to.set_nodelay(true).unwrap();
        std::thread::spawn(move || {
            let _ = std::io::copy(&mut from, &mut to);
            let _ = to.shutdown(Shutdown::Both);
        });
    };
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(&server) else { return };
            copy(&client, &server);
            copy(&server, &client);
        }
    });
    relay
}

impl Network {
    fn new(number: u32) -> Self {
        let network =
            Self { shell: machine(), name: format!("posse{}n{number}", std::process::id()) };
        let name = &network.name;
        let here = address(0);
        let there = address(number);
        network.shell.sh(&format!(
            "ip netns add {name}
             ip link add name {name} type veth peer name wire netns {name}
             ip address add {here} peer {there} dev {name}
             ip link set {name} up
             ip -n {name} address add {there} peer {here} dev wire
             ip -n {name} link set lo up"
        ));
        network.set_link("up");
        network
    }

    fn set_link(&self, state: &str) {
        self.shell.sh(&format!("ip -n {} link set wire {state}", self.name));
    }

    /// Starts a worker in the namespace, for which an empty folder covers all files of `session`.
    fn worker(&self, cluster: &Cluster, name: &str, session: &Rig) -> Worker {
        let machine = machine();
        let mut command = machine.program("ip");
        command.args(["netns", "exec", &self.name, "unshare", "--mount", "sh", "-ec"]);
        command.arg(r#"mount -t tmpfs none "$0"; exec "$@""#).arg(session.path(".."));
        command.args([POSSE, "worker", "--queue", "builds", "--name", name]);
        command.env("TEMPORAL_ADDRESS", relay_to(cluster.address()));
        cluster.start_worker(machine, command, name)
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        let line = format!("ip link delete {0}; ip netns delete {0}", self.name);
        let _ = self.shell.program("sh").args(["-c", &line]).output();
    }
}

fn can_make_networks() -> bool {
    let probe = "ip link add name one type veth peer name two && mount -t tmpfs none .";
    let machine = machine();
    let mut command = machine.program("sh");
    command.args(["-c", &format!("unshare --net --mount sh -c '{probe}'")]);
    let is_root = machine.sh("id -u") == "0\n";
    if !is_root {
        let _ = writeln!(std::io::stderr(), "skipped: only root can make network namespaces");
    }
    is_root && needs("network namespaces", finish(command.spawn().unwrap()).code == Some(0))
}

#[test]
fn a_short_cut_of_the_link_loses_nothing_and_a_long_one_moves_the_agent() {
    if !can_make_networks() {
        return;
    }
    let networks = [1, 2].map(Network::new);
    let Some(cluster) = Cluster::start() else { return };
    let rig = project(obey);
    rig.write("uncommitted", "mine\n");
    let one = networks[0].worker(&cluster, "one", &rig);
    let map = |timeout, task: &str| {
        let first = ["map", "-y", "--workers", "builds", "--worker-timeout", timeout];
        cluster.start_session(&rig, &[&first[..], &["{item}", task]].concat())
    };
    let held = |name| waiting_for(&format!("~/{name}"));

    let look =
        format!("cat uncommitted; find {} -type f", rig.path("").parent().unwrap().display());
    let session = map("30s", &format!("{look}\n{}; echo $WORKER | tee -a short", held("short")));
    eventually("the command begins", || one.runs("~/short"));
    networks[0].set_link("down");
    one.machine.write("~/short", "");
    eventually("the command ends", || !one.runs("~/short"));
    assert!(!session.has_ended());
    networks[0].set_link("up");
    assert_eq!(answers(&session.finish()), ["mine", "one"]);
    assert_eq!(rig.read("short"), "one\n");

    let task = format!(
        "echo kept >b\ntouch stale; {}\n{}; cat b; echo $WORKER",
        held("never"),
        held("long")
    );
    let session = map("12s", &task);
    eventually("the command begins", || one.runs("~/never"));
    let mut two = networks[1].worker(&cluster, "two", &rig);
    networks[0].set_link("down");
    eventually("the agent moves", || two.runs("~/long"));
    networks[0].set_link("up");
    eventually("the stale command ends", || !one.runs("~/never"));
    two.machine.write("~/long", "");
    let ran = session.finish();
    let results = answers(ran.ends(0, &["the worker one does not answer"]));
    assert_has(results[1], &["its worker was lost"]);
    assert_has(results[2], &[r"kept\ntwo"]);
    assert!(rig.path("b").exists() && !rig.path("stale").exists());

    // The worker that was cut off takes work again.
    two.signal(Signal::SIGTERM);
    assert_eq!(two.exit_code(), Some(0));
    assert_eq!(answers(&map("30s", "echo $WORKER").finish()), ["one"]);
}
