#!/bin/bash
# Programs that would bypass the gate or post what it cannot split, without require-gate and with it.
source "$(dirname "$0")/lib.sh"

# UCX would take over mmap, which the rig needs for the doorbell pages. UCX then has no registration cache, and
# would avoid rendezvous. The card has no CQEs of 128 bytes, which UCX wants for inline responses.
export UCX_MEM_EVENTS=n UCX_RNDV_THRESH=64K UCX_IB_TX_INLINE_RESP=0 UCX_IB_RX_INLINE=0

start_with_strict_account() {
    start_gated_card
    fairverbs account set strict --require-gate yes 2>/dev/null
}

test_program_that_reads_its_cq_directly_never_misses_a_completion() {
    start_gated_card
    PROGRAM=mlx5-direct expect_passes cq_is_read_directly fairverbs run --
    expect_equal "warnings" 2 "$(grep -c "a QP on $DEVICE is not isolated" cq_is_read_directly.log)"
    expect_passes cq_is_exposed_by_a_late_lookup fairverbs run --
    grep -q 'before creating the QPs' cq_is_exposed_by_a_late_lookup.log || fail "the refusal has no advice"
}

test_only_an_account_that_requires_the_gate_is_refused() {
    local PROGRAM=mlx5-direct test

    start_with_strict_account
    expect_passes every_bypass_is_open fairverbs run --account lax --
    expect_passes every_bypass_is_refused run_shaped --account strict --
    expect_passes devx_context_is_refused fairverbs run --account strict --
    expect_passes devx_qp_is_refused fairverbs run --account strict --
    for test in every_bypass devx_context devx_qp; do
        expect_equal "$test's refusals" 1 "$(grep -c 'account has require-gate' ${test}_is_refused.log)"
    done
}

test_large_writes_of_nccl_are_split_if_the_gate_is_required() {
    start_with_strict_account
    hold_tenant whole --account lax
    fairverbs run --tenant whole --account lax -- system-late-loader libibverbs.so "$DEVICE" immediate
    eventually has_counted whole request_bytes $((2 ** 20 - 1))
    expect_equal "split requests" 0 "$(counter whole split_requests)"
    run_shaped --account strict -- system-late-loader libibverbs.so "$DEVICE" immediate
}

# expect_transports LIST COMMAND...
expect_transports() {
    expect_equal "UCX's transports" "$1" "$("${@:2}" ucx_info -d | awk '/Transport: .._/ { print $3 }' | sort | xargs)"
}

test_ucx_falls_back_to_verbs_if_the_gate_is_required() { # labels: programs unsanitized
    start_with_strict_account
    expect_transports "rc_mlx5 rc_verbs ud_mlx5 ud_verbs" fairverbs run --account lax --
    # The refusals must be enough, because a job may replace the variables.
    expect_transports "rc_verbs ud_verbs" fairverbs run --account strict -- env -u UCX_TLS -u UCX_IB_MLX5_DEVX
    hold_tenant pair-server --account strict
    FAIRVERBS_ACCOUNT=strict UCX_TLS=ib run_pair ucx_perftest -t tag_bw -s 1048576 -n 5 -w 1 -f
    expect_shaped pair-server # The receiver READs the message.
}

test_ucx_runs_on_either_transport_if_the_gate_is_not_required() { # labels: programs unsanitized
    start_gated_card
    hold_tenant pair-server
    UCX_TLS=rc_mlx5,ud_mlx5 run_pair ucx_perftest -t tag_bw -s 1048576 -n 5 -w 1 -f
    grep -q "a QP on $DEVICE is not isolated" pair.log || fail "the bypass got no warning"
    UCX_TLS=rc_verbs,ud_verbs run_pair ucx_perftest -t tag_bw -s 1048576 -n 5 -w 1 -f
    expect_shaped pair-server # The receiver READs the message.
}

# UCX opens rdma_cm to see whether the kernel has one. The rig's kernel has none.
test_probe_for_a_missing_rdma_cm_gets_only_the_kernels_error() {
    start_gated_card
    expect_refusal 1 '^cat: .*No such file' "${STOCK[@]}" fairverbs run -- env LC_ALL=C cat /dev/infiniband/rdma_cm
}

enter_rig "$@"
run_test "$@"
