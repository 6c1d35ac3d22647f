#!/usr/bin/env bash
# Prints the README's capture: the real command in tmux, in this repository, with a scripted model.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo build --quiet --workspace --bins --examples

home=$(mktemp -d)
pane() { tmux -S "$home/socket" -f /dev/null -u "$@"; }
trap 'pane kill-server; rm -r "$home"' EXIT

pane new-session -d -s model "target/debug/examples/scripted_server >'$home/models.json'"
until [ -s "$home/models.json" ]; do sleep 0.1; done
pane new-session -d -s posse -x 112 -y 40 \
    env -i "HOME=$home" "POSSE_HOME=$home" "PATH=$PATH" target/debug/posse "review each crate"
sleep 4.5
# The first line names the folder.
pane capture-pane -p -t posse | tail -n +3 | cat -s
