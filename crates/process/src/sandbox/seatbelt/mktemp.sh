#!/bin/sh
# Without a template, the mktemp of macOS uses a folder that a sandbox cannot write to.
flags=
prefix=tmp
while getopts :dqut: option; do
    case $option in
        d | q | u) flags="$flags -$option" ;;
        t) prefix=$OPTARG ;;
        *) exec /usr/bin/mktemp "$@" ;;
    esac
done
if [ "$OPTIND" -le $# ]; then
    exec /usr/bin/mktemp "$@"
fi
# shellcheck disable=SC2086 # Each flag is a word of its own.
exec /usr/bin/mktemp $flags "$TMPDIR/$prefix.XXXXXXXXXX"
