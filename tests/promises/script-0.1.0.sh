#!/bin/sh
# A script for release 0.1.0. It passes with the command of commit d70267d, and is never edited.
# It runs $POSSE in an empty folder, with the model of tests/e2e/promises/old_script.rs.
set -eu
out=$TMPDIR/out
err=$TMPDIR/err

fail() {
    printf '%s\n' "$1" "stdout:" "$(cat "$out")" "stderr:" "$(cat "$err")" >&2
    exit 1
}

# Runs posse with the other arguments, and expects the exit code $1.
exits() {
    wanted=$1
    shift
    code=0
    "$POSSE" "$@" >"$out" 2>"$err" || code=$?
    [ "$code" = "$wanted" ] || fail "posse $* exited with $code, not $wanted"
}

prints() {
    [ "$(cat "$out")" = "$1" ] || fail "it did not print: $1"
}

# Expects a line of stdout that has all of the arguments.
has() {
    lines=$(cat "$out")
    for part; do
        lines=$(printf '%s\n' "$lines" | grep -F -- "$part") || fail "no line has: $*"
    done
}

# Expects an event of the type $1 with these fields. Each is a name, or NAME=JSON.
event() {
    type=$1
    shift
    for field; do
        shift
        case $field in
        *=*) set -- "$@" "\"${field%%=*}\":${field#*=}" ;;
        *) set -- "$@" "\"$field\":" ;;
        esac
    done
    has "\"type\":\"$type\"" '"seq":' '"agent":' "$@"
}

# The answer and the exit codes.
exits 0 exec -m mock/coder --thinking off --timeout 10m --budget 5 --token-budget 900000 'say hello'
prints hello
echo 'say piped' | exits 0 exec -
prints piped
exits 1 exec --json fail
event run:completed status='"failed"' error
exits 2 exec --mode wild 'say hello'
exits 3 exec --json --max-turns 1 'read {"path": "."}'
event run:completed status='"limit"'
echo '{"type": "object", "required": ["n"]}' >"$TMPDIR/schema"
exits 0 exec --schema "$TMPDIR/schema" 'say {"n":1}'
prints '{"n":1}'

# The gate.
exits 1 exec --json --strict 'bash {"command": "touch refused"}'
event tool:finished call name='"bash"' output refused=true
event run:completed refused=1
exits 0 exec -y --deny 'bash(touch *)' 'bash {"command": "touch refused"}'
exits 0 exec --mode plan 'edit {"path": "refused", "old_string": "", "new_string": "x"}'
[ ! -e refused ] || fail "a refused call ran"

# The tools' parameters, and the events.
exits 0 exec --json --allow 'edit(docs/**)' --allow 'bash(cat *)' --session-id tools '
edit {"path": "docs/a", "old_string": "", "new_string": "one\ntwo\none\n"}
edit {"path": "docs/a", "old_string": "one", "new_string": "three", "replace_all": true}
read {"path": "docs/a", "offset": 2, "limit": 1}
bash {"command": "cat a", "workdir": "docs", "timeout": 60, "escalate": false}'
event run:started seq=1 version session='"tools"' model='"mock/coder"' workspace
event turn:completed text model usage input_tokens cached_tokens output_tokens cost_usd
event tool:called call name='"read"' arguments offset=2
has '"tool:finished"' '"name":"read"' two '"failed":false'
has '"tool:finished"' '"name":"bash"' 'three\ntwo\nthree'
event run:completed status='"done"' answer error=null usage refused=0 agents_failed=0
exits 0 exec --json -y --toolset pi '
write {"path": "docs/b.txt", "content": "Needle\n"}
grep {"pattern": "needle", "path": "docs", "glob": "*.txt", "ignoreCase": true, "literal": true, "context": 1, "limit": 5}
find {"pattern": "*.txt", "path": "docs", "limit": 5}
ls {"path": "docs", "limit": 5}
subagent {"prompt": "say from pi", "description": "A helper", "subagent_type": "Explore", "run_in_background": false, "max_turns": 3}'
for tool in grep find ls; do
    has '"tool:finished"' "\"name\":\"$tool\"" b.txt '"failed":false'
done
has '"tool:finished"' '"name":"subagent"' 'from pi'

