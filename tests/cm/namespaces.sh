#!/bin/bash
# rdma_cm for clients in other network namespaces than their daemon's, as containers are.
# labels: idle
source "$(dirname "$0")/../hosts/lib.sh"
source "$(dirname "$0")/lib.sh"

# inside HOST COMMAND...: like `on`, but the command uses the test's main daemon.
inside() {
    exec nsenter --net="/proc/$(<"$HOSTS/$1.pid")/ns/net" "${@:2}"
}

add_own_namespace() {
    export HOSTS=$WORK
    echo $$ >"$HOSTS/daemon.pid"
    ip link set lo up
}

# The switch stands for a container runtime's bridge. namespaces.c explains the purpose of each host.
add_joined_namespaces() {
    add_own_namespace
    tee /proc/sys/net/ipv6/conf/{all,default}/accept_dad <<<0 >/dev/null
    echo 1 >/proc/sys/net/ipv4/ip_forward
    switch a b twin
    add_host none
    add_host impostor
    add_host routed
    ip -batch - <<COMMANDS
address add 192.0.2.254/24 dev switch
address add 2001:db8::fe/64 dev switch nodad
address add fe80::fe/64 dev switch nodad
link add name to-routed up type veth peer name eth0 netns ${PID[host-routed]}
address add 198.51.100.1/24 dev to-routed
COMMANDS
    on routed ip -batch - <<COMMANDS
address add 198.51.100.2/24 dev eth0
link set eth0 up
route add 192.0.2.0/24 via 198.51.100.1
COMMANDS
    on a ip -batch - <<COMMANDS
address add 192.0.2.101/24 dev eth0
route add 198.51.100.0/24 via 192.0.2.254
neighbour add 192.0.2.102 lladdr ff:ff:ff:ff:ff:ff dev eth0
COMMANDS
    on b ip address add 192.0.2.102/24 dev eth0
    on twin ip address add 192.0.2.102/24 dev eth0
    on impostor ip -batch - <<COMMANDS
link add name eth0 up type veth peer name eth1
link set eth1 up
address add ${IPV4[b]}/24 dev eth0
address add ${IPV6[b]}/64 dev eth0 nodad
address add 192.0.2.254/24 dev eth0
address add 2001:db8::fe/64 dev eth0 nodad
COMMANDS
}

test_ports_and_loopback_belong_to_a_namespace() {
    add_own_namespace
    add_host none
    add_host other
    start_cm_daemon
    "${RUN[@]}" cm-namespaces fv0 1 'alone_*'
}

has_descriptors() {
    local open=("/proc/${PID[daemon]}/fd/"*)

    ((${#open[@]} == $1))
}

test_namespaces_meet_where_routes_lead() {
    local at_first

    add_joined_namespaces
    start_cm_daemon
    at_first=("/proc/${PID[daemon]}/fd/"*)
    eventually speaks_ipv6 a
    eventually speaks_ipv6 b
    "${RUN[@]}" cm-namespaces fv0 1 'joined_*'
    eventually has_descriptors "${#at_first[@]}"
}

# The daemon learns of a server's namespace only when the server opens rdma_cm, which creates a UDP socket
# there.
has_udp_socket() {
    [[ $(on "$1" ss -Hanu) ]] || { expect_running server && false; }
}

test_unprivileged_daemon_serves_a_masqueraded_client() {
    add_joined_namespaces
    nft -f - <<RULES
table ip nat {
    chain postrouting {
        type nat hook postrouting priority 100
        ip saddr 198.51.100.2 masquerade
    }
}
RULES
    # In a user namespace there is no other user to become.
    if grep -q 4294967295 /proc/self/uid_map; then
        become_ordinary_user
    fi
    start_cm_daemon
    AS_USER=() AT_CLIENT=(nsenter --net="/proc/${PID[host-routed]}/ns/net")
    start server inside b "${STOCK[@]}" "${RUN[@]}" rping -s -V -C 5
    eventually has_udp_socket b
    eventually has_been_served rping -c -V -C 5 -a "${IPV4[b]}"
    finish server
}

test_wire_belongs_to_the_daemons_namespace() {
    add_joined_namespaces
    start_cm_daemon --address 192.0.2.254
    start_daemon_on a
    "${RUN[@]}" cm-namespaces fv0 1 'wired_*'

    # The decoy has the daemon's address too, and is the first to listen on the port.
    start server inside impostor "${STOCK[@]}" fairverbs run -- rping -s -P -a 192.0.2.254
    AT_CLIENT=(nsenter --net="/proc/${PID[host-impostor]}/ns/net")
    eventually has_been_served rping -c -C 1 -a 192.0.2.254
    PID[decoy]=${PID[server]}
    start client on a "${STOCK[@]}" fairverbs run -- rping -c -C 1 -a 192.0.2.254
    finish client any
    grep -q 'REJECTED, error 8' client.log || fail "another host reached a container's listener"
    AT_CLIENT=(on a)
    serve_and_call rping -s -V -C 5 -- -c -V -C 5 -a 192.0.2.254

    AT_CLIENT=(nsenter --net="/proc/${PID[host-routed]}/ns/net") AT_SERVER=(on a)
    serve_and_call rping -s -V -C 5 -- -c -V -C 5 -a "${IPV4[a]}"
    stop_daemons
}

test_old_kernel_serves_only_the_daemons_namespace() {
    add_own_namespace
    add_host none
    export FAIRVERBS_CM_DEVICE=fv0
    start_ready daemon cm-without-cookies fairverbsd
    serve_and_call rping -s -V -C 5 -- -c -V -C 5 -a 127.0.0.1
    start client inside none "${STOCK[@]}" fairverbs run -- rping -c -C 1 -a 127.0.0.1
    finish client any
    grep -q 'before Linux 5.14' client.log || fail "a client in another namespace was not refused"
}

run_test "$@"
