#!/bin/bash
# Software devices in /sys and /dev, from C, Python and the shell.
# shellcheck disable=SC2016 # The tenant's shell expands its own scripts.
source "$(dirname "$0")/../system/lib.sh"

readonly CLASS=/sys/class/infiniband

# expect_output EXPECTED SCRIPT: runs the script in bash under `fairverbs run`, and compares its output,
# joined into one line. This replaces the library's function of the same name.
expect_output() {
    local output

    output=$("${STOCK[@]}" "${AS_USER[@]}" "${HOST[@]}" fairverbs run -- bash -ec "$2") ||
        fail "$2: failed"
    expect_equal "$2" "$1" "$(xargs <<<"$output")"
}

# Sets HOST to a command prefix under which /sys/class is a mock with one real device.
mock_real_device() {
    HOST=(unshare --map-root-user --mount sh -ec '
        mount -t tmpfs none /sys/class
        mkdir -p /sys/class/infiniband/mock0/ports/1 /sys/class/infiniband_verbs /sys/class/net/lo
        echo kernel >/sys/class/infiniband/mock0/node_desc
        exec "$@"' -)
    "${HOST[@]}" true || skip "there are no mount namespaces here"
}

test_c_programs_see_the_devices() { # labels: quick
    start_daemon --device fv0 --device mlx5_99
    fairverbs run -- cm-sysfs fv0
    fairverbs run -- cm-sysfs mlx5_99
}

test_shell_scripts_see_the_devices() { # labels: quick
    become_ordinary_user
    start_daemon --device soft0 --device soft1 --link-rate 25Gbit
    expect_output "soft0 soft1" "ls $CLASS | grep soft"
    expect_output "lo lo" "cat $CLASS/soft*/ports/1/gid_attrs/ndevs/0"
    expect_output "lo" "ls $CLASS/soft1/device/net/"
    expect_output "25 Gb/sec (1X EDR)" "cd $CLASS/soft0/ports; read -r rate <1/rate; echo \$rate"
    expect_output "4" "find $CLASS/soft0/ -path '*/types/*' | wc -l"
    expect_output "/sys/devices/virtual/infiniband/soft1" "realpath $CLASS/soft1"
    expect_output "" "test -e $CLASS/soft0 -a ! -e $CLASS/soft2 -a -c /dev/infiniband/rdma_cm"
    expect_output "" "sh -c '[ -d $CLASS/soft0/ports/1 ]'; ls -lR $CLASS/soft0/ 2>&1 >/dev/null"
}

test_python_sees_the_devices() { # labels: quick
    start_daemon --device soft0
    "${STOCK[@]}" fairverbs run -- /usr/bin/python3 - <<'END'
import glob, os, pathlib

root = pathlib.Path("/sys/class/infiniband")
assert "soft0" in os.listdir(root)
assert (root / "soft0/ports/1/link_layer").read_text() == "Ethernet\n"
assert (root / "soft0/ports/1/counters/port_rcv_data").read_text() == "0\n"
assert (root / "soft0/../..").resolve() == pathlib.Path("/sys/devices/virtual")
assert os.listdir(root / "soft0/device/net") == ["lo"]
assert len(glob.glob("/sys/class/infiniband/soft*/ports/*/gid_attrs/types/*")) == 4
assert pathlib.Path("/dev/infiniband/uverbs26112").is_char_device()
END
}

test_counters_outlast_their_tenants() {
    local port=$CLASS/soft0/ports/1

    start_daemon --device soft0 --device soft1
    expect_output "0 0" "cat $port/hw_counters/requests $port/counters/port_xmit_data"
    run_pair ib_write_bw -F -d soft0 -s 4096 -n 100
    eventually status_shows 'tenants == []'
    expect_output "100 102400" "cat $port/hw_counters/requests $port/counters/port_xmit_data"
    expect_output "409600" "cd $port; cat hw_counters/target_bytes"
    expect_output "0" "cat $CLASS/soft1/ports/1/hw_counters/requests"
}

test_real_devices_stay_visible() { # labels: quick
    mock_real_device
    start_daemon --device soft0 --device mock0
    expect_output "mock0 soft0" "ls $CLASS"
    expect_output "kernel fairverbs" "cat $CLASS/*/node_desc"
    "${HOST[@]}" fairverbs run -- cm-sysfs soft0
}

test_software_devices_are_not_taken_for_real_ones() { # labels: quick
    [[ ! -e $CLASS ]] || skip "this host has real devices"
    # The system's libibverbs would give a device of this name to its Soft-RoCE driver.
    start_daemon --device rxe0
    expect_output "1" "IBV_SHOW_WARNINGS=1 ibv_devices 2>&1 | grep -c 'rxe0\|arning'"
    # Starting a private daemon beside real devices prints a warning.
    expect_output "fv0" "FAIRVERBS_DIR=$PWD/inner fairverbs run ls $CLASS 2>&1"
    kill "$(FAIRVERBS_DIR=$PWD/inner status .daemon_pid)"
    eventually test ! -e inner/socket
}

test_tree_leaves_with_the_daemon_and_replaces_a_dead_ones() { # labels: quick
    start_daemon --device soft0
    kill_outright daemon
    start_daemon --device soft1
    expect_output "soft1" "ls $CLASS | grep soft"
    stop daemon
    expect_equal "what is left" lock "$(ls -A "$FAIRVERBS_DIR")"
}

test_library_links_and_exports_only_what_libc_has() { # labels: quick
    local library=$BUILD/lib/fairverbs/libfairverbs-libc.so libc

    libc=$(ldd "$library" | awk '$1 == "libc.so.6" { print $3 }')
    nm -D --defined-only -j --without-symbol-versions "$library" | sort -u >ours
    nm -D --defined-only -j --without-symbol-versions "$libc" | sort -u >libcs
    grep -qx open ours || fail "the exports were not understood"
    expect_equal "what libc lacks" "" "$(comm -23 ours libcs | xargs)"
    # Whichever allocator supplies malloc() must get the blocks back.
    expect_equal "its own calls that another library could take" "free realloc" \
        "$(readelf --relocs --wide "$library" | awk '/_SLOT|GLOB_DAT/ && $4 !~ /^0+$/ { print $5 }' | sort | xargs)"
    expect_equal "what it links" "libc.so.6 libfairverbs-glibc.so" "$(readelf --dynamic "$library" |
        sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' | grep -v '^lib\(a\|ub\)san\|^ld-linux' | sort | xargs)"
}

HOST=()
run_test "$@"
