#!/bin/bash
# `fairverbsd --metrics`, with Prometheus and with clients that misbehave.
source "$(dirname "$0")/lib.sh"

PACKAGING=$(realpath "$(dirname "$0")/../../packaging")
RULE_TESTS=$(realpath "$(dirname "$0")/alerts-test.yml")
readonly ODD_NAME='a"} 1 \n{b="é'

start_with_metrics() {
    PORT=$(free_port)
    start_daemon --metrics "127.0.0.1:$PORT" "$@"
}

get() {
    curl --silent --noproxy '*' --max-time "$PATIENCE_S" "${@:2}" "http://127.0.0.1:$PORT$1"
}

has_line() {
    get /metrics >metrics.txt
    grep -qxF -- "$1" metrics.txt
}

test_counters_are_by_port_account_and_tenant() { # labels: quick
    local labels='device="fv0",port="1"'

    start_with_metrics
    start_tenant keeper --account alice -- hold
    fairverbs run --tenant keeper --account alice -- fairverbs bench load --request write:4K --count 100 >load.log
    fairverbs run --tenant gone --account alice -- fairverbs bench load --request write:4K --count 50 >load.log
    fairverbs run --account bob -- fairverbs bench load --request write:4K --count 10 >load.log
    eventually has_line "fairverbs_port_requests_total{$labels} 160"
    has_line "fairverbs_account_requests_total{$labels,account=\"alice\"} 150" || fail "an account forgot a tenant"
    has_line "fairverbs_tenant_request_bytes_total{$labels,account=\"alice\",tenant=\"keeper\"} 409600" ||
        fail "the tenant's bytes are wrong"
    grep -qE '^fairverbs_tenant_latency_seconds_count\{.*keeper"\} [1-9]' metrics.txt || fail "no request was timed"
    expect_equal health ok "$(get /healthz)"
    expect_equal "another path" 404 "$(get /other -o /dev/null -w '%{http_code}')"
    expect_equal "another method" 405 "$(get /metrics -X DELETE -o /dev/null -w '%{http_code}')"
}

test_bad_addresses_are_refused() {
    expect_refusal 2 "and a port" fairverbsd --metrics 127.0.0.1
    expect_refusal 2 "and a port" fairverbsd --metrics localhost:9880
    expect_refusal 2 "a port from 1" fairverbsd --metrics 127.0.0.1:70000
    start_with_metrics
    FAIRVERBS_DIR=$WORK/second expect_refusal 1 "cannot serve metrics on port $PORT.*in use" \
        fairverbsd --metrics "127.0.0.1:$PORT"
    # A restart must not wait for the old connections to time out.
    get /healthz -H 'Connection: close' >/dev/null
    stop daemon
    printf '[daemon]\r\nMetrics = 127.0.0.1:%s\r\n' "$PORT" >daemon.conf
    start_daemon --config daemon.conf
    expect_equal health ok "$(get /healthz)"
}

test_series_are_bounded_and_keep_the_busiest() { # labels: programs
    local i

    start_with_metrics
    for ((i = 0; i < 260; i++)); do
        start "idle-$i" fairverbs run --tenant "idle-$i" --account "account-$i" -- system-tenant hold
    done
    start_load busy --account busy --max-rate 1Mbit -- --request write:64
    eventually has_line "fairverbs_tenant_omitted 5"
    has_line "fairverbs_account_omitted 5" || fail "accounts are not bounded"
    expect_equal tenants 256 "$(grep -c '^fairverbs_tenant_requests_total' metrics.txt)"
    grep -q 'tenant="busy"' metrics.txt || fail "the busiest is missing"
    promtool check metrics <metrics.txt

    # The page exceeds a socket's buffers. Half of these clients never read, and the others never finish their
    # request.
    for ((i = 0; i < 6; i++)); do
        exec {never_reads}<>"/dev/tcp/127.0.0.1/$PORT" {never_finishes}<>"/dev/tcp/127.0.0.1/$PORT"
        printf 'GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n%.0s' {1..20} >&"$never_reads"
        printf 'GET /met' >&"$never_finishes"
    done
    expect_equal health ok "$(get /healthz --max-time 8)"
    expect_progress busy
}

has_scraped() {
    expect_running prometheus
    curl --silent --noproxy '*' "http://127.0.0.1:$1/api/v1/query?query=fairverbs_tenant_requests_total" |
        jq -e --arg name "$ODD_NAME" '.data.result[] | select(.metric.tenant == $name).value[1] != "0"' >/dev/null
}

# has_answer PORT QUERY: takes a query of the dashboard, with "All" chosen for each variable.
has_answer() {
    local query

    query=$(sed -E 's/[$]__rate_interval/5s/g; s/[$][a-z]+/.*/g' <<<"$2")
    curl --silent --noproxy '*' --data-urlencode "query=$query" "http://127.0.0.1:$1/api/v1/query" >answer.log
    jq -e '.status == "success"' answer.log >/dev/null || fail "Prometheus refuses $query"
    # Only a real port has the fairverbs_wire_* metrics.
    [[ $query == *_wire_* ]] || jq -e '.data.result | length > 0' answer.log >/dev/null
}

test_prometheus_scrapes_it_whatever_a_tenant_is_called() { # labels: programs unsanitized
    local own_port

    start_with_metrics --address "127.0.0.1:$(free_port)"
    start odd fairverbs run --tenant "$ODD_NAME" -- fairverbs bench load --duration 200s --events --message-rate 100
    own_port=$(free_port)
    cat >prometheus.yml <<END
rule_files: ['$PACKAGING/alerts.yml']
scrape_configs:
  - {job_name: fairverbs, scrape_interval: 1s, static_configs: [{targets: ['127.0.0.1:$PORT']}]}
END
    start prometheus prometheus --config.file prometheus.yml --storage.tsdb.path data \
        --web.listen-address "127.0.0.1:$own_port"
    eventually has_scraped "$own_port"
    get /metrics >metrics.txt
    promtool check metrics <metrics.txt
    # Only a real port has the fairverbs_wire_* metrics.
    grep -oE 'fairverbs_[a-z_]+' "$PACKAGING/alerts.yml" | grep -v _wire_ | while read -r name; do
        grep -q "^$name{" metrics.txt || fail "an alert needs $name"
    done
    jq -r '.panels[].targets[].expr' "$PACKAGING/dashboard.json" | while read -r query; do
        eventually has_answer "$own_port" "$query"
    done
}

test_alert_rules_fire_when_they_should() { # labels: programs
    promtool check rules "$PACKAGING/alerts.yml"
    promtool test rules "$RULE_TESTS"
}

run_test "$@"
