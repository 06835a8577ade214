#!/bin/bash
# What release 0.1.0 stored must open, and its programs must run. Never edit the files in 0.1.0:
#
#   sources.tar.gz           `git archive bdf06f6 examples include`
#   state.json               written by that release's daemon
#   accounts.json, qos.json  what that daemon then showed for `account list --json` and `qos --json`
#   journal.jsonl            left by `bench isolation` when it was interrupted after three pairs
#   *-report.json            printed by `bench isolation --json` and `bench rpc --json`
#
# No program reads gate-report.txt or an HTML report. tests/networks has the stored intents.
source "$(dirname "$0")/../system/lib.sh"

ROOT=$(realpath "$(dirname "$0")/../..")
readonly RELEASE=$ROOT/tests/release/0.1.0

# labels: long

# expect_members FILE COMMAND...: the command's JSON must have every value that the file has, and may have more.
expect_members() {
    "${@:2}" >now.json
    expect_equal "values of $1 that have changed" '[]' "$(jq -c --slurpfile now now.json \
        '[tostream | select(length == 2) | . as [$path, $value] | select($now[0] | getpath($path) != $value)]' "$1")"
}

test_the_state_file_opens_whole() {
    cp "$RELEASE/state.json" .
    start_daemon --state state.json --link-rate 10Gbit
    jq '.accounts |= .[:2]' "$RELEASE/accounts.json" >named.json
    fairverbs account list --json | jq '.accounts |= map(select(.name | IN("alice", "bob")))' >listed.json
    expect_members named.json cat listed.json
    expect_members "$RELEASE/qos.json" fairverbs qos --json
    expect_equal "the tenant" "backup 2000000000 rate" \
        "$(fairverbs tenant list --json | jq -r '.tenants[] | .name, .max_rate_bps, .pinned_class' | xargs)"

    fairverbs account set alice --weight 4 2>/dev/null
    fairverbs account set alice --weight 3 2>/dev/null
    expect_equal "the file that is written back" "$(jq -cS '.orders | sort' "$RELEASE/state.json")" "$(jq -cS '.orders | sort' state.json)"
}

test_the_journal_resumes() { # labels: unsanitized
    cp "$RELEASE/journal.jsonl" .
    start_daemon --link-rate 10Gbit
    start matrix fairverbs bench isolation --victim large_bw_ib_write_bw --sample-time 50ms --repeat 1 \
        --attacker "BW-1MB_ib_write_bw,PU-all,PCIe-all,BW-all" --resume journal.jsonl
    eventually has_more_pairs
    signal TERM matrix
    finish matrix any
    cmp -n "$(wc -c <"$RELEASE/journal.jsonl")" "$RELEASE/journal.jsonl" journal.jsonl
    expect_equal "what was measured again" '[]' "$(jq -cs 'map(keys[]) | group_by(.) | map(select(length > 1))' journal.jsonl)"
}

test_a_file_that_is_no_journal_is_left_alone() {
    cp "$RELEASE/state.json" .
    expect_refusal 1 "state.json: the file holds no results" fairverbs bench isolation --resume state.json
    cmp state.json "$RELEASE/state.json"
    expect_refusal 1 "missing: No such file" fairverbs bench isolation --resume missing
}

has_more_pairs() {
    expect_running matrix
    (($(wc -l <journal.jsonl) > $(wc -l <"$RELEASE/journal.jsonl")))
}

test_the_reports_open() {
    expect_output '^simulated-incast +median round trip +406 us +4.26 ms +off +0.095 +<= 0.333 +met' \
        bench-show --report "$RELEASE/rpc-report.json"
    expect_output '^BW-1MB_ib_write_bw.sh +large_bw_ib_write_bw.sh +3.89 Gb/s +±21% +4.80 Gb/s +its share +0.810 +>= 0.8 +met' \
        bench-show --report "$RELEASE/isolation-report.json"
}

# build_example NAME LIBRARY: compiles the example with the release's headers, as a program of that time was
# compiled, and links it with today's library. The example must also still compile with today's headers.
build_example() {
    cc -Wall -Wextra -Werror -I "$ROOT/include" -fsyntax-only "examples/$1.c"
    cc -I include "examples/$1.c" -o "$1" -L "$BUILD/lib" -l "fairverbs-$2" -Wl,-rpath,"$BUILD/lib"
}

test_the_examples_run_on_the_new_libraries() { # labels: unsanitized
    ! is_sanitized || skip "a sanitized library needs a sanitized program"
    tar -xzf "$RELEASE/sources.tar.gz"
    build_example hello rpc
    build_example key_value rpc
    build_example rotation rma
    start_daemon

    start greeter fairverbs run -- ./hello
    eventually fairverbs run -- ./hello 127.0.0.1:7000 world >greeting
    expect_equal greeting "hello, world" "$(<greeting)"

    start_ready store fairverbs run -- ./key_value :7001 serve
    head -c 5000000 /dev/urandom >value
    fairverbs run -- ./key_value 127.0.0.1:7001 put name <value
    fairverbs run -- ./key_value 127.0.0.1:7001 get name | cmp - value

    expect_output "^read 'a secret' [0-9]+ times, and none failed" fairverbs run -- ./rotation 127.0.0.1:7100
}

run_test "$@"
