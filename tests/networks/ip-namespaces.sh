#!/bin/bash
# How an endpoint gets a network namespace: `run --with-ip`, `net attach` and the CNI plugin.
# labels: long
source "$(dirname "$0")/ip-lib.sh"

start_one_host() {
    add_host a
    IPV4[a]=127.0.0.1
    start_networks ".networks[].endpoints |= map(select(.host == \"a\")) | ${1:-.}"
    export FAIRVERBS_DIR=$HOSTS/a
}

# start_container NAME: starts a process in a network namespace of its own, and sets NETNS.
start_container() {
    start "$1" "${AS_USER[@]}" unshare "${@:2}" --net sleep 600
    shortly has_own_network "${PID[$1]}"
    NETNS=/proc/${PID[$1]}/ns/net
}

has_no_relays() {
    status_shows 'tenants == []'
}

test_namespace_lasts_as_long_as_any_of_its_programs() {
    start_one_host
    expect_refusal 125 'needs --endpoint' fairverbs run --with-ip true
    expect_refusal 125 "no endpoint 'red-b'" fairverbs run --with-ip --endpoint red-b true

    # Runs that start at once get the same namespace.
    for name in 1 2 3 4; do
        start_at "run-$name" a:red-a sh -c 'readlink /proc/self/ns/net && echo ready && exec sleep 600'
    done
    for name in 1 2 3 4; do
        eventually is_ready "run-$name"
    done
    expect_equal "namespaces" 1 "$(grep -h ^net run-?.log | sort -u | wc -l)"

    # This program has not come through `run`, and so has no connection to the daemon.
    start guest nsenter "--net=/proc/${PID[run-1]}/ns/net" sh -c 'echo ready && exec sleep 600'
    eventually is_ready guest
    for name in 1 2 3 4; do
        kill_outright "run-$name"
    done
    at a:red-a2 ping -c 4 -i 0.5 -w 10 198.51.100.101 >ping.log
    grep -q ' 0% packet loss' ping.log || fail "the namespace has lost its interface"
    kill_outright guest
    eventually has_no_relays
    stop_daemons
}

test_ordinary_user_needs_only_user_namespaces() {
    [[ $(</proc/self/uid_map) =~ \ 4294967295$ ]] || skip "only root can become another user"
    start_one_host '.networks[].endpoints[].account = "nobody"'
    chmod 755 "$HOSTS/a"
    become_ordinary_user
    "${AS_USER[@]}" unshare --user true || skip "an ordinary user may not make user namespaces"
    open_tun_to_everyone

    keep_up a:red-a2
    expect_equal "the user" nobody "$(at a:red-a2 id -un)"
    pings a:red-a 198.51.100.103 || fail "no answer: $(<ping.log)"
    expect_equal "the interfaces in sysfs" "eth0 lo" "$(at a:red-a2 ls /sys/class/net | xargs)"
    start_at server a:red-a2 rping -s -C 1
    eventually at a:red-a rping -c -C 1 -a 198.51.100.103 &>rping.log

    start_container rootless --map-root-user
    expect_output attached "${AS_USER[@]}" fairverbs net attach blue-a --netns "$NETNS"
    has_interface nsenter "--net=$NETNS" || fail "the rootless container has no interface"
    expect_refusal 1 'cannot enter' "${AS_USER[@]}" fairverbs net attach blue-a2 --netns /proc/self/ns/net

    # Root attaches the endpoint of another account, whose user then cannot enter or detach that namespace.
    "${AS_USER[@]}" fairverbs net detach blue-a
    start_ready roots unshare --net sh -c 'echo ready && exec sleep 600'
    fairverbs net attach blue-a --netns "/proc/${PID[roots]}/ns/net" >/dev/null
    expect_refusal 125 'cannot enter' "${STOCK[@]}" "${AS_USER[@]}" fairverbs run --endpoint blue-a --with-ip true
    expect_refusal 1 'belongs to another user' "${AS_USER[@]}" fairverbs net detach blue-a

    expect_refusal 125 'needs a user namespace.*max_user_namespaces' "${AS_USER[@]}" unshare --map-root-user \
        sh -c 'echo 0 >/proc/sys/user/max_user_namespaces && echo 0 >/proc/sys/user/max_net_namespaces &&
            exec fairverbs run --endpoint blue-a2 --with-ip true'
    stop_daemons
}

test_two_endpoints_of_one_container_end_with_the_container() {
    start_one_host
    start_container web
    fairverbs net attach red-a --netns "$NETNS" --interface red >/dev/null
    fairverbs net attach blue-a --netns "$NETNS" --interface blue >/dev/null
    kill_outright web
    eventually has_no_relays
    stop_daemons
}

