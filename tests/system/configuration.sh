#!/bin/bash
# The configuration file, and the state file that keeps what commands have set.
HERE=$(dirname "$(realpath "$0")")
source "$HERE/policy-lib.sh"

weight_of() {
    accounts ".[] | select(.name == \"$1\").weight"
}

test_the_manuals_example_is_sound() { # labels: quick
    # shellcheck disable=SC2016 # The backquotes are Markdown's.
    sed -n '/^```ini/,/^```$/{/^```/d;p}' "$HERE/../../docs/reference/configuration.md" >example.conf
    grep -q '^\[account' example.conf || fail "the manual has no example"
    fairverbsd --config example.conf --check
    [[ ! -e $FAIRVERBS_DIR ]] || fail "--check made the folder"
}

test_a_file_is_read_as_people_save_it() { # labels: quick
    printf '\xef\xbb\xbf; Ours\r\n\r\n[Daemon]\r\n  LINK-RATE=10gbit  # slow\r\n[ DEVICE  fv7 ]\r\nTrust : DSCP\r\n\r\n[Account Alice]\r\n\tWeight = 4' >saved.conf
    start_daemon --config saved.conf --isolation off
    expect_equal port "fv7 off 10000000000" "$(status '.ports[] | .device, .isolation, .link_rate_bps' | xargs)"
    expect_equal weight 4 "$(weight_of Alice)"
    expect_output "trust state: dscp" fairverbs qos
}

expect_bad_file() {
    printf '%b\n' "$1" >bad.conf
    expect_refusal 1 "bad.conf:$2" fairverbsd --config bad.conf --check
}

test_a_bad_file_is_refused_with_its_line_and_cause() { # labels: quick
    expect_bad_file 'weight = 2' '1: .*in a section'
    expect_bad_file '[acount a]' '1: there is no section'
    expect_bad_file '[account a\nweight = 2' '1: .*lacks its ]'
    expect_bad_file '# Ours\r[account a]\rweight = 2' '1: .*CR alone'
    expect_bad_file '[account a] weight = 2' '1: .*line of its own'
    expect_bad_file '[account a]\n\nweight' '3: write KEY = VALUE'
    expect_bad_file '[account a]\nwieght = 2' '2: wieght.*the keys are'
    expect_bad_file '[account a]\nmax-rate = fast' '2: max-rate = fast: .*10Gbit'
    expect_bad_file '[account a]\nmax-rate = 10Gbps' '2: .* 10Gbit .* 10GB/s '
    expect_bad_file '[daemon]\nlink-rate = 1000000' '2: .* 1000000bit .* 1000000B/s '
    expect_bad_file '[account a]\nweight = 2\nweight = 3' '3: .*once'
    expect_bad_file '[account a]\nuid = no-such-user' "2: .*no user 'no-such-user'"
    expect_bad_file '[account job-*]\nmin-rate = 1Gbit' '1: .*can have no min-rate'
    expect_bad_file '[device fv0]\ntsa = ets,ets,ets,ets,ets,ets,ets,ets' '2: .*100%'
    expect_bad_file '[daemon]\nlink-rate = 1Gbit\n[account a]\nmin-rate = 2Gbit' '3: .*minimums'
    expect_refusal 1 "cannot read absent.conf" fairverbsd --config absent.conf
}

has_logged() {
    grep -q "$1" daemon.log
}

test_sighup_reloads_a_good_file_and_keeps_the_policy_over_a_bad_one() { # labels: serial
    printf '[account a]\nweight = 1\n' >live.conf
    start_daemon --config live.conf --link-rate 200Mbit
    start_load first --account a --
    start_load second --account b --
    printf '[account a]\nweight = 3\n' >live.conf
    signal HUP daemon
    eventually has_logged reloaded
    printf '[account a]\nweight = 9\nmax-qp = many\n' >live.conf
    signal HUP daemon
    eventually has_logged 'live.conf:3: max-qp.*the running policy stays'
    expect_share 75 first second
}

# reload_with TEXT
reload_with() {
    local reloads

    reloads=$(grep -c reloaded daemon.log || true)
    printf '%b\n' "$1" >live.conf
    signal HUP daemon
    eventually has_reloaded "$((reloads + 1))"
}

has_reloaded() {
    (($(grep -c reloaded daemon.log) == $1))
}

test_a_reload_changes_the_isolation_of_running_tenants() { # labels: serial
    local accounts='[account a]\nweight = 3\n[account b]\nmin-rate = 1Mbit'

    printf '%b\n' "[daemon]\nisolation = off\n$accounts" >live.conf
    start_daemon --config live.conf --link-rate 200Mbit
    start_load first --account a --
    start_load second --account b --
    reload_with "[daemon]\nisolation = auto\n$accounts"
    expect_share 75 first second
    reload_with "[daemon]\nisolation = off\n$accounts"
    expect_share 50 first second
    ! has_logged 'waits for a restart' || fail "the log asks for a restart"
}

