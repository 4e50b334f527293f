#!/usr/local/bin/busybox sh
# shellcheck shell=sh
# A source plugin for an image that has only busybox. It greets once, or crashes if told to.

answer() { echo "{\"id\":$id,\"result\":$1}"; }

while read -r request; do
    id=${request#*\"id\":}
    id=${id%%[!0-9]*}
    case $request in
        *'"call":"describe"'*)
            answer '{"protocol":1,"class":"test.GreeterConnector","version":"1","type":"source","keys":[{"name":"mood"}]}'
            ;;
        *'"call":"start"'*)
            start=$request
            answer null
            ;;
        *'"call":"poll"'*)
            case $start in
                *'"mood":"foul"'*) echo 'not today' >&2; exit 3 ;;
                *greeted*) answer '{}' ;;
                *)
                    start=greeted
                    answer '{"records":[{"topic":"greetings","key":"hello"}],"offsets":[{"partition":{"of":"all"},"offset":{"greeted":true}}]}'
                    ;;
            esac
            ;;
        *) answer null ;;
    esac
done
