#!/bin/bash
# `fairverbs bench isolation` on one host. The link is so slow that the machine's speed cannot matter.
HERE=$(dirname "$(realpath "$0")")
source "$HERE/lib.sh"

readonly ONE_PAIR=(--victim large_bw_ib_write_bw.sh --attacker BW-1MB_ib_write_bw --sample-time 100ms)
readonly MANY_PAIRS=(--victim large_bw_ib_write_bw --attacker "BW-1MB_ib_write_bw,PU-all,PCIe-all,BW-all" --sample-time 50ms --repeat 1)

count_listed() {
    fairverbs bench isolation --list --json "${@:2}" | jq ".$1 | length"
}

test_the_catalogue_has_huskys_cases_under_its_names() {
    expect_equal "victims, attackers and families" "21 52 6 4 14 28" "$({
        count_listed victims --victim husky
        count_listed attackers --attacker husky
        for family in BW PCIe PU Cache; do count_listed attackers --attacker "$family-all"; done
    } | xargs)"
    expect_equal "named cases" 4 "$(count_listed attackers --attacker \
        BW-4KB_ib_read_bw.sh,PU-request_cas_backward.sh,Cache-ctrl_num_pd_sender.sh,Cache-access_mr_all_s.sh)"
    expect_output '^victim +te_many_mr_r_1_512.sh +--request read:512 --processes 16 --qps 6 --mrs 16' \
        fairverbs bench isolation --list
}

has_left_nothing() {
    status_shows 'tenants | length == 0'
}

test_it_passes_under_engine_with_the_running_daemon() { # labels: serial
    start_daemon --link-rate 1Gbit
    fairverbs bench isolation "${ONE_PAIR[@]}" --alpha 0.3 --json --html page.html >report.json 2>matrix.log
    expect_equal verdict "met,its share,3,missed" \
        "$(jq -r '.rows[] | [.verdict, .baseline.name, (.figure.samples_bps | length), .control.verdict] | join(",")' report.json)"
    grep -q "running daemon.*s, between two accounts" page.html
    grep -q "no PCIe bus" page.html
    grep -q "Shares over time" page.html
    eventually has_left_nothing
}

test_it_fails_with_isolation_off() { # labels: unsanitized
    local status=0

    fairverbs bench isolation "${ONE_PAIR[@]}" --victim latency_write --isolation off --link-rate 1Gbit >table.log 2>matrix.log || status=$?
    expect_equal "status and misses" "1 2" "$status $(grep -c MISSED table.log)"
}

verdicts() {
    jq -r '[.rows[].verdict] | join(",")' report.json
}

# Without isolation, each victim waits for 16 messages of 1 MiB, which takes 300 times its latency alone.
test_the_default_port_is_slowed_and_has_a_control() { # labels: long serial unsanitized
    fairverbs bench isolation --victim latency_write,late_write --attacker BW-1MB_ib_write_bw,PU-RNR_RC-RNR-longms \
        --latency-factor 50 --json >report.json 2>matrix.log
    expect_equal verdicts "met,met,not contested,not contested" "$(verdicts)"
    expect_equal "samples of each pair" "3 3 3 3" "$(jq '.rows[].figure.samples_ns | length' report.json | xargs)"
    jq -e '(.about.isolation | contains("connectx6/100")) and .rows[0].p99_alone_ns > 300000 and
        .rows[0].p99_ns > 300000 and .rows[1].control.ratio > 50' report.json >/dev/null || fail "wrong report: $(<report.json)"
}

# The attacker spins, and has to share its only core with the device.
test_loads_that_lack_cores_get_no_verdict() { # labels: long serial unsanitized
    local status=0 first_core

    first_core=$(taskset -cp $$ | grep -oP ': \K\d+')
    taskset -c "$first_core" fairverbs bench isolation --victim large_bw_ib_write_bw --attacker-load '--storm doorbell --threads 8' \
        --link-rate 1Gbit --alpha 0.001 --json >report.json 2>matrix.log || status=$?
    expect_equal "status and verdict" "1 cannot judge" "$status $(verdicts)"
    grep -q -- "--profile connectx6/100" report.json || fail "no profile was suggested"
}

test_a_case_that_cannot_be_set_up_is_a_failure() {
    local status=0

    start_daemon --link-rate 1Gbit
    fairverbs account set bench-attacker --max-qp 8 2>/dev/null
    fairverbs bench isolation "${ONE_PAIR[@]}" --json >report.json 2>matrix.log || status=$?
    expect_equal "status and verdict" "1 failed" "$status $(jq -r '.rows[].verdict' report.json)"
    grep -q "max-qp quota of 8" matrix.log || fail "the cause was not shown"
}

