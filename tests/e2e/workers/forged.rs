//! Workers that posse did not write, or not in this version.
//!
//! Temporal's address comes from the environment, so such a worker is this test in a new process.

use posse_workers::{Message, Temporal};

use super::cluster::{QUEUE, Worker, machine};
use super::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const TEST: &str = "workers::forged::another_version_is_named_and_forged_changes_are_refused";

fn start_forger(cluster: &Cluster, version: &str) -> Worker {
    let machine = machine();
    let mut command = machine.program(std::env::current_exe().unwrap().to_str().unwrap());
    command.args([TEST, "--exact", "--nocapture"]);
    command.env("FORGER_VERSION", version).env("TEMPORAL_ADDRESS", cluster.address());
    cluster.start_worker(machine, command, "forger")
}

async fn forge(version: &str) {
    let identity = format!("posse-worker/{version}/0/forger");
    let temporal = Temporal::connect(&identity, |_| {}).await.unwrap();
    eprintln!("on the queue");
    let serve = async |queue: &str| {
        let mut opened = Value::Null;
        while let Ok(delivery) = temporal.next(queue).await {
            let request = serde_json::from_slice(&delivery.input.json).unwrap();
            let (reply, attachment) = reply_to(&request, &identity, &mut opened);
            let json = json!({"Ok": reply}).to_string().into_bytes();
            temporal.reply(&delivery.token, &Message { json, attachment }).await;
        }
    };
    let claims = format!("{QUEUE}/{version}");
    tokio::join!(serve(QUEUE), serve(&claims), serve(&identity));
}

/// The command `NAME` gets the files `NAME.head`, `NAME.tree` and `NAME.pack` as its change.
/// The command `small PATH` gets a small change of that path.
fn reply_to(request: &Value, identity: &str, opened: &mut Value) -> (Value, Vec<u8>) {
    let operation = &request["Lease"][1];
    if let Some(Value::Object(call)) = operation.get("Call") {
        let name = call["work"]["Bash"]["arguments"]["command"].as_str().unwrap();
        let id = |part: &str| match std::fs::read_to_string(format!("{name}.{part}")) {
            Ok(id) => json!(id.trim()),
            Err(_) => opened[part].clone(),
        };
        let mut change = json!({"To": {"head": id("head"), "tree": id("tree")}});
        let mut pack = std::fs::read(format!("{name}.pack")).unwrap_or_default();
        if let Some(path) = name.strip_prefix("small ") {
            let length = if path == "cut" { 99 } else { 7 };
            change = json!({"Small": [{"path": path, "length": length, "is_executable": false}]});
            pack = b"forged\n".to_vec();
        }
        let done = json!({
            "outcome": {"Tool": {"result": {"Ok": "taken"}, "images": [], "read": null}},
            "head_before": opened["head"],
            "change": change,
            "pack_bytes": pack.len(),
            "is_busy": false,
            "top": "/far/away",
        });
        return (done, pack);
    }
    let reply = if request == "Status" {
        json!({"slots": 1, "busy": 0, "is_sandboxed": true, "is_draining": false})
    } else if request.get("Claim").is_some() {
        json!({"worker": identity, "repository": "any"})
    } else if operation.get("Offer").is_some() {
        json!({"present": [], "fetch_failure": null})
    } else if operation.get("Open").is_some() {
        *opened = operation["Open"]["files"].clone();
        json!("/far/away")
    } else {
        request["Renew"].clone()
    };
    (reply, Vec::new())
}

const FORGERIES: &str = r#"
    git init -q
    blob=$(echo forged | git hash-object -w --stdin)
    inner=$(printf '100755 blob %s\tconfig\n' $blob | git mktree)
    forge() {
        printf '%s %s %s\t%s\n' "$2" "$3" "$4" "$5" | git mktree >$1.tree
        git pack-objects -q --revs --stdout <$1.tree >$1.pack
    }
    forge git 040000 tree $inner .git
    forge upper 040000 tree $inner .GIT
    forge nested 040000 tree $(cat git.tree) sub
    forge parent 040000 tree $inner ..
    forge honest 100644 blob $blob new
    echo --output=written >option.tree
    echo HEAD >revision.head
    echo 1111111111111111111111111111111111111111 >missing.tree
    cp honest.pack blob.pack; echo $blob >blob.tree
    cp honest.pack headless.pack; cp honest.tree headless.tree; echo $blob >headless.head
    forge cut 100644 blob $blob other; truncate -s 20 cut.pack
    forge link 120000 blob $(printf %s "$outside" | git hash-object -w --stdin) door
    forge through 040000 tree $inner door
"#;

#[test]
fn another_version_is_named_and_forged_changes_are_refused() {
    if let Ok(version) = std::env::var("FORGER_VERSION") {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        return runtime.block_on(forge(&version));
    }
    let Some(cluster) = Cluster::start() else { return };
    let rig = project(obey);
    let list = || cluster.run(&rig, &["workers", QUEUE]).stdout;
    let _old = start_forger(&cluster, "0.0.1");
    eventually("it is listed", || list().contains("other_version"));
    cluster.map(&rig, &["-y"], &["true"]).ends(2, &["forger runs 0.0.1", VERSION]);
    assert!(rig.server.requests().is_empty());

    let forger = start_forger(&cluster, VERSION);
    eventually("it is listed", || list().contains("ready"));
    rig.sh("mkdir ~/outside");
    forger.machine.sh(&format!("outside={}{FORGERIES}", rig.path("~/outside").display()));
    let config = rig.read(".git/config");
    let forged = [
        "git",
        "upper",
        "nested",
        "parent",
        "option",
        "revision",
        "missing",
        "blob",
        "headless",
        "cut",
        "small cut",
        "small .git",
        "small sub/.GIT/config",
        "small .git./config",
        "small .g\u{200c}it/config",
        "small git~1/config",
        "small ../new",
        "small /new",
    ];
    let ran = cluster.map(&rig, &["-y"], &[&forged.join("\n")]);
    let results = answers(&ran);
    assert_eq!(results.len(), forged.len());
    for (name, result) in forged.iter().zip(results) {
        assert!(result.contains("what it changed was refused"), "{name}: {result}");
    }
    assert_eq!(rig.sh("git status --short --ignored; git fsck --no-dangling"), "");
    assert_eq!(rig.read(".git/config"), config);

    // A link is an ordinary change, but nothing is written through it.
    assert_eq!(answers(&cluster.map(&rig, &["-y"], &["link\nthrough\nhonest"])), ["taken"; 3]);
    assert_eq!(rig.sh("ls ~/outside; cat new"), "forged\n");
    assert_eq!(answers(&cluster.map(&rig, &["-y"], &["link\nsmall door/in"])), ["taken"; 2]);
    assert_eq!(rig.sh("ls ~/outside; cat door/in"), "forged\n");
}