test_container_is_attached_until_it_is_gone() {
    start_one_host
    keep_up a:red-a2
    start_container web
    expect_refusal 2 '--netns is missing' fairverbs net attach red-a
    expect_refusal 1 'No such file' fairverbs net attach red-a --netns missing
    expect_refusal 1 'is not a network namespace' fairverbs net attach red-a --netns intent.json
    expect_refusal 1 "the host's own" fairverbs net attach red-a --netns "/proc/${PID[host-a]}/ns/net"
    expect_refusal 1 'has an interface of that name' fairverbs net attach red-a --netns "$NETNS" --interface lo
    expect_refusal 1 'is not attached' fairverbs net detach red-a

    expect_output '^red-a is attached, with the address 198.51.100.101/24$' fairverbs net attach red-a --netns "$NETNS"
    expect_output attached fairverbs net attach red-a --netns "$NETNS"
    nsenter "--net=$NETNS" ping -c 1 -W 10 198.51.100.103 >ping.log
    expect_equal "the namespace of a run" "$(readlink "$NETNS")" "$(at a:red-a readlink /proc/self/ns/net)"
    fairverbs net detach red-a
    ! has_interface nsenter "--net=$NETNS" || fail "the interface has stayed"

    # The next container need not wait until the relay has noticed the end of the last.
    fairverbs net attach red-a --netns "$NETNS" >/dev/null
    kill_outright web
    start_container next
    fairverbs net attach red-a --netns "$NETNS" >/dev/null
    kill_outright next
    kill_outright red-a2
    eventually has_no_relays
    stop_daemons
}

# cni COMMAND JQ_OBJECT [VARIABLE=VALUE]...: prints the plugin's answer on one line.
cni() {
    jq -n --arg folder "$FAIRVERBS_DIR" --arg me "$(id -un)" \
        '{cniVersion: "1.0.0", name: "red", type: "fairverbs-cni", $folder} + '"$2" >cni.json
    env -u FAIRVERBS_DIR "CNI_COMMAND=$1" CNI_CONTAINERID=1 "CNI_NETNS=$NETNS" CNI_IFNAME=net1 "${@:3}" \
        fairverbs-cni <cni.json | jq -c .
}

# expect_cni_error CODE PATTERN CNI_ARGUMENT...
expect_cni_error() {
    ! cni "${@:3}" >answer.json || fail "${*:3} has succeeded"
    [[ $(jq -r '"\(.code) \(.msg)"' answer.json) =~ ^$1\ .*$2 ]] || fail "${*:3} gave $(<answer.json)"
}

# shellcheck disable=SC2016 # They are jq's variables.
test_cni_plugin_follows_the_specification() {
    local pod='CNI_ARGS=IgnoreUnknown=1;K8S_POD_NAME=red-a;K8S_POD_NAMESPACE=shop'

    start_one_host
    start_container web
    expect_output '"supportedVersions":\[.*"1.0.0"' cni VERSION '{}'
    expect_cni_error 1 cniVersion ADD '{cniVersion: "0.1.0"}'
    expect_cni_error 7 account ADD '{}' "$pod"
    expect_cni_error 100 "account 'shop' has no endpoint 'red-a'" ADD '{account: "shop"}' "$pod"
    expect_cni_error 11 'no daemon' ADD '{endpoint: "red-a", folder: "/nonexistent"}'
    expect_cni_error 100 'not attached' CHECK '{account: $me}' "$pod"

    cni ADD '{account: $me, prevResult: {interfaces: [{name: "eth0"}]}}' "$pod" >answer.json
    expect_equal "the result" '["198.51.100.101/24",{"name":"net1","mac":"02:76:c6:33:64:65","sandbox":"'"$NETNS"'"}]' \
        "$(jq -c '[.ips[0].address, .interfaces[.ips[0].interface]]' answer.json)"
    pings a:red-a2 198.51.100.101 || fail "the container does not answer"

    # A late DEL for an earlier container leaves this one alone.
    cni DEL '{account: $me}' "$pod" CNI_NETNS=/proc/self/ns/net
    cni CHECK '{account: $me}' "$pod"
    cni DEL '{account: $me}' "$pod"
    cni DEL '{account: $me}' "$pod"
    ! nsenter "--net=$NETNS" ip link show net1 &>/dev/null || fail "the interface has stayed"
    stop_daemons
}

run_test "$@"
