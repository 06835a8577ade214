#!/bin/bash
# The CDI file, under Debian's podman.
# labels: programs unsanitized
source "$(dirname "$0")/../system/lib.sh"
source "$(dirname "$0")/../loading/lib.sh"
source "$(dirname "$0")/lib.sh"

# in_podman [FLAG]... -- COMMAND...: runs the command in the folder `image`.
in_podman() {
    local flags=()

    while [[ $1 != -- ]]; do
        flags+=("$1")
        shift
    done
    CONTAINERS_CONF=$PWD/containers.conf podman --storage-driver vfs run --rm --network none "${flags[@]}" \
        --rootfs "$PWD/image" "${@:2}"
}

# The test has its own PID namespace, so /proc has only the test's processes.
has_no_runtime() {
    ! grep -qsxE 'conmon|podman' /proc/[0-9]*/comm
}

test_cdi_file_enrols_a_container() {
    confine_test
    cat >containers.conf <<END
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
runtime = "$(type -P runc)"
conmon_path = ["$(type -P conmon)"]
[network]
network_backend = "cni"
network_config_dir = "$WORK/networks"
cni_plugin_dirs = ["$CNI_PLUGINS"]
END
    make_root image ibv_devinfo rping
    start_daemon
    mkdir /run/cdi
    fairverbs env --cdi --tenant boxed --weight 3 >/run/cdi/fairverbs.json

    expect_output 'hca_id:.fv0' in_podman --device fairverbs/rdma=boxed -- ibv_devinfo
    ! in_podman -- ibv_devinfo -d fv0 2>stderr || fail "a container without the CDI device has fv0"
    grep -qi 'IB device' stderr || fail "ibv_devinfo did not run: $(<stderr)"
    start server in_podman --device fairverbs/rdma=boxed -- rping -s -a 127.0.0.1
    eventually status_shows 'tenant("boxed").weight == 3'

    # After a container ends, conmon starts a podman that cleans up, and that writes to this test's folder.
    CONTAINERS_CONF=$PWD/containers.conf podman --storage-driver vfs kill --all >/dev/null
    finish server any
    eventually has_no_runtime
}

run_test "$@"
