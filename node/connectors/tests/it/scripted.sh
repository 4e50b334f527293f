#!/bin/sh
# A plugin for tests, run through a link. The file `.script` beside the link says how it answers.

answer() { printf '{"id":%s,%s}\n' "$id" "$1"; }
result() { answer "\"result\":$1"; }
# Opening a pipe that nobody writes to waits for good.
hang() { [ -p "$home/.never" ] || mkfifo "$home/.never"; cat "$home/.never"; }

describe() { result '{"protocol":1,"class":"Scripted","version":"1","type":"'"$1\"$2}"; }
on_describe() { describe source ''; }
on_start() { result null; }

home=$(dirname "$0")
# shellcheck source=/dev/null
. "$home/.script"
while read -r request; do
    printf '%s\n' "$request" >>"$home/.requests"
    id=${request#*:} && id=${id%%,*}
    call=${request#*\"call\":\"} && call=${call%%\"*}
    "on_$call"
done
