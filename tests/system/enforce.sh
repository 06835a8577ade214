#!/bin/bash
# What `fairverbs enforce` would do. These tests change nothing; guest/enforcing has those that do.
source "$(dirname "$0")/lib.sh"

test_a_dry_run_prints_the_rates_in_force() { # labels: quick
    printf '%s\r\n' '[account *]' 'max-rate = 40Gbit' '[account alice]' 'min-rate = 1500Kbit' \
        'VF = pci/0000:03:00.0/1 , ens1f0/3' 'vf=ens2f0/0' '[account bob]' 'vf = ens1f0/4' >vfs.conf
    start_daemon --config vfs.conf
    fairverbs account set bob --max-rate 200Kbit
    fairverbs enforce --dry-run | diff - /dev/fd/3 3<<'EOF' || fail "the commands differ"
# account alice
devlink port function rate set pci/0000:03:00.0/1 tx_share 1mbit tx_max 40000mbit
# account alice
ip link set dev ens1f0 vf 3 min_tx_rate 1 max_tx_rate 40000
# account alice
ip link set dev ens2f0 vf 0 min_tx_rate 1 max_tx_rate 40000
# account bob
ip link set dev ens1f0 vf 4 min_tx_rate 0 max_tx_rate 1
EOF
    fairverbs account set bob --max-rate none
    expect_output 'vf 4 min_tx_rate 0 max_tx_rate 0$' fairverbs enforce --dry-run
}

expect_bad_functions() {
    printf '%b\n' "$1" >bad.conf
    expect_refusal 1 "bad.conf:$2" fairverbsd --config bad.conf --check
}

test_a_bad_function_is_refused_with_its_line() { # labels: quick
    local name

    for name in ens1f0 /3 ens1f0/ ens1f0/-1 a/b/c/1 'a b/1' 'ens1f0/1,' an-overlong-interface/1 "pci/$(printf %070d 0)/1"; do
        expect_bad_functions "[account a]\nvf = $name" '2: .*such as ens1f0/3'
    done
    expect_bad_functions '[account job-*]\nvf = ens1f0/1' '2: .*can have no vf'
    expect_bad_functions '[account a]\nvf = ens1f0/1\n[account b]\nvf = ens1f0/1' "4: .*belongs to account 'a'"
    expect_bad_functions '[account a]\nvf = ens1f0/1, ens1f0/2' '2: .*only one function of ens1f0'
    expect_bad_functions "[account a]\nvf = $(echo e{1..16}/0,) e17/0" '2: .*16 at most'
}

test_refusals_say_what_is_missing() { # labels: quick
    expect_refusal 1 "no daemon runs" fairverbs enforce --dry-run
    start_daemon
    expect_refusal 1 "no account has a vf" fairverbs enforce --dry-run
    expect_refusal 1 "only root and the daemon's owner" env FAIRVERBS_ACCOUNT=a fairverbs enforce --dry-run
}

run_test "$@"
