//! With each ecosystem's real tools, a check tests the item's code and not the checkout's.

use std::path::{Path, PathBuf};

use super::*;
use crate::rig::{finish, has, needs};

const TOOLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests");
const PYTHON_CHECK: &str = "python -c 'import app; assert app.N == 2'";

/// Runs `check`, which passes only if `file` says 2, on one item that breaks that and one that makes
/// it so. The first starts from a checkout that passes, and the second from one that fails.
#[track_caller]
fn assert_checks_own_code(rig: &Rig, file: &str, check: &str, variables: &[(&str, String)]) {
    let modes = [&["-y"][..], &["--mode", "auto"]];
    for mode in modes.into_iter().take(if rig.has_sandbox() { 2 } else { 1 }) {
        for (before, after, status) in [(2, 3, "check_failed"), (1, 2, "completed")] {
            let set = |number| format!("sed -i 's/= [0-9]/= {number}/' {file}");
            rig.sh(&set(before));
            let flags = [mode, &["--isolate", "--check", check]].concat();
            let mut command = rig.command(&map_arguments(&flags, &[&set(after)]));
            let ran = finish(command.envs(variables.iter().cloned()).spawn().unwrap());
            assert_eq!(statuses(&ran), [status], "{mode:?}: {ran:#?}");
            assert!(rig.read(file).contains("= 2"));
        }
    }
}

fn path_with(folder: impl AsRef<Path>) -> (&'static str, String) {
    ("PATH", format!("{}:/usr/bin:/bin", folder.as_ref().display()))
}

fn activated(environment: &Path) -> Vec<(&'static str, String)> {
    vec![path_with(environment.join("bin")), ("VIRTUAL_ENV", environment.display().to_string())]
}

