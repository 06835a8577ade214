#!/bin/bash
# Accounts and tenants: their shares, rates, quotas and markings, as commands set them.
source "$(dirname "$0")/policy-lib.sh"

readonly LINK=(--link-rate 200Mbit)

test_more_tenants_weights_and_a_class_gain_an_account_nothing() { # labels: serial
    start_daemon "${LINK[@]}"
    start_load victim --account a --
    start_load one --account b --weight 1000 --class latency -- --processes 2
    start_load two --account b --weight 1000 -- --qps 8 --tos 224
    expect_share 50 victim one two
}

test_weights_and_minimums_act_on_running_traffic() { # labels: serial
    start_daemon "${LINK[@]}"
    fairverbs account set a --weight 3 2>warning.log
    grep -q "no user, rule or binding puts a process in account 'a'" warning.log || fail "an unknown name got no warning"
    start_load first --account a --
    start_load second --account b --
    expect_share 75 first second
    fairverbs account set b --min-rate 120Mbit
    # If the engine loses its core, the link carries less in all. The minimum is served first, so its share
    # can only grow.
    expect_share 60+ second first
}

test_weights_and_minimums_act_through_the_gate() { # labels: serial
    local mode

    for mode in window preempt; do
        rm -rf "$FAIRVERBS_DIR"
        start_daemon --link-rate 100Mbit --isolation "$mode"
        start_load first --account a -- --request write:16K --depth 64
        start_load second --account b -- --request write:16K --depth 64
        fairverbs account set a --weight 3
        eventually has_rate_ratio 2.5 3.5
        fairverbs account set b --min-rate 75Mbit
        eventually has_rate_ratio 0 0.42
        kill_all_but daemon
        stop daemon
    done
}

has_rate_ratio() {
    status_shows "tenant(\"first\").rate_bps / (tenant(\"second\").rate_bps + 1) | . > $1 and . < $2"
}

test_a_tenants_weight_divides_only_its_account() { # labels: serial
    start_daemon "${LINK[@]}"
    start_load light --
    start_load heavy --
    start_load outsider --account other --
    fairverbs tenant set heavy --weight 4
    expect_share 40 heavy light outsider
}

# Neither device has a link rate, so the engine is what the accounts share.
test_a_device_of_its_own_gains_an_account_nothing() { # labels: serial
    start_daemon --device fv0 --device fv1
    start_load first --account a -- --device fv0 --request write:4M --depth 256
    start_load second --account b -- --device fv1 --request write:4M --depth 256
    fairverbs account set a --weight 9
    eventually has_rate_ratio 4 20
    fairverbs account set b --weight 81
    eventually has_rate_ratio 0.05 0.25
}

# A slow machine can only lower a rate. The margin above each cap covers the token bucket's burst.
expect_caps() {
    local kind name

    start_daemon --link-rate 2Gbit --isolation "$1"
    start_load bulk --account a -- --request read:1M --depth 16
    start_load small --account b -- --request send:64 --depth 64 --rnr-timer 1
    for kind in account tenant; do
        [[ $kind == account ]] && name=(a b) || name=(bulk small)
        fairverbs "$kind" set "${name[0]}" --max-rate 20Mbit
        fairverbs "$kind" set "${name[1]}" --max-message-rate 2000
        sleep 0.1
        status_shows 'tenant("bulk").rate_bps < 22e6 and tenant("small").messages_per_s < 2500' ||
            fail "a cap on the $kind did not hold under $1"
        eventually status_shows 'tenant("bulk").rate_bps > 15e6 and tenant("small").messages_per_s > 1500'
        fairverbs "$kind" set "${name[1]}" --max-message-rate default
        eventually status_shows 'tenant("small").messages_per_s > 4000'
        fairverbs "$kind" set "${name[0]}" --max-rate none
        eventually status_shows 'tenant("bulk").rate_bps > 40e6'
    done
}

test_caps_act_at_once_under_engine() { # labels: serial
    expect_caps engine
}

test_caps_act_at_once_under_window() { # labels: serial
    expect_caps window
}

