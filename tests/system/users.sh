#!/bin/bash
# Several users of one daemon, each under a uid of its own.
source "$(dirname "$0")/users-lib.sh"

test_each_uid_is_an_account_named_after_its_user() { # labels: serial
    start_shared_daemon -- --link-rate 200Mbit
    start_flood "$ALICE" one
    start_flood "$ALICE" two
    start_flood "$(id -u nobody)" lone
    expect_equal accounts "$ALICE $ALICE nobody" "$(status 'tenants[].account' | xargs)"
    expect_share 50 lone one two
}

test_rules_put_users_and_groups_in_accounts() { # labels: quick
    printf '[account lab]\nuid = %s-%s\n[account guests]\ngid = 61500\n' "$ALICE" "$BOB" >rules.conf
    start_shared_daemon -- --config rules.conf
    expect_output '^lab ' as "$BOB" fairverbs account list
    expect_output '^guests ' setpriv --reuid 61003 --regid 61003 --groups 61500 fairverbs account list
    expect_output '^61003 ' as 61003 fairverbs account list
}

test_subordinate_uids_belong_to_their_owners_account() { # labels: quick
    local subordinate

    printf 'nobody:700000:1000\nroot:701000:1000\n%s:702000:1000\ndaemon:1:70000\n' daemon >subuid
    printf '[account lab]\ngid = %s\n' "$(id -g daemon)" >rules.conf
    DAEMON_PREFIX=(unshare --mount sh -c 'mount --bind subuid /etc/subuid && exec "$@"' -)
    [[ -e /etc/subuid ]] || skip "this system has no /etc/subuid"
    start_shared_daemon -- --config rules.conf
    for subordinate in 700000 700999; do
        expect_output '^nobody ' as "$subordinate" fairverbs account list
    done
    expect_output '^lab ' as 702500 fairverbs account list
    expect_output '^703000 ' as 703000 fairverbs account list
    # A real user's uid never counts as a subordinate uid, and root's subordinate uids are not operators.
    expect_output '^nobody ' as "$(id -u nobody)" fairverbs account list
    expect_output '^root ' as 701000 fairverbs account list
    expect_refusal 1 "only root" setpriv --reuid 701000 fairverbs account set root --weight 9
}

test_a_tenant_that_two_users_share_is_captured_by_neither() {
    printf '[account lab]\nuid = %s-%s\n' "$ALICE" "$BOB" >rules.conf
    start_shared_daemon -- --config rules.conf --link-rate 200Mbit
    start idle exec_as "$BOB" fairverbs run --tenant db -- sleep 240
    eventually as "$BOB" fairverbs tenant set db --weight 2 2>/dev/null
    start_flood "$ALICE" db
    expect_no_packets db setpriv --reuid "$BOB"
    expect_refusal 1 "another user has joined 'db'" setpriv --reuid "$BOB" fairverbs fault break --tenant db
    as "$ALICE" fairverbs run --tenant db --max-rate 1Mbit -- true
    expect_equal "the cap" null "$(status 'tenant("db").max_rate_bps')"
}

test_a_user_sees_and_changes_only_their_own() {
    local command

    start_shared_daemon -- --link-rate 200Mbit
    start_flood "$ALICE" hidden
    start_flood "$BOB" own
    for command in status "status --json" "tenant list" "account list --json"; do
        # shellcheck disable=SC2086 # It is several words.
        as "$BOB" fairverbs $command >seen.log
        grep -q "$BOB" seen.log || fail "'$command' hides the user's own"
        ! grep -E "hidden|\b$ALICE\b" seen.log || fail "'$command' shows another's"
    done
    expect_refusal 1 "no tenant 'hidden'" setpriv --reuid "$BOB" fairverbs tenant set hidden --account "$ALICE" --max-rate 1Mbit
    expect_refusal 1 "hidden" setpriv --reuid "$BOB" fairverbs fault break --tenant hidden
    expect_refusal 1 "only root" setpriv --reuid "$BOB" fairverbs account set "$BOB" --weight 9
    expect_refusal 1 "only root" setpriv --reuid "$BOB" fairverbs qos --trust dscp
    expect_refusal 125 "only root" setpriv --reuid "$BOB" fairverbs run --account "$ALICE" -- true
    as "$OWNER" fairverbs tenant set own --max-rate 50Mbit
    expect_refusal 1 "operator has set the max-rate" setpriv --reuid "$BOB" fairverbs tenant set own --max-rate none
    expect_refusal 1 "minimums would add up" setpriv --reuid "$BOB" fairverbs tenant set own --min-rate 1Mbit
    as "$BOB" fairverbs run --tenant own --max-rate 1Gbit -- true
    expect_equal cap 50000000 "$(status 'tenant("own").max_rate_bps')"
    as "$BOB" fairverbs tenant set own --max-rate 20Mbit --weight 3
    expect_equal cap 20000000 "$(status 'tenant("own").max_rate_bps')"
}

test_another_users_keys_and_memory_are_out_of_reach() {
    local told file

    start_shared_daemon --
    start_ready keeper exec_as "$ALICE" fairverbs run -- system-rival keep-secret
    read -ra told <keeper.log
    as "$BOB" fairverbs run -- system-rival use-keys "${told[@]}" || fail "another user's key gave access"
    for file in /proc/{"${PID[keeper]}","${PID[daemon]}"}/{mem,fd/*,map_files/*}; do
        ! as "$BOB" test -r "$file" || fail "$file can be read"
    done
    stop keeper
}

# expect_room_left ROLE RESOURCE PRLIMIT_FLAG...: one user takes as much of a resource as the daemon allows,
# and another user can still work.
expect_room_left() {
    start_shared_daemon "${@:3}" --
    start_ready hoarder exec_as "$BOB" prlimit --nofile=8192 fairverbs run -- system-rival "$1"
    grep -qE "account '$BOB' has [0-9]+ of the daemon's [0-9]+ $2" hoarder.log || fail "no refusal named $2"
    as "$ALICE" fairverbs run -- system-tenant checked 3 >/dev/null || fail "another user cannot work"
    expect_output "^$BOB " fairverbs account list
    stop hoarder
    eventually as "$BOB" fairverbs run -- system-tenant checked 1 >/dev/null
}

test_one_user_cannot_take_all_threads() { # labels: quick
    expect_room_left hoard-connections threads --nproc=64
}

test_one_user_cannot_take_all_descriptors() { # labels: quick
    expect_room_left hoard-channels "file descriptors" --nofile=256
}

test_one_user_cannot_take_all_memory() { # labels: quick
    expect_room_left hoard-qps "bytes of memory" --rss=$((64 << 20))
}

test_one_user_cannot_take_all_multicast_groups() { # labels: quick
    start_shared_daemon --
    start_ready hoarder exec_as "$BOB" fairverbs run -- system-rival hoard-groups
    as "$ALICE" fairverbs run -- system-rival join-groups || fail "another user can join no group"
}

test_one_user_cannot_take_all_descriptors_by_not_reading_replies() { # labels: quick
    expect_room_left hoard-replies "file descriptors" --nofile=256
}

run_test "$@"
