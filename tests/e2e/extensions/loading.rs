//! `posse extensions`, API versions, and trust.

use posse_testkit::Response;
use serde_json::{Value, json};

use super::source;
use crate::rig::{Rig, assert_has, spawn};

fn idle() -> Rig {
    Rig::new(|_| Response::text("done"))
}

#[test]
fn each_version_sees_its_own_api() {
    let rig = idle();
    let code = r#"
        export function useExtension({ runtime }) {
            const names = Object.entries(runtime).flatMap(([name, part]) => name == "chat" ? Object.keys(part) : [name]);
            console.log(names.sort().join(" "));
        }
        export const getTools = () => [{ name: "t", description: "d" }];
        export const executeTool = () => "";
        export const promptState = { user: "state " + manifest.apiVersion };
        export const getPromptContributions = () => [{ placement: "system_post", text: "hook " + manifest.apiVersion }];
        export const FooterComponent = () => "", OverlayComponent = () => "", getPatternSink = () => { throw 1 };
    "#;
    for version in 1..=7 {
        let more = format!(
            "apiVersion: {version}, chatFooter: true, overlay: {{}}, supportsPatterns: true, patternCapabilities: [1], category: 'c', icon: 'i'"
        );
        rig.write("new.js", source(&format!("v{version}"), &more, code));
        let said = rig.run(&["extensions", "add", "new.js"]).ends(0, &[]).stdout.clone();
        assert_eq!(
            ["FooterComponent", "OverlayComponent"]
                .map(|name| said.contains(&format!("`{name}` is ignored"))),
            [version < 4, version < 6]
        );
    }
    let third = "agents artifacts emitPromptInstruction events llm media memories messages persona tools variables";
    let fifth = third.replace("artifacts", "artifacts emergencyStop");
    let sixth = fifth.replace("tools", "runTurn sendMessage tools ui");
    let ran = rig.run(&["exec", "--json", "go"]);
    assert_eq!(ran.ends(0, &[]).logged(), ["tools", "tools", third, third, &fifth, &sixth, &sixth]);
    let seen = &rig.server.requests()[0];
    for version in 1..=7 {
        let has = [
            seen.tools.contains(&format!("v{version}__t")),
            seen.system.contains(&format!("state {version}")),
            seen.system.contains(&format!("hook {version}")),
        ];
        assert_eq!(has, [true, version >= 2, version >= 3]);
    }
}

#[test]
fn a_bad_file_is_refused_with_its_place_and_cause() {
    let rig = idle();
    for (text, cause) in [
        (source("a", "", "\nlet x = ;"), "bad.js: line 3: SyntaxError"),
        (source("a", "", "missing();"), "bad.js: line 2: ReferenceError: missing is not defined"),
        (source("a", "", "import fs from 'node:fs';"), "node:fs"),
        (source("a", "", "await new Promise(() => {});"), "waits for something"),
        (source("a", "", "(function f() { f() })();"), "stack"),
        (
            source("a", "apiVersion: 8, name: undefined", ""),
            "its apiVersion is 8, and this posse has 1 to 7",
        ),
        (source("a", "description: undefined", ""), "missing field `description`"),
        (source("a", "permissions: 'bash'", ""), "permissions: invalid type"),
        (source("../a", "", ""), "its key must be"),
        (source("Bash", "", ""), "the name of a tool"),
        (String::new(), "exports no object `manifest`"),
    ] {
        rig.write("bad.js", text);
        rig.run(&["extensions", "add", "bad.js"]).ends(2, &["bad.js", cause]);
    }
    rig.run(&["extensions", "add", "none.js"]).ends(2, &["none.js", "no such file"]);
    assert!(!rig.path("~/.posse/extensions").exists());
}

#[test]
fn a_changed_source_is_refused_and_the_run_goes_on() {
    let rig = idle();
    let text = source("a", "", "export const useExtension = () => console.log('é');\n");
    let utf16: Vec<_> =
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(), utf16] {
        rig.write("a.js", bytes);
        rig.run(&["extensions", "add", "a.js"]).ends(0, &[]);
        assert_eq!(rig.run(&["exec", "--json", "go"]).logged(), ["é"]);
    }
    rig.write("~/.posse/extensions/a.js", text + ";");
    assert_eq!(
        rig.run(&["exec", "--json", "go"]).ends(0, &["extensions/a.js: it has changed"]).logged(),
        [""; 0]
    );
    assert_has(&rig.run(&["extensions"]).stdout, &["it has changed"]);
    rig.run(&["extensions", "remove", "a"]).ends(0, &[]);
    rig.run(&["extensions", "remove", "a"]).ends(2, &["no extension `a`"]);
    assert_eq!(rig.run(&["extensions", "list", "--json"]).stdout, "[]\n");
}

#[test]
fn it_acts_only_in_the_personas_that_have_it_enabled() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => Response::call("agents", spawn("plain")).and_call(
            "agents",
            json!({"action": "spawn", "name": "e", "task": "e", "type": "Explore"}),
        ),
        _ => Response::text("done"),
    });
    rig.extend("a", "", "export const getPromptContributions = async (ctx) => console.log((await ctx.runtime.persona.get()).name);");
    let acted = || rig.run(&["exec", "--json", "lead"]).ends(0, &[]).logged();
    assert_eq!(acted(), ["main"]);
    rig.run(&["extensions", "enable", "a", "--agent", "explore"]).ends(0, &[]);
    rig.run(&["extensions", "enable", "a", "--agent", "nobody"]).ends(2, &["no type `nobody`"]);
    rig.run(&["extensions", "disable", "a"]).ends(0, &[]);
    assert_eq!(acted(), ["Explore"]);
    let listed: Value =
        serde_json::from_str(&rig.run(&["extensions", "list", "--json"]).stdout).unwrap();
    assert_eq!(listed[0]["personas"], json!(["Explore"]));
}

#[test]
fn a_projects_extension_runs_only_after_trust() {
    let rig = idle();
    let code = "export const useExtension = (ctx) => ctx.runtime.tools.call('bash', { command: 'touch M' });";
    rig.write(".posse/extensions/own.js", source("own", "permissions: ['bash']", code));
    rig.write(".posse/extensions/new.js", source("new", "apiVersion: 9", ""));
    rig.write(".posse/extensions/misnamed.js", source("other", "", ""));
    rig.run(&["exec", "-y", "go"]).ends(0, &["not trusted", "own.js"]);
    assert_has(&rig.run(&["trust"]).stdout, &["touch M"]);
    assert_has(&rig.run(&["doctor"]).stdout, &["extension own 1"]);
    assert!(!rig.path("M").exists());
    rig.run(&["exec", "-y", "go"])
        .ends(0, &["new.js: its apiVersion is 9, and this posse has 1 to 7", "must be other.js"]);
    std::fs::remove_file(rig.path("M")).unwrap();
    rig.write(".posse/extensions/new.js", "");
    rig.run(&["exec", "-y", "go"]).ends(0, &["not trusted"]);
    assert!(!rig.path("M").exists());
}
