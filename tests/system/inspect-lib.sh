# shellcheck shell=bash
# Helpers for tests of `fairverbs top`, `counters` and `doctor`. Source this after system/lib.sh.

# write_files FOLDER NAME=TEXT...
write_files() {
    local each

    for each in "${@:2}"; do
        mkdir -p "$1/$(dirname "${each%%=*}")"
        echo "${each#*=}" >"$1/${each%%=*}"
    done
}

# make_mlx5 TREE [NAME=TEXT]...: writes a mock sysfs tree with the device mlx5_0. Each NAME is a further file,
# relative to the folder of the device's port.
make_mlx5() {
    local device=$1/class/infiniband/mlx5_0 zeros=0000:0000:0000:0000

    write_files "$device/device" {current,max}_link_speed='16.0 GT/s PCIe' {current,max}_link_width=16
    write_files "$device/ports/1" state='4: ACTIVE' link_layer=Ethernet rate='100 Gb/sec (2X HDR)' \
        counters/port_{xmit,rcv}_{data,packets}=1000 counters/symbol_error='N/A (no PMA)' \
        hw_counters/{out_of_buffer,packet_seq_err,rp_cnp_handled,rx_write_requests}=7 hw_counters/lifespan=10 \
        gids/{0,1}=fe80:0000:0000:0000:0200:5eff:fe00:5301 gids/{2,3}=$zeros:0000:ffff:c000:0201 \
        gids/4=$zeros:$zeros gid_attrs/types/{0,2}='IB/RoCE v1' gid_attrs/types/{1,3}='RoCE v2' \
        gid_attrs/ndevs/{0,1,2,3}=made-up0 "${@:2}"
}

has_reports() {
    expect_running reports
    jq -es "$1" reports.log >/dev/null 2>&1
}

# expect_change COMMAND CONDITION NAME=TEXT...: runs `fairverbs COMMAND` on a mock sysfs, and changes the
# named files atomically between two readings. The port's report for that interval must meet the jq condition,
# in which $s is the interval in seconds. COMMON_FILES has files for both versions of the tree.
expect_change() {
    rm -rf before after sys
    make_mlx5 before "${COMMON_FILES[@]}"
    make_mlx5 after "${COMMON_FILES[@]}" "${@:3}"
    ln -s before sys
    start reports fairverbs "$1" --sysfs-root sys --device mlx5_0 --interval 400ms --json
    eventually has_reports 'length > 0'
    ln -s after next
    mv -T next sys
    within 10 has_reports "def near(\$x): . > 0.999 * \$x and . < 1.001 * \$x;
        any((.interval_ns / 1e9) as \$s | .ports[0] | $2)"
    kill_outright reports
}

# has_report_where CONDITION COMMAND...: takes one report from `fairverbs COMMAND`, and tests its first port
# against the jq condition.
has_report_where() {
    fairverbs "${@:2}" --interval 300ms --count 1 --json >report.log || fail "fairverbs $2 failed"
    jq -e 'def tenant($name): .accounts[].tenants[] | select(.name == $name); .ports[0] | '"$1" report.log >/dev/null
}

# doctor STATUS [FLAG]...: runs `fairverbs doctor`, checks its exit status, and writes one line for each
# finding to findings.log.
doctor() {
    local status=0

    "${AS_USER[@]}" fairverbs doctor --json "${@:2}" >doctor.json 2>doctor.log || status=$?
    jq -r '.findings[] | "\(.topic) \(.severity) \(.text) / \(.remedy)"' doctor.json >findings.log
    expect_equal "the doctor's exit status" "$1" "$status"
    ! grep -E '^[^ ]+ (note|warning|problem) .* / null$' findings.log || fail "that has no remedy"
}

expect_finding() {
    grep -qE -- "$1" findings.log || fail "the doctor did not find '$1'"
}