# Each tenant opens the device in another mode, checks its data, and lives through every change.
test_tenants_survive_every_change_of_isolation() { # labels: long
    local mode before

    printf '[daemon]\nisolation = off\n' >live.conf
    start_daemon --config live.conf --link-rate 1Gbit --device fv0 --device fv1,isolation=off
    for mode in engine window preempt off; do
        reload_with "[daemon]\nisolation = $mode"
        start_tenant "in-$mode" -- checked
    done
    for mode in window engine preempt engine off preempt window off; do
        reload_with "[daemon]\nisolation = $mode"
        expect_equal modes "$mode off" "$(status '.ports[].isolation' | xargs)"
        before=$(jq -c '[.ports[].tenants[].counters.requests]' status.json)
        eventually status_shows "[[tenants[].requests], $before] | transpose | length == 4 and all(.[0] > .[1] + 30)"
    done
    has_logged 'fv0 port 1: isolation window, was off; programs .* without a gate' || fail "the log lacks a change"
}

test_commands_outlast_a_restart_and_stand_over_the_file() {
    printf '[account a]\nweight = 2\n' >live.conf
    start_daemon --config live.conf
    start_load backup --account a -- --message-rate 100
    fairverbs account set a --weight 7
    fairverbs tenant set backup --max-rate 30Mbit
    fairverbs qos --trust dscp --dscp2prio set,1,6 --ratelimit 0,0.25,0,0,0,0,0,0 --json >before.json
    kill_outright backup
    kill_outright daemon
    start_daemon --config live.conf
    expect_equal weight 7 "$(weight_of a)"
    fairverbs qos --json | cmp before.json
    start_load backup --account a -- --message-rate 100
    expect_equal cap 30000000 "$(status 'tenant("backup").max_rate_bps')"
    fairverbs account set a --weight default
    expect_equal weight 2 "$(weight_of a)"
    expect_equal files state.json "$(cd "$FAIRVERBS_DIR" && echo state*)"
}

test_a_state_file_of_version_1_opens_whole() { # labels: quick
    cp "$HERE/state-v1.json" state.json
    start_daemon --state state.json
    fairverbs account set root --weight 2
    fairverbs account set root --weight default
    expect_equal "what is stored again" "$(jq -cS . "$HERE/state-v1.json")" "$(jq -cS . state.json)"
    expect_output '^backup +alice +5 +- +2Gbit .*stored$' fairverbs tenant list
}

# state-rates.json is what release 0.1.0 stores for --max-rate 10Gbps and --min-rate 100.
test_stored_rates_keep_their_values() { # labels: quick
    local file

    cp "$HERE/state-rates.json" written.json
    sed 's/80Gbit/10Gbps/; s/100bit/100/' written.json >edited.json
    for file in written.json edited.json; do
        start_daemon --state $file
        expect_equal "rates in $file" "80000000000 100" "$(accounts '.[] | select(.name == "ann") | .max_rate_bps, .min_rate_bps' | xargs)"
        stop daemon
    done
}

test_a_huge_or_endless_state_file_is_refused_with_the_cause() {
    local file

    head -c 64M /dev/zero | tr '\0' ' ' >spaces
    { echo '{"version": 1, "orders": [' && sed 's/   /{},/g' <(head -c 6M spaces) && echo '{}]}'; } >objects
    truncate -s 2G sparse
    mkfifo fifo
    for file in 'spaces: .*only white space' 'objects: it has 2097155 objects' 'sparse: .*limit of 1 GiB' 'fifo: .*not a regular file'; do
        expect_refusal 1 "$file" fairverbsd --state "${file%%:*}"
    done
    mv spaces state.intent
    expect_refusal 1 'state.intent: .*only white space' fairverbsd --state state
}

# SIGTERM is already pending when the daemon starts, so the test does not depend on the file's size.
test_sigterm_does_not_wait_for_the_state_file() { # labels: quick
    cp "$HERE/state-v1.json" state.json
    # shellcheck disable=SC2016 # The inner shell expands it.
    start early env --block-signal=TERM bash -c 'kill $$ && exec fairverbsd --state state.json'
    finish early
    expect_equal "what the daemon has said" "" "$(<early.log)"
    start_daemon --state state.json
    expect_equal weight 3 "$(weight_of alice)"
}

test_a_state_file_that_cannot_be_used_is_left_alone() { # labels: quick
    echo '{"version": 2, "orders": []}' >state.json
    expect_refusal 1 "state.json: it has format version 2" fairverbsd --state state.json
    echo '{"version": 1, "orders": [' >state.json
    expect_refusal 1 "state.json: line 2" fairverbsd --state state.json
    mkdir gone
    start_daemon --state gone/deeper/state.json
    rmdir gone
    expect_refusal 1 "nothing is changed" fairverbs account set "$(id -un)" --weight 5
    expect_equal weight 1 "$(weight_of "$(id -un)")"
}

run_test "$@"