/// A project, and an environment with `installed` in its `site-packages` and the script `app-check`.
fn python_project(environment: &str, installed: &str) -> (Rig, PathBuf) {
    let rig =
        project("echo .venv >.gitignore; mkdir -p src/app; echo 'N = 1' >src/app/__init__.py");
    rig.sh(&format!(
        "TOP=$(pwd -P); python3 -m venv --without-pip {environment}; cd {environment}
        printf '#!%s/bin/python\\nimport app\\nassert app.N == 2\\n' $(pwd -P) >bin/app-check
        chmod +x bin/app-check; cd lib/*/site-packages; {installed}"
    ));
    let environment = rig.path(environment).canonicalize().unwrap();
    (rig, environment)
}

const PATH_FILE: &str = "echo $TOP/src >__editable__.app.pth";
/// As setuptools installs a project whose packages are not all in one folder.
const FINDER: &str = r#"echo 'import __editable___app_finder' >__editable__.app.pth; cat >__editable___app_finder.py <<END
import importlib.util, sys
MAPPING = {"app": "$TOP/src/app"}
class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name in MAPPING:
            return importlib.util.spec_from_file_location(name, MAPPING[name] + "/__init__.py")
sys.meta_path.append(Finder)
END"#;

#[test]
fn python_with_an_activated_environment_inside_or_outside_the_checkout() {
    if !has("python3") {
        return;
    }
    for (environment, installed) in [(".venv", PATH_FILE), ("../venv", FINDER)] {
        let (rig, environment) = python_project(environment, installed);
        // With -I, Python ignores every variable.
        let check =
            format!("app-check && {} && touch $VIRTUAL_ENV/M", PYTHON_CHECK.replace("-c", "-I -c"));
        assert_checks_own_code(&rig, "src/app/__init__.py", &check, &activated(&environment));
        assert!(!environment.join("M").exists());
    }
}

#[test]
fn python_with_an_environment_that_posse_does_not_know_of() {
    if !has("python3") {
        return;
    }
    for installed in [PATH_FILE, FINDER] {
        let (rig, environment) = python_project("../venv", installed);
        let check = format!("{}/bin/app-check", environment.display());
        assert_checks_own_code(&rig, "src/app/__init__.py", &check, &[]);
    }
}

#[test]
fn python_with_an_environment_that_is_only_on_the_path_and_a_check_that_sets_its_own() {
    if !has("python3") {
        return;
    }
    let (rig, environment) = python_project("../venv", PATH_FILE);
    let check = format!("PYTHONPATH=tests {PYTHON_CHECK}");
    assert_checks_own_code(
        &rig,
        "src/app/__init__.py",
        &check,
        &[path_with(environment.join("bin"))],
    );
}

#[test]
fn python_in_a_home_with_a_space_and_with_a_fix_of_the_same_size_in_the_same_second() {
    if !has("python3") {
        return;
    }
    let (installed, environment) = python_project(".venv", PATH_FILE);
    let fixer = workers(|_, _| {
        Some("touch -r src/app/*.py ~/time; echo 'N = 2' >src/app/__init__.py; touch -r ~/time src/app/*.py".into())
    });
    installed.write("~/my home/models.json", fixer.server.models_json().to_string());
    let mut command =
        installed.command(&map_arguments(&["-y", "--isolate", "--check", "app-check"], &["true"]));
    command.envs(activated(&environment)).env("POSSE_HOME", installed.path("~/my home"));
    finish(command.spawn().unwrap()).ends(0, &[]);
    assert_eq!(times_told(&fixer, "AssertionError"), 1);
}

#[test]
fn uv() {
    let tools = Path::new(TOOLS).join("python/.venv/bin");
    if !has("python3") || !needs("uv in tests/python", tools.join("uv").exists()) {
        return;
    }
    let rig =
        project("echo .venv >.gitignore; mkdir -p src/app; echo 'N = 1' >src/app/__init__.py");
    let manifest = "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3'\n[build-system]\nrequires = ['uv_build']\nbuild-backend = 'uv_build'\n";
    rig.write("pyproject.toml", manifest);
    rig.sh(&format!("{}/uv sync --offline --python /usr/bin/python3", tools.display()));
    let variables = [path_with(&tools), ("UV_OFFLINE", "1".to_owned())];
    assert_checks_own_code(
        &rig,
        "src/app/__init__.py",
        &format!("uv run {PYTHON_CHECK}"),
        &variables,
    );
}

/// A workspace whose package `app` tests the package `lib` through that one's own script.
fn node_workspace(version: &str) -> Rig {
    let rig = project("echo node_modules >.gitignore");
    rig.write("package.json", r#"{"private": true, "workspaces": ["packages/*"]}"#);
    rig.write(
        "packages/lib/package.json",
        r#"{"name": "lib", "version": "1.0.0", "bin": {"lib-check": "check.js"}}"#,
    );
    rig.write("packages/lib/index.js", "exports.n = 1\n");
    rig.write("packages/lib/check.js", "#!/usr/bin/env node\nprocess.exit(require('.').n - 2)\n");
    let test = "lib-check && node -e \"process.exit(require('lib').n - 2)\"";
    let app = json!({"name": "app", "version": "1.0.0", "dependencies": {"lib": version}, "scripts": {"test": test}});
    rig.write("packages/app/package.json", app.to_string());
    rig
}

#[test]
fn an_npm_workspace() {
    if !has("npm") {
        return;
    }
    let rig = node_workspace("*");
    rig.write("~/.npmrc", "offline=true\nupdate-notifier=false\naudit=false\n");
    rig.sh("npm install");
    assert_checks_own_code(&rig, "packages/lib/index.js", "npm test -w app", &[]);
}

#[test]
fn a_pnpm_workspace() {
    let tools = Path::new(TOOLS).join("node/node_modules/.bin");
    if !has("node") || !needs("pnpm in tests/node", tools.join("pnpm").exists()) {
        return;
    }
    let rig = node_workspace("workspace:*");
    rig.write(
        "pnpm-workspace.yaml",
        "packages: [packages/*]\noffline: true\nupdateNotifier: false\n",
    );
    rig.sh(&format!("{}/pnpm install", tools.display()));
    assert_checks_own_code(
        &rig,
        "packages/lib/index.js",
        "pnpm --filter app test",
        &[path_with(tools)],
    );
}

#[test]
fn pnpm_adds_a_package_in_the_sandbox_with_the_users_store_and_leaves_that_as_it_was() {
    let tools = Path::new(TOOLS).join("node/node_modules/.bin");
    let rig =
        Rig::stepping("bash", vec![serde_json::json!({"command": "pnpm add --offline ./two.tgz"})]);
    if !has("node")
        || !needs("pnpm in tests/node", tools.join("pnpm").exists())
        || !rig.has_namespaces()
    {
        return;
    }
    rig.write("package.json", "{}");
    rig.write("pnpm-workspace.yaml", "updateNotifier: false\n");
    for name in ["one", "two"] {
        rig.write("package/package.json", format!(r#"{{"name": "{name}", "version": "1.0.0"}}"#));
        rig.sh(&format!("tar czf {name}.tgz package"));
    }
    rig.sh(&format!("{}/pnpm add --offline ./one.tgz", tools.display()));
    let store = || rig.sh("find ~/.local/share/pnpm -type f | sort");
    let before = store();
    let mut command = rig.command(&["exec", "--json", "--mode", "auto", "go"]);
    let said = finish(command.envs([path_with(tools)]).spawn().unwrap()).results();
    assert!(rig.path("node_modules/two/package.json").exists(), "{said:?}");
    assert!(!rig.path(".pnpm-store").exists());
    assert_eq!(store(), before);
}

#[test]
fn cargo_with_one_folder_for_all_builds() {
    let rig = project("echo Cargo.lock >.gitignore");
    rig.write("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n");
    rig.write("src/lib.rs", "const N: u8 = 1;\nconst _: u8 = (N - 2) + (2 - N);\n");
    let builds = rig.path("~/builds");
    let variables = [
        path_with(Path::new(env!("CARGO")).parent().unwrap()),
        ("CARGO_TARGET_DIR", builds.display().to_string()),
    ];
    assert_checks_own_code(&rig, "src/lib.rs", "cargo check --offline", &variables);
    assert!(!builds.exists());
}

#[test]
fn go_with_an_ignored_work_file_of_absolute_paths() {
    if !has("go") {
        return;
    }
    let rig =
        project(r#"echo go.work >.gitignore; printf 'go 1.18\nuse %s/app\n' "$(pwd -P)" >go.work"#);
    rig.write("app/go.mod", "module example.test/app\ngo 1.18\n");
    rig.write("app/app.go", "package app\nconst n = 1\nvar _ [n - 2]int\nvar _ [2 - n]int\n");
    let variables = [("GOPROXY", "off".to_owned()), ("GOTOOLCHAIN", "local".to_owned())];
    assert_checks_own_code(&rig, "app/app.go", "go build example.test/app", &variables);
}