test_caps_act_at_once_under_preempt() { # labels: long serial unsanitized
    expect_caps preempt
}

test_caps_act_at_once_with_isolation_off() { # labels: long serial unsanitized
    expect_caps off
}

# Without isolation, each QP waits for a whole message of every other QP.
test_a_cap_is_reached_beside_large_messages_with_isolation_off() { # labels: serial
    start_daemon --link-rate 2Gbit --isolation off
    start_load capped -- --request write:1M --depth 4 --qps 8
    start_load rival -- --request write:1M --depth 4
    fairverbs tenant set capped --max-rate 200Mbit
    eventually status_shows 'tenant("capped").rate_bps | . > 150e6 and . < 220e6'
}

test_a_class_can_be_pinned() {
    start_daemon "${LINK[@]}"
    start_load job --account a --class latency --
    fairverbs tenant set job --class rate
    expect_equal class rate "$(status 'tenant("job").class')"
    fairverbs tenant set job --class default
    fairverbs account set a --class bulk
    expect_equal class "bulk true" "$(status 'tenant("job") | .class, .class_pinned' | xargs)"
}

test_minimums_that_cannot_all_be_met_are_refused() { # labels: quick
    start_daemon --link-rate 10Gbit
    fairverbs account set root --min-rate 6Gbit
    expect_refusal 1 "add up to 11Gbit.*only 10Gbit" fairverbs account set nobody --min-rate 5Gbit --weight 9
    expect_refusal 1 "min-rate of 6Gbit above its max-rate of 1Gbit" fairverbs account set root --max-rate 1Gbit
    expect_equal "accounts with a weight or a cap" 0 \
        "$(accounts 'map(select(.weight > 1 or .max_rate_bps)) | length')"
    fairverbs account set nobody --min-rate 4Gbit
}

test_quotas_bind_and_are_named() { # labels: quick
    start_daemon
    expect_quotas fv0
}

# expect_xrc_needs QUOTA COUNT
expect_xrc_needs() {
    local program=(fairverbs run --account "$1" -- verbs-xrc fv0 1 'every_holder_*')

    fairverbs account set "$1" "--$1" "$2" 2>/dev/null
    "${program[@]}" >program.log 2>&1 || fail "$1 $2 is too low"
    fairverbs account set "$1" "--$1" $(($2 - 1)) 2>/dev/null
    ! "${program[@]}" >program.log 2>&1 || fail "the program needs less than $1 $2"
    grep -q "$1 quota" program.log || fail "the refusal does not name the quota"
}

# The program has three PDs and two handles of a domain, and two QPs and two handles of a receive QP.
test_xrc_handles_count_against_quotas() { # labels: quick
    start_daemon
    expect_xrc_needs max-pd 5
    expect_xrc_needs max-qp 4
}

test_a_program_that_keeps_meeting_a_quota_does_not_fill_its_log() { # labels: serial
    ! is_sanitized || skip "python3 is not built with the sanitizers"
    start_daemon
    fairverbs account set "$(id -un)" --max-pd 1
    fairverbs run -- python3 -c 'import ctypes
verbs = ctypes.CDLL("libibverbs.so.1")
verbs.ibv_get_device_list.restype = ctypes.POINTER(ctypes.c_void_p)
verbs.ibv_open_device.restype = ctypes.c_void_p
context = verbs.ibv_open_device(ctypes.c_void_p(verbs.ibv_get_device_list(None)[0]))
for _ in range(1001): verbs.ibv_alloc_pd(ctypes.c_void_p(context))' 2>tenant.log
    (($(wc -l <tenant.log) < 30)) || fail "the log has $(wc -l <tenant.log) lines"
    expect_equal "refusals that are printed or counted" 1000 \
        "$(awk '/max-pd quota/ { total += $2 == "left" ? $4 : 1 } END { print total }' tenant.log)"
}

test_markings_are_forced_or_refused() { # labels: quick
    start_daemon
    expect_markings fv0
}

