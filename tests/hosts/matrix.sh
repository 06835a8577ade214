#!/bin/bash
# `fairverbs bench isolation` between two hosts, from Husky's configuration.
source "$(dirname "$0")/lib.sh"
source "$(dirname "$0")/ssh.sh"

readonly CASES=(--victim large_bw_ib_read_bw --attacker "BW-1MB_ib_write_bw,Cache-ctrl_num_receiver"
    --sample-time 100ms --repeat 1 --json)

# write_config SENDER RECEIVER: the arguments are the hosts' names for the launcher. The monitored counter is
# a veth's, which counts only while GRO is on.
write_config() {
    local side tos=0

    for side in Victim Attacker; do
        jq -n --arg side "$side" --arg user "$(id -un)" --argjson tos $((tos += 32)) --args '
            {UserName: $user, MgmtIpList: $ARGS.positional[:2], DataIpList: $ARGS.positional[2:],
             Device: "fv0", Gid: 3, Tos: $tos, Port: (21000 + $tos)} | with_entries(.key |= $side + .)' \
            "$1" "$2" "${IPV4[a]}" "${IPV4[b]}"
    done | jq -s 'add + {Alpha: 0.01, Directory: "cases", MonitorKey: "rx_queue_0_xdp", Verbose: false}' |
        sed 's/$/\r/' >husky.json
}

start_hosts() {
    cable a b
    start_daemon_on a --link-rate 500Mbit
    start_daemon_on b --link-rate 500Mbit
}

has_no_tenants() {
    [[ $(status_on a 'tenants | length') == 0 && $(status_on b 'tenants | length') == 0 ]]
}

# Both hosts share this machine's cores, which may be too few for a verdict.
count_passing_rows() {
    jq '.rows | map(select((.verdict == "met" or .verdict == "cannot judge") and .ratio >= .target.min_ratio)) | length' report.json
}

test_a_launcher_starts_each_side_and_counters_are_judged_too() { # labels: long
    start_hosts
    on a ethtool -K eth0 gro on tso off gso off tx-udp-segmentation off
    on b ethtool -K eth0 gro on tso off gso off tx-udp-segmentation off
    write_config a b
    fairverbs bench isolation --config husky.json --launcher 'on {host} sh -c' "${CASES[@]}" >report.json 2>matrix.log || true
    expect_equal "rows within their target" 6 "$(count_passing_rows)"
    expect_equal target 0.01 "$(jq '.rows[0].target.min_ratio' report.json)"
    eventually has_no_tenants

    fairverbs bench isolation --config husky.json --launcher 'on {host} sh -c' --write-scripts >/dev/null
    start script cases/attacker/PU/PU-request_read_backward.sh
    eventually is_attacking_from b
    stop_daemons
}

is_attacking_from() {
    [[ $(status_on "$1" 'tenant("bench-attacker").requests > 0') == true ]]
}

start_sshd_on() {
    start_sshd "$1" "${IPV4[$1]}" "FAIRVERBS_DIR=$HOSTS/$1" on "$1"
    eventually is_listening_on "$1" "sshd-$1" 22
}

test_ssh_starts_each_side_and_nothing_outlives_a_kill() { # labels: programs unsanitized
    require_ssh
    start_hosts
    start_sshd_on a
    start_sshd_on b
    write_config "${IPV4[a]}" "${IPV4[b]}"
    on a fairverbs bench isolation --config husky.json "${CASES[@]}" >report.json 2>matrix.log || true
    expect_equal "rows within their target" 2 "$(count_passing_rows)"
    grep -q "No counters rx_queue_0_xdp_bytes" report.json || fail "idle counters got no note"

    start matrix on a fairverbs bench isolation --config husky.json "${CASES[@]}" --attacker BW-1MB_ib_send_bw --sample-time 500ms
    eventually is_attacking_from a
    kill_outright matrix
    eventually has_no_tenants
    stop_daemons
}

run_test "$@"
