#!/bin/bash
# `fairverbs fault` affects the chosen tenant, and no other tenant.
source "$(dirname "$0")/gate-lib.sh"

inject_beside_neighbour() {
    start_neighbour
    start_tenant bystander -- checked
    fairverbs run -- system-injected fv0
    expect_progress bystander
}

test_each_fault_strikes_its_tenant_alone() {
    start_with_gate engine
    inject_beside_neighbour
}

test_so_it_does_under_the_gate() { # labels: long
    in_both_modes inject_beside_neighbour
}

test_packets_are_lost_doubled_and_reordered() {
    start_daemon
    start_tenant bystander -- checked
    fairverbs run -- system-packet-faults fv0
    expect_progress bystander
}

test_fault_from_outside_keeps_to_its_device() { # labels: quick
    local devinfo=("${STOCK[@]}" fairverbs run --tenant subject -- ibv_devinfo -d)

    start_with_gate engine --device fv0 --device fv1
    hold_tenant subject
    fairverbs fault port-down --tenant subject --device fv1
    [[ $("${devinfo[@]}" fv1) == *PORT_DOWN* ]] || fail "fv1 is not down"
    [[ $("${devinfo[@]}" fv0) == *PORT_ACTIVE* ]] || fail "fv0 went down too"
    fairverbs fault clear --tenant subject
    [[ $("${devinfo[@]}" fv1) == *PORT_ACTIVE* ]] || fail "fv1 did not come back"
}

port_state_for() {
    "${STOCK[@]}" fairverbs run --tenant "$1" -- \
        cat "/sys/class/infiniband/$2/ports/1/"{state,phys_state} | paste -sd ' '
}

test_sysfs_shows_the_port_down_to_its_tenant_alone() { # labels: quick
    local up="4: ACTIVE 5: LinkUp"

    start_with_gate engine --device fv0 --device fv1
    hold_tenant subject
    fairverbs fault port-down --tenant subject --device fv1
    expect_equal "the state" "1: DOWN 3: Disabled" "$(port_state_for subject fv1)"
    expect_equal "the other device's state" "$up" "$(port_state_for subject fv0)"
    expect_equal "the state for another tenant" "$up" "$(port_state_for bystander fv1)"
    fairverbs fault port-up --tenant subject
    expect_equal "the state afterwards" "$up" "$(port_state_for subject fv1)"
}

test_another_users_tenant_is_out_of_reach() { # labels: quick
    ((EUID == 0)) || skip "it takes root to be two users"
    become_ordinary_user
    start_with_gate engine
    start_tenant roots -- checked
    expect_refusal 1 "you have no tenant 'roots'" \
        "${AS_USER[@]}" fairverbs fault break --tenant roots
    expect_progress roots
}

test_bad_order_gets_one_line() { # labels: quick
    local fault=(fairverbs fault)

    expect_refusal 2 "action is missing" "${fault[@]}"
    expect_refusal 2 "unknown action 'brake'" "${fault[@]}" brake
    expect_refusal 2 "--tenant, or use this inside a run" "${fault[@]}" clear
    expect_refusal 2 "with --verb" "${fault[@]}" call --tenant t
    expect_refusal 2 "--verb 'ibv_fly'" "${fault[@]}" call --verb ibv_fly
    expect_refusal 2 "--errno '12'.*ENOMEM" "${fault[@]}" call --errno 12
    expect_refusal 2 "--status 'SUCCESS'" "${fault[@]}" complete --status SUCCESS
    expect_refusal 2 "--nth '0'" "${fault[@]}" complete --nth 0
    expect_refusal 2 "--probability '1.5'" "${fault[@]}" complete --probability 1.5
    expect_refusal 2 "not both" "${fault[@]}" complete --nth 2 --probability 0.5
    expect_refusal 2 "--seed decides nothing" "${fault[@]}" complete --seed 1
    expect_refusal 2 "with --time" "${fault[@]}" delay --tenant t
    expect_refusal 2 "--time '5'.*200us" "${fault[@]}" delay --time 5
    expect_refusal 2 "--time '61s'" "${fault[@]}" delay --time 61s
    expect_refusal 1 "no daemon runs" "${fault[@]}" clear --tenant t

    start_with_gate engine
    hold_tenant idle
    expect_refusal 1 "you have no tenant 't'" "${fault[@]}" clear --tenant t
    expect_refusal 1 "no software device 'fv9'" "${fault[@]}" clear --tenant idle --device fv9
    expect_refusal 1 "'idle' has no such QP" "${fault[@]}" break --tenant idle
}

run_test "$@"
