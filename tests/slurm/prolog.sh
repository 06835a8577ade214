#!/bin/bash
# What each task runs as it starts, from the plugin or from a TaskProlog. These tests need no Slurm.
source "$(dirname "$0")/../system/lib.sh"

test_only_variables_that_would_fail_are_dropped() { # labels: quick
    start_daemon
    expect_output '^export LD_PRELOAD=' \
        env FAIRVERBS_{ACCOUNT='a*',ENDPOINT=absent,WAIT=never,CM_DEVICE=fv9,MOVE_PAGES=off} fairverbs env --format slurm
    expect_equal "what is dropped" "ACCOUNT CM_DEVICE ENDPOINT WAIT" "$(sed -n 's/^unset FAIRVERBS_//p' stdout | sort | xargs)"
    expect_equal warnings 4 "$(grep -c 'warning: ignoring FAIRVERBS_' stderr)"
}

test_nobody_waits_for_a_stopped_daemon() { # labels: quick
    start_daemon
    signal STOP daemon
    eventually grep -q '^State:.T' "/proc/${PID[daemon]}/status"
    expect_output '^export LD_PRELOAD=' fairverbs env --format slurm
    grep -q 'warning: the daemon .* is stopped;' stderr || fail "the prolog waited: $(<stderr)"
    expect_refusal 1 'the daemon .* is stopped;' fairverbs status
    signal CONT daemon
}

test_a_task_soon_gives_up_on_a_daemon_that_hangs() { # labels: quick
    mkdir "$FAIRVERBS_DIR"
    start_ready mute python3 -uc 'import socket, time
s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET); s.bind("daemon/socket"); s.listen(); print("ready"); time.sleep(60)'
    expect_output '^export LD_PRELOAD=' fairverbs env --format slurm
    grep -q 'gave no answer for 0.7 s' stderr || fail "the prolog said: $(<stderr)"
}

run_test "$@"
