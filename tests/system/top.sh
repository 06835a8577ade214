#!/bin/bash
# fairverbs top, into a pipe and on a terminal.
source "$(dirname "$0")/lib.sh"
source "$(dirname "$0")/inspect-lib.sh"

start_two() {
    start_daemon --link-rate 200Mbit
    start_load heavy --weight 3 --account alice -- --request write:64K --qps 2 --depth 64
    start_load 軽い --account alice -- --request write:4K --depth 1024
}

test_figures_follow_the_tenants() { # labels: serial
    start_two
    eventually has_report_where '(tenant("heavy") | .class == "bulk" and .qps == 4 and .share > 0.7 and .share < 0.8
            and .held > 0.15 and .held < 0.35)
        and (tenant("軽い") | .held > 0.65 and .held < 0.85 and .messages_per_s > 1000)
        and .rate_bps > 190e6 and .rate_bps < 210e6 and .unmanaged == null and .isolation == "engine"
        and (.accounts[] | select(.name == "alice") | .qps == 6 and .share > 0.95)' top
}

# Sixteen requests of 64 KiB take 42 ms on the link, and each request waits for all earlier requests.
test_latency_is_from_post_to_completion() { # labels: serial
    local mode

    for mode in engine window; do
        start_daemon --link-rate 200Mbit --isolation "$mode"
        start_load deep -- --request write:64K --depth 16
        eventually has_report_where 'tenant("deep") | .p50_ns > 33e6 and .p50_ns < 51e6 and .p99_ns >= .p50_ns and .held < 0.1' top
        kill_all_but daemon
        stop daemon
    done
}

# A round trip takes 20 ms on this link.
test_the_latency_target_is_judged_and_follows_a_reload() {
    printf '[daemon]\nisolation = window\nlatency-target = 900ms\n' >fairverbs.conf
    start_daemon --config fairverbs.conf --link-delay 10ms
    expect_output '^latency target 900 ms: no latency tenant is active$' fairverbs top --count 1 --interval 100ms
    start_load probe -- --request write:16 --depth 1 --events
    eventually has_report_where '.latency_target_ns == 900e6 and .latency_target_met == true' top

    sed -i s/900ms/5ms/ fairverbs.conf
    kill -HUP "${PID[daemon]}"
    eventually has_report_where '.latency_target_ns == 5e6 and .latency_target_met == false' top
    eventually top_reports_a_miss

    sed -i s/5ms/none/ fairverbs.conf
    kill -HUP "${PID[daemon]}"
    eventually has_report_where '.latency_target_ns == null and .latency_target_met == null' top
}

top_reports_a_miss() {
    [[ $(fairverbs top --count 1 --interval 300ms) == *'latency target 5.00 ms: MISSED, highest median '*' (probe on fv0'* ]]
}

test_a_cap_holds_back_in_every_mode() { # labels: serial
    local mode

    for mode in engine off window; do
        start_daemon --isolation "$mode"
        start_load capped --max-rate 10Mbit -- --request write:16K --depth 64
        eventually has_report_where 'tenant("capped").held > 0.9' top
        kill_all_but daemon
        stop daemon
    done
}

names() {
    fairverbs top --interval 300ms --count 1 "$@" | awk '/^    / { print $1 }' | xargs
}

is_order() {
    [[ $(names "${@:2}") == "$1" ]]
}

test_a_pipe_gets_one_sorted_report_in_plain_text() { # labels: serial
    start_two
    timeout 60 fairverbs top | cat >plain.log
    ! grep -q $'\e' plain.log || fail "there is an escape in the text"
    expect_equal headings "NAME CLASS BANDWIDTH MESSAGES SHARE QPS HELD P50 P99 P99.9" "$(head -n 1 plain.log | xargs)"
    grep -qE '^fv0 +engine +[0-9]+ Mb/s' plain.log || fail "there is no line for the port"
    eventually is_order "heavy 軽い"
    eventually is_order "軽い heavy" --sort Messages
    expect_equal reports 3 "$(fairverbs top --count 3 --interval 10ms | grep -c '^NAME')"
}

test_wrong_usage_and_absence_are_explained() { # labels: quick
    local command

    for command in top counters; do
        mkdir -p empty
        expect_refusal 1 "no daemon runs" fairverbs "$command" --sysfs-root empty
        expect_refusal 2 "give a time" fairverbs "$command" --interval 1ms
        expect_refusal 2 "give a whole number" fairverbs "$command" --count 0
        expect_refusal 2 "give a folder" fairverbs "$command" --sysfs-root absent
    done
    expect_refusal 2 "give name, class" fairverbs top --sort history
    start_daemon
    expect_refusal 1 "no device 'fv9'" fairverbs top --device fv9
}

test_a_real_port_shows_unmanaged_payload() { # labels: serial
    COMMON_FILES=()
    start_daemon
    # 4 GB in a million packets, each with 78 bytes of headers.
    # shellcheck disable=SC2016 # The variable is jq's.
    expect_change top '(.unmanaged.rate_bps // 0 | near(8 * (4e9 - 78e6) / $s)) and .rate_bps == .unmanaged.rate_bps
        and (.share | near(8 * (4e9 - 78e6) / $s / 100e9)) and .real and .isolation == "window"' \
        counters/port_xmit_data=1000001000 counters/port_xmit_packets=1001000
}

terminal() {
    tmux -S "$WORK/tmux" "$@"
}

# open_terminal LOCALE
open_terminal() {
    start tmux env LC_ALL=C.UTF-8 tmux -u -f /dev/null -S "$WORK/tmux" -D
    eventually test -S tmux
    terminal new-session -d -x 120 -y 12 \
        "LC_ALL=$1 fairverbs top --interval 100ms 2>top.log; echo ended with \$?; exec sleep 60"
}

shows() {
    terminal capture-pane -p >screen.log
    LC_ALL=C.UTF-8 grep -qPz "(?s)$1" screen.log
}

test_a_terminal_sorts_scrolls_and_resizes() { # labels: serial
    start_two
    open_terminal C.UTF-8
    eventually shows 'by bandwidth.*HISTORY.*fv0 +engine.*  alice.*    heavy +bulk[^\n]*[▅▆▇█]{8}.*    軽い +bulk'
    terminal send-keys '>'
    eventually shows 'by messages.*軽い.*heavy'
    terminal send-keys r
    eventually shows 'by messages reversed.*heavy.*軽い'

    terminal resize-window -x 34 -y 4
    terminal send-keys End
    eventually shows '\A[^\n]*\nNAME +BANDWIDTH +MESSAGES\n +heavy [^\n]*b/s[^\n]*\n +軽い [^\n]*/s\n\z'
    terminal resize-window -x 2 -y 1
    eventually shows '\Aby\n\z'
    terminal resize-window -x 120 -y 12
    eventually shows 'P99.9.*fv0.*heavy.*軽い'
    terminal send-keys q
    eventually shows 'ended with 0'
    terminal kill-server
}

test_a_terminal_in_ascii_outlasts_the_daemon() { # labels: serial
    start_two
    open_terminal C
    eventually shows 'heavy +bulk[^\n]*[=+*#]{8}.*    \?+ +bulk'
    kill_all_but tmux
    eventually shows 'no daemon runs'
    start_daemon
    eventually shows 'by bandwidth.*fv0 +engine +0 b/s'
    terminal kill-server
}

run_test "$@"