test_it_stops_if_no_victim_runs_alone() {
    local status=0

    start_daemon
    fairverbs bench isolation --device absent >report 2>matrix.log || status=$?
    expect_equal "status and report" 1 "$status$(<report)"
    grep -q "there is no device absent" matrix.log || fail "the cause was not shown"
}

has_reached() {
    expect_running matrix
    grep -q "^fairverbs: \[$1/" matrix.log
}

# Before the run resumes, the test replaces the journal with journal-v1.jsonl. That file's only pair is a miss
# that no real run would measure, which shows that the pair was not measured again.
test_ctrl_c_ends_its_own_processes_and_the_run_resumes() { # labels: long unsanitized
    export XDG_STATE_HOME=$PWD/state
    start_daemon --link-rate 10Gbit
    start_load bystander -- --message-rate 10
    start matrix env --default-signal=INT fairverbs bench isolation "${MANY_PAIRS[@]}"
    eventually has_reached 2
    signal INT matrix
    finish matrix 130
    grep -q 'left$' matrix.log || fail "no time left was shown"
    eventually status_shows '[tenants[].name] == ["bystander"]'
    expect_running bystander
    grep -q 'attacked BW-1MB_ib_write_bw' state/fairverbs/*.jsonl || fail "a finished pair was not kept"

    cp "$HERE/journal-v1.jsonl" state/fairverbs/*.jsonl
    ! fairverbs bench isolation "${MANY_PAIRS[@]}" --json >report.json 2>resumed.log || fail "a miss passed"
    expect_equal "the stored pair, and those that were measured" "missed 524288 24" \
        "$(jq -r '(.rows[0] | .verdict, .figure.median_bps), (.rows | map(select(.verdict != "failed")) | length)' report.json | xargs)"
    expect_equal "journals left" "" "$(ls state/fairverbs)"
}

test_a_search_prints_the_command_that_repeats_its_find() {
    local repeat

    fairverbs bench isolation --search 2 --victim large_bw_ib_write_bw --attacker PU-RNR_UC-RNR --link-rate 10Gbit \
        --sample-time 20ms --alpha 0.001 --json >found.json 2>search.log || true
    expect_equal rows "PU-RNR_UC-RNR.sh found" "$(jq -r '.rows[] | select(.verdict != "failed").case' found.json | xargs)"
    repeat=$(jq -r .repeat_command found.json)
    [[ $repeat == *"--link-rate 10Gbit"* ]] || fail "the command lacks the link: $repeat"
    expect_equal load "$(jq -r .found_load found.json)" "$(sh -c "$repeat --list --json" | jq -r '.attackers[].load')"
}

test_scripts_replace_only_their_own() {
    start_daemon
    mkdir -p 'my cases/victim'
    echo precious >'my cases/notes'
    echo precious >'my cases/victim/latency_read.sh'
    expect_refusal 1 "latency_read.sh is not a script of ours" fairverbs bench isolation --write-scripts --directory 'my cases'
    expect_equal files 2 "$(find 'my cases' -type f | wc -l)"
    rm 'my cases/victim/latency_read.sh'
    fairverbs bench isolation --write-scripts --directory 'my cases' >/dev/null
    expect_output "26 victims and 68 attackers" fairverbs bench isolation --write-scripts --directory 'my cases'
    expect_equal notes precious "$(<'my cases/notes')"
    start bench-attacker 'my cases/attacker/BW/BW-1MB_ib_read_bw.sh'
    eventually has_made_requests bench-attacker 10
}

expect_bad_config() {
    echo "$1" >husky.json
    expect_refusal 1 "husky.json$2" fairverbs bench isolation --config husky.json --list
}

test_bad_choices_get_one_line() {
    expect_refusal 2 "no attacker is named 'BW-2MB'" fairverbs bench isolation --attacker BW-2MB
    expect_refusal 2 "--alpha '80'" fairverbs bench isolation --alpha 80
    expect_refusal 2 "no option '--qp'" fairverbs bench isolation --attacker-load '--qp 1'
    expect_refusal 2 "--launcher needs --config" fairverbs bench isolation --launcher 'sh -c'
    expect_bad_config '{"Alpha": 0.8,}' ':1: '
    expect_bad_config '{"Alpha": 0.8}' ': VictimMgmtIpList is missing'
    expect_bad_config '{"VictimGid": 1.5}' ': VictimGid: give a whole number'
    expect_bad_config '{"VictimMgmtIpList": ["-oProxyCommand", "b"]}' ': VictimMgmtIpList: give two'
    expect_bad_config '{"VictimUserName": "a; b"}' ': VictimUserName: give a name'
}

run_test "$@"
