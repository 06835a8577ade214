#!/bin/bash
# conda-forge's programs, which bring their own rdma-core, and its old glibcs. The tests skip where conda-forge
# cannot be reached.
# labels: programs unsanitized
source "$(dirname "$0")/../conformance/lib.sh"
source "$(dirname "$0")/lib.sh"

# expect_tools [LOADER]...: runs the environment's tools, under that dynamic loader if one is given.
expect_tools() {
    local program

    start_cm_daemon --device fv0
    expect_output "calling init: $CONDA/.*libibverbs.so.1" \
        fairverbs run -- env LD_DEBUG=libs sh -c '"$@" 2>&1' sh "$@" "$CONDA/bin/ibv_devices"
    expect_output 'PORT_ACTIVE' fairverbs run -- "$@" "$CONDA/bin/ibv_devinfo" -v
    expect_equal "what it complains of" "" "$(<stderr)"
    for program in ibv_{rc,ud,srq}_pingpong; do
        run_pair "$@" "$CONDA/bin/$program" -g 1 -c -e -n 50
        grep -q '^50 iters in' pair.log || fail "$program gave no result"
        ! grep -q 'invalid data' pair-server.log || fail "$program got a wrong payload"
    done
}

expect_rping() {
    start server "${RUN[@]}" "$@" "$CONDA/bin/rping" -s -a 127.0.0.1 -C 5 -V
    eventually has_been_served "$@" "$CONDA/bin/rping" -c -a 127.0.0.1 -C 5 -V
    finish server
}

test_tools_of_rdma_core_65() {
    use_newest_conda
    expect_overrides "$CONDA/lib/libibverbs.so.1"
    expect_tools
    expect_rping
}

test_our_structs_match_rdma_core_65() {
    use_newest_conda
    compile check.so -I "$CONDA/include" -I "$HERE/../../src" <<'END'
#include "tenant/shim/newer_verbs.h"
#define SAME(ours, theirs) \
    _Static_assert(offsetof(struct mr_request, ours) == offsetof(struct ibv_mr_init_attr, theirs), #ours);
SAME(length, length) SAME(access, access) SAME(mask, comp_mask) SAME(iova, iova) SAME(addr, addr)
SAME(fd, fd) SAME(fd_offset, fd_offset) SAME(dmah, dmah) SAME(buf, buf)
#define BIT(name) _Static_assert((int)MR_REQUEST_##name == (int)IBV_REG_MR_MASK_##name, #name);
BIT(IOVA) BIT(ADDR) BIT(FD) BIT(FD_OFFSET) BIT(DMAH) BIT(BUF)
END
}

# expect_old_system SYSROOT: runs rdma-core 28's tools on the glibc of that environment.
expect_old_system() {
    local glibc=$1/x86_64-conda-linux-gnu/sysroot/lib64

    expect_tools "$glibc/ld-linux-x86-64.so.2" --library-path "$glibc"
    expect_rping "$glibc/ld-linux-x86-64.so.2" --library-path "$glibc"
    # getconf links neither libdl nor libpthread. The constructor runs before ours, and its dlerror() makes
    # the first call of our allocator hooks.
    compile early.so -nostdlib <<'END'
#include <dlfcn.h>
#include <stdio.h>
__attribute__((constructor)) static void early(void) { dlopen("absent.so", RTLD_NOW); puts(dlerror()); }
END
    # shellcheck disable=SC2016 # The inner shell expands them.
    expect_output '^absent.so: cannot open' fairverbs run -- sh -c 'LD_PRELOAD=$LD_PRELOAD:./early.so exec "$@"' sh \
        "$glibc/ld-linux-x86-64.so.2" --library-path "$glibc" "$glibc/../usr/bin/getconf" PAGESIZE
}

test_tools_of_rdma_core_28_on_glibc_2_17() {
    use_oldest_conda
    expect_old_system "$CONDA"
}

test_tools_of_rdma_core_28_on_glibc_2_28() {
    use_conda glibc-2.28 sysroot_linux-64=2.28
    use_oldest_conda
    expect_old_system "$BUILD/conda/glibc-2.28"
}

# expect_ring VARIABLE=VALUE...: each of two ranks sends four messages of each size, all of them over RDMA.
expect_ring() {
    use_newest_conda
    cc -O2 -o mpi-ring "$HERE/mpi_ring.c" -I "$CONDA/include" -L "$CONDA/lib" -Wl,-rpath,"$CONDA/lib" -lmpi
    start_cm_daemon --device fv0
    start mpi env "$@" MPIR_CVAR_NOLOCAL=1 "MPIEXEC_TIMEOUT=$PATIENCE_S" fairverbs run --require-traffic=8M -- \
        "$CONDA/bin/mpiexec" -launcher fork -hosts 127.0.0.1 -iface lo -n 2 ./mpi-ring 16 5000 1048576
    finish mpi
    grep -qx "all data is right at 2 ranks" mpi.log || fail "the exchange did not end"
}

test_mpich_over_ucx() {
    expect_ring MPIR_CVAR_CH4_NETMOD=ucx "UCX_TLS=$UCX_VERBS" UCX_NET_DEVICES=fv0:1
}

test_mpich_over_libfabric() {
    expect_ring MPIR_CVAR_CH4_NETMOD=ofi 'FI_PROVIDER=verbs;ofi_rxm'
}

test_ucx_loads_every_module() {
    use_newest_conda
    start_daemon
    expect_output 'Connection manager: rdmacm' fairverbs run -- "$CONDA/bin/ucx_info" -d
    export UCX_TLS=$UCX_VERBS UCX_NET_DEVICES=fv0:1
    CLIENT_FLAGS=(-t tag_bw -s 1048576 -n 50 -w 5 -f)
    run_pair "$CONDA/bin/ucx_perftest"
    grep -qE '^ +50 +[0-9.]+ ' pair.log || fail "ucx_perftest gave no result"
}

test_mpich_over_libfabric_on_demand() {
    expect_ring MPIR_CVAR_CH4_NETMOD=ofi 'FI_PROVIDER=verbs;ofi_rxm' FI_VERBS_USE_ODP=1
}

# UCX asks netlink about each device, and fences its puts. With -B it registers its buffers on demand.
test_ucx_puts_without_an_error() {
    local flags

    use_newest_conda
    start_daemon
    export UCX_TLS=$UCX_VERBS UCX_NET_DEVICES=fv0:1
    for flags in -f -fB; do
        CLIENT_FLAGS=(-t ucp_put_bw -s 1048576 -n 50 -w 5 "$flags")
        run_pair "$CONDA/bin/ucx_perftest"
        grep -qE '^ +50 +[0-9.]+ ' pair.log || fail "ucx_perftest gave no result"
        ! grep -E 'UCX +(ERROR|WARN)' pair.log pair-server.log || fail "UCX complained"
    done
}

# Debian's perftest is linked with libmlx5 and libefa, which need the private ABI of their own libibverbs.
test_debians_perftest_on_rdma_core_65() {
    use_newest_conda
    start_daemon
    run_pair env "LD_LIBRARY_PATH=$CONDA/lib" ib_write_lat -F -n 20
    grep -qE '^ *2 +20 ' pair.log || fail "ib_write_lat gave no result"
}

run_test "$@"