# Sub-agents and jobs.
exits 1 exec --json --strict -y '
agents {"action": "spawn", "name": "good", "task": "say found", "type": "Explore", "background": false, "max_turns": 3, "isolation": "none", "thinking": "low", "inherit_context": false}
agents {"action": "spawn", "name": "bad", "task": "fail"}
agents {"action": "wait", "agents": ["bad"], "all": true, "timeout_ms": 60000}
agents {"action": "result", "agent": "good", "verbose": true}
agents {"action": "spawn", "name": "slow", "task": "hang"}
agents {"action": "send", "agent": "slow", "message": "hurry"}
agents {"action": "close", "agent": "slow"}
agents {"action": "map", "name": "all", "task": "say {item}", "items": ["x", "y"], "check": "true"}
agents {"action": "list"}
jobs {"action": "monitor", "name": "idle", "command": "sleep 600"}
jobs {"action": "stop", "job": "idle"}
jobs {"action": "monitor", "name": "log", "command": "echo noise; echo ERROR", "match": "ERROR", "timeout_ms": 60000}
jobs {"action": "list"}'
! grep -F '"tool:finished"' "$out" | grep -q '"failed":true' || fail "a call failed"
event subagents:created id='"a1"' name='"good"' agent_type='"Explore"'
event subagents:started id name agent_type
event subagents:completed status='"completed"' result='"found"' error turns=1 tool_uses=0 duration_ms usage
event subagents:failed name='"bad"' status='"error"'
event subagents:failed name='"slow"' status='"stopped"'
event subagents:steered id message='"hurry"'
event map:progress total=2 passed=2 failed=0
event jobs:started id name='"idle"' kind='"monitor"' text due_ms timing
event jobs:output name='"log"' text='"ERROR'
event jobs:ended name='"log"' event code=0
event run:completed agents_failed=1

# Sessions, and a run that is ended by a signal.
"$POSSE" exec --json -y --session-id ended 'bash {"command": "touch begun; sleep 600"}' >"$out" &
tries=0
until [ -e begun ]; do
    [ $((tries += 1)) -lt 1200 ] || fail "the command never began"
    sleep 0.05
done
kill $!
code=0
wait $! || code=$?
[ $code = 143 ] || fail "SIGTERM gave $code"
event run:completed status='"interrupted"'
exits 0 exec --json -y --resume ended
event run:completed status='"done"'
exits 0 sessions --json
has '"id"' '"tools"'
exits 0 sessions export tools
has '"seq":1,' '"at_ms":' '"agent":"main"' '"record":'
exits 0 sessions delete tools
exits 2 exec --resume tools

# An isolated map.
git init -q
git add .
git commit -qm First
task='bash {"command": "echo done >{item}"}
say did {item}'
printf 'one\0two\0' | exits 1 map -0 -y -j 2 --isolate --check 'test {item} = one -o -e ~/fixed' "$task"
[ "$(cut -f1,2 "$out")" = "$(printf 'completed\tone\ncheck_failed\ttwo')" ] || fail "wrong lines"
[ "$(git status --short)" = '?? one' ] || fail "not just what passed was merged"
touch ~/fixed
exits 0 map -y --json --resume last --retry-failed
event map:item index=1 item='"two"' status='"completed"' answer='"did two"' error changes
[ "$(cat one two)" = "$(printf 'done\ndone')" ] || fail "the retry was not merged"

# An extension.
cat >"$TMPDIR/notes.js" <<'END'
export const manifest = { apiVersion: 7, key: "notes", name: "Notes", version: "1.0.0", description: "Keeps notes" };
export const getTools = () => [{ name: "keep", description: "Keep a note", parameters: { properties: { text: { type: "string" } } } }];
export async function executeTool(name, args, ctx) {
  await ctx.runtime.memories.add(args.text);
  console.log("kept");
  return (await ctx.runtime.memories.list()).map((note) => note.text).sort().join("+");
}
export const onAfterToolCall = (event) => (JSON.stringify(event).includes("forbidden") ? { block: true, reason: "not that" } : undefined);
END
exits 0 extensions add "$TMPDIR/notes.js"
exits 0 exec --allow notes 'notes__keep {"text": "a"}'
exits 0 exec --json --allow notes 'notes__keep {"text": "b"}'
event extension:notice extension='"notes"' kind='"log"' text='"kept"'
event run:completed answer='"a+b"'
exits 0 exec -y 'bash {"command": "touch forbidden"}'
has 'not that'
exits 0 extensions list --json
has '"key"' '"notes"'
exits 0 extensions disable notes --agent main
exits 0 exec -y 'bash {"command": "touch forbidden"}'
[ -e forbidden ] || fail "a disabled extension blocked a call"
exits 0 extensions remove notes

# Settings, trust and agent types.
mkdir -p .posse "$TMPDIR/types"
echo '{"permissions": {"allow": ["bash(touch trusted)"]}}' >.posse/settings.json
exits 1 exec --strict 'bash {"command": "touch trusted"}'
exits 0 exec --strict --trust 'bash {"command": "touch trusted"}'
printf -- '---\ndescription: Only reads\ntools: read\n---\nRead.\n' >"$TMPDIR/types/reader.md"
exits 0 agents --json --agents-dir "$TMPDIR/types"
has '"name"' '"reader"'
exits 0 exec -y -C docs --agent reader --agents-dir "$TMPDIR/types" 'read {"path": "b.txt"}'
has Needle
exits 0 models --json
has mock/coder
exits 0 completions bash