test_the_budget_slows_one_accounts_control_verbs() { # labels: serial
    local start_s=$SECONDS verbs

    start_daemon
    fairverbs account set slow --control-rate 100 2>/dev/null
    verbs=$(fairverbs run --account slow -- fairverbs bench load --storm pd --duration 1s --json | jq '2 * .requests')
    ((verbs > 0 && verbs <= 100 * (SECONDS - start_s + 2))) || fail "it made $verbs verbs"
    fairverbs run --account other -- fairverbs bench load --storm pd --count 2000 >/dev/null
}

has_no_qps() {
    [[ $(accounts 'map(.qps) | add') == 0 ]]
}

test_lists_show_terms_and_holdings() { # labels: quick
    start_daemon "${LINK[@]}"
    fairverbs account set a --max-qp 64 --force-dscp 26 --max-rate 100Mbit 2>/dev/null
    start_load job --account a --weight 2 -- --qps 3
    expect_output '^a +1 +1 +- +100Mbit .* max-qp 6/64, force-dscp 26$' fairverbs account list
    expect_output '^job +a +2 .* running$' fairverbs tenant list
    expect_equal account "6 64 26 100000000" \
        "$(accounts '.[] | select(.name == "a") | .qps, .max_qps, .forced_dscp, .max_rate_bps' | xargs)"
    kill_outright job
    eventually has_no_qps
}

test_enrolment_sets_the_variables_of_an_account_that_requires_the_gate() { # labels: quick
    local show=(printenv NCCL_IB_ADAPTIVE_ROUTING UCX_TLS)

    printf '[account filed]\nRequire-Gate = Yes\n' >gate.conf
    start_daemon --config gate.conf
    fairverbs account set ordered --require-gate yes 2>/dev/null
    stop daemon
    start_daemon --config gate.conf
    expect_output '^ordered .* require-gate yes$' fairverbs account list
    expect_equal "the variables" '1 ^rc_mlx5,dc_mlx5,ud_mlx5' "$(fairverbs run --account filed -- "${show[@]}" | xargs)"
    expect_equal "the user's variables" '1 rc,cuda' \
        "$(NCCL_IB_ADAPTIVE_ROUTING=0 UCX_TLS=rc,cuda fairverbs run --account ordered -- "${show[@]}" | xargs)"
    expect_output '^export NCCL_IB_ADAPTIVE_ROUTING=1$' fairverbs env --account ordered --format slurm
    expect_output '"UCX_TLS=\^rc_mlx5' env UCX_TLS=tcp fairverbs env --account ordered --cdi
    start_load job --account ordered --
    expect_output '^  job +ordered \(gate required\) ' fairverbs status
    status_shows 'tenant("job").requires_gate' || fail "the JSON does not show the term"

    fairverbs account set filed --require-gate no
    expect_equal "another account's variables" "" "$(fairverbs run --account filed -- "${show[@]}" || true)"
    expect_refusal 2 "--require-gate 'maybe'.*yes or no" fairverbs account set filed --require-gate maybe
}

test_bad_commands_get_one_line() { # labels: quick
    expect_refusal 1 "no daemon runs" fairverbs account list
    start_daemon
    expect_refusal 2 "say list, set or" fairverbs account
    expect_refusal 2 "name is missing" fairverbs account set --weight 2
    expect_refusal 2 "say what to set" fairverbs account set a
    expect_refusal 2 "--weight '0'.*1 to 1000" fairverbs account set a --weight 0
    expect_refusal 2 "--max-rate 'fast'.*10Gbit" fairverbs tenant set a --max-rate fast
    expect_refusal 2 "unknown option '--max-qp'" fairverbs tenant set a --max-qp 1
    expect_refusal 2 "patterns" fairverbs account set 'job-*' --weight 2
    expect_refusal 1 "no tenant 'absent'" fairverbs tenant set absent --weight 2
    expect_refusal 1 "no device 'fv9'" fairverbs account list --device fv9
    expect_refusal 1 "only root and the daemon's owner" env FAIRVERBS_ACCOUNT=a fairverbs account set a --weight 2
}

run_test "$@"
