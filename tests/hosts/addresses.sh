#!/bin/bash
# A daemon's address, and what follows from its interface.
source "$(dirname "$0")/across.sh"

# expect_port_mtu INTERFACE_MTU PORT_MTU: sets the interfaces' MTU, and checks the port's MTU in ibv_devinfo
# and in the status.
expect_port_mtu() {
    on a ip link set eth0 mtu "$1"
    on b ip link set eth0 mtu "$1"
    expect_equal "the port's MTU on an interface of $1" "$2" \
        "$(on a "${STOCK[@]}" fairverbs run -- ibv_devinfo | awk '/active_mtu/ { print $2 }')"
    expect_equal "the MTU in the status" "$2" "$(status_on a '.ports[0].link.mtu_bytes')"
    run_across a b system-stream fv0 100000 1
}

test_ports_mtu_follows_the_interfaces() {
    cable a b 1500
    start_daemon_on a
    start_daemon_on b
    expect_port_mtu 1500 1024
    expect_port_mtu 9000 4096
    expect_port_mtu 4096 2048
    expect_port_mtu 576 512
    expect_port_mtu 400 256
    has_link_counted b received_packets $((2 * 100000 / 256)) || fail "too few packets crossed"
    stop_daemons
}

test_bad_values_get_one_clear_line() { # labels: quick
    local value

    for value in '' host.invalid 192.0.2 192.0.2.256 '[2001:db8::1' 192.0.2.1/24; do
        expect_refusal 2 'address.*give an IP address of this host' fairverbsd --address "$value"
    done
    for value in 192.0.2.1: 192.0.2.1:0 192.0.2.1:65536 '[2001:db8::1]:x'; do
        expect_refusal 2 'address.*give a port from 1 to 65535' fairverbsd --address "$value"
    done
    for value in 0.0.0.0 :: 224.0.0.1 255.255.255.255 ff02::1; do
        expect_refusal 2 'address.*give one address of this host' fairverbsd --address "$value"
    done
    expect_refusal 2 'give the name of an interface' fairverbsd --address fe80::1%missing
    expect_refusal 2 'give it once' fairverbsd --address 192.0.2.1 --address 192.0.2.2
    for value in host.invalid 192.0.2.0/33 2001:db8::/129 192.0.2.0/ 192.0.2.1,x; do
        expect_refusal 2 'peers.*is not an address or a subnet' \
            fairverbsd --address 192.0.2.1 --peers "$value"
    done
    expect_refusal 2 'peers.*give addresses or subnets' fairverbsd --address 192.0.2.1 --peers ,
}

test_address_that_cannot_be_had_gets_one_clear_line() { # labels: quick
    cable a b
    expect_refusal 1 'it is not an address of this host' on a fairverbsd --address "${IPV4[b]}"
    expect_refusal 1 'it is not an address of this host' on a fairverbsd --address "${IPV6[b]}"
    start_daemon_on a
    expect_refusal 1 "port 4791 of ${IPV4[a]}: it is in use" \
        on a env "FAIRVERBS_DIR=$WORK/second" fairverbsd --address "${IPV4[a]}"
    on b ip link set eth0 mtu 300
    expect_refusal 1 'its MTU is too small' on b fairverbsd --address "${IPV4[b]}"
    stop_daemons
}

# talk_on_loopback [:PORT]: host b shares a's network namespace, and only has a daemon of its own.
talk_on_loopback() {
    add_host a
    cp a.pid b.pid
    start_ready daemon-a on a fairverbsd --address "127.0.0.2${1-}"
    start_ready daemon-b on b fairverbsd --address "127.0.0.3${1-}"
    expect_crossing a b system-stream fv0 100000 3
    expect_crossing b a verbs-datagrams fv0 1 'header_*'
}

test_two_loopback_addresses_are_two_hosts() { # labels: quick
    talk_on_loopback
    stop_daemons
}

test_another_port_serves_as_well() { # labels: quick
    talk_on_loopback :14791
    expect_equal "sockets on the usual port" '' "$(on a ss -Hlun 'sport = 4791')"
    stop_daemons
}

run_test "$@"
