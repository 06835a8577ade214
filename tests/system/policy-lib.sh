# shellcheck shell=bash
# Helpers for tests of accounts, quotas and markings, on fv0 and on Soft-RoCE.
# shellcheck source=gate-lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/gate-lib.sh"

# Applies a jq filter to the array of accounts.
accounts() {
    "${AS_USER[@]}" fairverbs account list --json | jq -r ".accounts | $1"
}

# expect_quotas DEVICE
expect_quotas() {
    local quota

    fairverbs account set tight --max-{contexts,pd,qp,cq,mr}=12 --max-registered 4M 2>/dev/null
    fairverbs run --account tight -- system-accounted "$1" 1 'quota_*' >quotas.log 2>&1 ||
        fail "the quotas did not hold"
    for quota in {contexts,pd,qp,cq,mr}' quota of 12' 'registered quota of 4M'; do
        grep -q "account 'tight' has a max-$quota" quotas.log || fail "no refusal named max-$quota"
    done
}

# expect_markings DEVICE
expect_markings() {
    fairverbs account set marked --force-dscp 10 --allow-sl 0,2 2>/dev/null
    fairverbs run --account marked -- system-accounted "$1" 1 'marking_*' >markings.log 2>&1 ||
        fail "the markings did not hold"
    grep -q "service level 3 is refused.*allow-sl is 0,2" markings.log || fail "no refusal said why"
}
