#!/bin/bash
# A program's own libibverbs and libmlx5 drive the card, behind the gate and under quotas.
source "$(dirname "$0")/lib.sh"
source "$(dirname "$0")/../loading/lib.sh"

test_only_what_was_charged_is_refunded() {
    start_card
    start_with_gate off
    fairverbs account set tight --max-pd 12 2>/dev/null
    fairverbs run --account tight -- system-accounted "$DEVICE" 0 quota_ignores_parent_domains &>quotas.log ||
        fail "the quota did not hold"
    grep -qF 'OK ] quota_ignores_parent_domains' quotas.log || fail "the test did not run"
}

test_renamed_libraries_are_gated() { # labels: programs
    rename_into wheel "$BUILD/tests/mlx5-programs"
    start_gated_card
    PATH=$PWD/wheel:$PATH expect_passes vendor_qp_is_posted_through_ibv_wr run_shaped --
}

test_each_copy_of_libibverbs_serves_its_own_callers() { # labels: programs
    compile driver.so -libverbs -Wl,--no-as-needed -lmlx5 <<'END'
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>
static struct ibv_device *device;
int list(void) { return !(device = *ibv_get_device_list(NULL)); }
int show(void)
{
    struct ibv_context *context = ibv_open_device(device);
    Dl_info provider;
    dladdr(context->ops.post_srq_recv, &provider);
    return printf("%s %d\n", basename(provider.dli_fname), ibv_dealloc_pd(ibv_alloc_pd(context)));
}
END
    rename_into wheel driver.so
    start_card
    start_with_gate window
    expect_equal "the providers" "libmlx5-0a1b2c3d.so.1 0 libmlx5.so.1 0" \
        "$("${STOCK[@]}" fairverbs run -- /usr/bin/python3 -c '
import ctypes
modules = [ctypes.CDLL(path) for path in ("wheel/driver.so", "./driver.so")]
assert [module.list() for module in modules] == [0, 0]
[module.show() for module in modules]' | xargs)"
}

test_static_libibverbs_gets_one_line() {
    compile program -DRDMA_STATIC_PROVIDERS=mlx5 -l:lib{mlx5,ibverbs}.a -lnl-route-3 -lnl-3 <<'END'
#include <infiniband/verbs.h>
int main(void) { return !ibv_alloc_pd(ibv_open_device(*ibv_get_device_list(NULL))); }
END
    start_card
    start_with_gate window
    expect_refusal 0 'statically linked libibverbs.*not isolated' "${STOCK[@]}" fairverbs run -- ./program
}

test_rdma_core_65_is_gated_and_counted() { # labels: programs unsanitized
    use_newest_conda
    start_gated_card
    expect_passes vendor_qp_is_posted_through_ibv_wr run_shaped -- env "LD_LIBRARY_PATH=$CONDA/lib"
    expect_newer_verbs "$DEVICE" env "LD_LIBRARY_PATH=$CONDA/lib"
}

test_rdma_core_28_is_gated() { # labels: programs unsanitized
    use_oldest_conda
    start_gated_card
    run_shaped -- env "LD_LIBRARY_PATH=$CONDA/lib" system-late-loader libibverbs.so "$DEVICE"
    run_pair "$CONDA/bin/ibv_rc_pingpong" -N -c -n 20
}

enter_rig "$@"
run_test "$@"
