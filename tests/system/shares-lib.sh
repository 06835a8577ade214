# shellcheck shell=bash
# Measures the shares of tenants that a scheduler has started. Source this after lib.sh.

is_sending() {
    status_shows "[tenant(\"$1\").requests > 0] | any"
}

# expect_shares BYTES JOB=PERCENT...: each job must get that share of the next bytes, within three points.
expect_shares() {
    local each before total percent

    for each in "${@:2}"; do
        eventually is_sending "${each%=*}"
    done
    total=$(status '[tenants[].request_bytes] | add')
    before=$(<status.json)
    eventually status_shows "[tenants[].request_bytes] | add > $total + $1"
    for each in "${@:2}"; do
        percent=$(jq --arg job "${each%=*}" --argjson before "$before" '
            def sent(filter): [.ports[].tenants[] | select(filter).counters.request_bytes] | add;
            100 * (sent(.name == $job) - ($before | sent(.name == $job))) / (sent(true) - ($before | sent(true))) | round' status.json)
        echo "${each%=*} got $percent%"
        ((percent >= ${each#*=} - 3 && percent <= ${each#*=} + 3)) || fail "${each%=*} got $percent%, not ${each#*=}%"
    done
}
