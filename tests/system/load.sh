#!/bin/bash
# `fairverbs bench load`, `fairverbs bench qp-scale` and their reports.
source "$(dirname "$0")/lib.sh"

readonly MIX=write:9K+100,write-imm:1+2K,send:3,send-imm:0,send:5K+7+1K,read:8K+1,cas,faa
LAUNCH=()

# expect_load FILTER FLAG...: runs the load, whose JSON report must satisfy the jq filter.
expect_load() {
    "${LAUNCH[@]}" fairverbs bench load --json "${@:2}" >report.json 2>load.log || fail "the load ${*:2} failed"
    jq -e "$1" report.json >/dev/null || fail "not $1 for ${*:2}: $(jq -c 'del(.rows)' report.json)"
}

start_server() {
    while PORT=$((10000 + SRANDOM % 20000)) && is_port_used "$PORT"; do :; done
    start_ready server fairverbs bench "$@" --server --listen 127.0.0.1 --port "$PORT"
}

test_every_opcode_delivers_checked_payloads() {
    start_daemon
    expect_load '.requests == 1920 and .received_messages == 960 and .checked_payloads == 2160' \
        --request "$MIX" --verify --count 160 --post-list 4 --depth 16 --processes 2 --qps 6 --threads 3 \
        --mrs 5 --receive-sges 3 --rnr-timer 1
    expect_load '.requests == 400 and .checked_payloads == 400' --request read:100 --verify --count 50 --qps 8 --threads 8 --events
    expect_load '.checked_payloads == 20' --transport uc --request write:5K,send-imm:70 --verify --count 20 --depth 20
    expect_load '.checked_payloads == 64' --transport ud --request send:4K,send-imm:9 --verify --count 32 --qps 2 --depth 32
    expect_load '.checked_payloads == 10' --request write:60 --inline --verify --count 10 --shared-memory
}

test_the_report_agrees_with_the_device() { # labels: quick
    start_daemon
    start_ready holder fairverbs run --tenant load -- sh -c 'echo ready && exec sleep 240'
    LAUNCH=(fairverbs run --tenant load --)
    expect_load '.requests == 600 and .p50_ns <= .p99_99_ns and .cpu_cores > 0 and
                 (.rate_bps / .messages_per_s / 8 | round) == 33792' --request write:64K,read:2K --count 200 --qps 3
    expect_equal counters "600 $((600 * 33792))" "$(status 'tenant("load") | .requests, .request_bytes' | xargs)"
}

# Another process of the same user writes over the memory that the load has registered.
test_a_wrong_byte_is_found() {
    local worker

    start_daemon --link-rate 20Mbit
    start checker fairverbs run --tenant checker -- fairverbs bench load --request send:64K --verify --depth 8 --duration 60s
    eventually has_made_requests checker 1
    read -r worker _ <"/proc/${PID[checker]}/task/${PID[checker]}/children" || true
    python3 - "$worker" <<'PYTHON' || skip "this user may not write to its own processes' memory"
import sys
with open(f"/proc/{sys.argv[1]}/maps") as maps, open(f"/proc/{sys.argv[1]}/mem", "wb", 0) as memory:
    for line in maps:
        start, end = (int(each, 16) for each in line.split()[0].split("-"))
        if "/memfd:" in line and end - start == 25 * 65536:
            memory.seek(start)
            memory.write(b"x" * (end - start))
PYTHON
    eventually has_made_requests checker "$(($(status 'tenant("checker").requests') + 10))"
    signal TERM checker
    finish checker any
    grep -qE '[1-9][0-9]* of [0-9]+ payloads were wrong' checker.log || fail "the wrong bytes passed"
}

test_loads_that_misbehave_on_purpose_run() {
    local storm

    start_daemon
    for storm in context pd cq qp mr doorbell; do
        expect_load '.requests == 12' --storm "$storm" --count 6 --objects 2 --threads 2 --pd-per-mr
    done
    expect_load '.failed_requests == .requests and .requests > 4' --fail local --depth 2 --duration 500ms
    expect_load '.failed_requests == .requests and .requests > 4' --fail remote --depth 2 --timeout 8 --duration 500ms
    expect_load '.requests == 0' --request send:4K --withhold-receives --duration 50ms
    expect_load '.requests > 0' --shared-memory --stop responder --duration 400ms
    expect_refusal 1 "a request completed with: RNR" fairverbs bench load --request send:1 --withhold-receives --rnr-retry 0
}

test_a_fixed_rate_is_never_exceeded() { # labels: quick
    start_daemon
    expect_load '.requests == 100 and .duration_ns >= 96e6' --message-rate 1000 --count 50 --qps 2 --threads 2 --events
    expect_load '.requests == 20 and .duration_ns >= 40e6' --think 2ms --depth 1 --count 20
}

test_a_server_does_what_its_client_says() {
    start_daemon
    start_server load -x 3
    expect_load '.checked_payloads == 576' --connect 127.0.0.1 -p "$PORT" -d 0 -i 1 --request "$MIX" --verify \
        --count 128 --depth 8 --processes 2 --qps 2 --rnr-timer 1
    finish server
    grep -qE 'received +256$' server.log || fail "the server did not report"

    start_server load
    expect_refusal 1 "no active port 2" fairverbs bench load --connect 127.0.0.1 -p "$PORT" -i 2
    finish server 1
    start_server load -x 9
    expect_refusal 1 "at the server: .*no GID" fairverbs bench load --connect 127.0.0.1 -p "$PORT"
    finish server 1
}

# expect_bound OPTIONS FLAG...: a server with its default limits must refuse the load, and name the options
# that would allow it.
expect_bound() {
    start_server load
    expect_refusal 1 "at the server: .*start the server with $1\$" \
        fairverbs bench load --connect 127.0.0.1 -p "$PORT" --count 1 --depth 1 --events "${@:2}"
    finish server 1
}

test_a_server_bounds_what_its_client_may_ask() {
    local needed

    start_daemon
    expect_bound '--max-processes 17' --processes 17
    expect_bound '--max-threads 66' --processes 2 --threads 33 --qps 33
    expect_bound '--max-memory 1...M' --mr-size 1G
    expect_bound '--max-memory 1...M' --mrs 300000 --request write:1
    expect_bound '--max-memory [0-9]+M' --request send:1 --qps 256 --threads 8 --receive-depth 32768

    start_server load --max-memory 8M
    expect_refusal 1 'max-memory' fairverbs bench load --connect 127.0.0.1 -p "$PORT" --processes 17
    finish server 1
    read -ra needed < <(sed 's/.*start the server with//' stderr)
    start_server load "${needed[@]}"
    expect_load '.requests == 17' --connect 127.0.0.1 -p "$PORT" --processes 17 --count 1 --events
    finish server
    expect_refusal 2 'are for a --server' fairverbs bench load --max-memory 8G
    expect_refusal 2 "--max-memory 'much'" fairverbs bench load --server --max-memory much
}

test_qp_scale_runs_alone_and_against_a_server() {
    local flags=(--n_core "1,2" --n_qp "4,32" --duration 100ms --json)

    start_daemon
    start_server qp-scale
    fairverbs bench qp-scale "${flags[@]}" --server_ip 127.0.0.1 -p "$PORT" -d fv0 >apart.json 2>scale.log
    finish server
    fairverbs bench qp-scale "${flags[@]}" --html 'a&b.html' >alone.json 2>>scale.log
    expect_equal points "1/4 1/32 2/4 2/32 1/4 1/32 2/4 2/32" \
        "$(jq -r '.points[] | select(.rate_bps > 0) | "\(.processes)/\(.qps)"' apart.json alone.json | xargs)"
    expect_equal curves 2 "$(grep -c "stroke-width='2'" 'a&b.html')"
}

test_a_page_is_whole_and_keeps_text_as_text() { # labels: quick
    start_daemon
    fairverbs bench load --duration 200ms --html '<script>x.html' >table.log
    python3 - '<script>x.html' <<'PYTHON'
import html, re, sys, xml.dom.minidom
page = open(sys.argv[1]).read()
assert not re.search(r"<script|src=|href=", page)
assert "--html '<script>x.html'" in html.unescape(page) and "fv0 (software)" in page
assert len([xml.dom.minidom.parseString(svg) for svg in re.findall(r"<svg.*?</svg>", page, re.S)]) == 2
PYTHON
}

test_bad_loads_get_one_line() { # labels: quick
    start_daemon
    expect_refusal 2 "--request 'write'.*OPERATION:SIZE" fairverbs bench load --request write
    expect_refusal 2 "--qps '0'.*1 to 65535" fairverbs bench load --qps 0
    expect_refusal 2 "UD carries only send" fairverbs bench load --transport ud
    expect_refusal 2 "UC carries no read" fairverbs bench load --transport uc --request read:1
    expect_refusal 2 "each thread needs a QP" fairverbs bench load --threads 2
    expect_refusal 2 "longer than its queue" fairverbs bench load --post-list 129
    expect_refusal 2 "would register .*can spare" fairverbs bench load --mrs 100000 --mr-size 1000G
    expect_refusal 2 "--html 'no/such'.*cannot be written" fairverbs bench load --html no/such
    expect_refusal 2 "--n_qp '4,x'" fairverbs bench qp-scale --n_qp 4,x
    expect_refusal 1 "no device mlx5_9" fairverbs bench load -d mlx5_9
}

test_figures_of_benchmark_scripts_are_judged() { # labels: quick
    local status=0 rows=('row|a|within|us|3 1 2 |alone|1 ||2' 'row|a|no target|Gb/s|5 ||||')

    printf '%s\n' 'about|command|a script' "${rows[@]}" | bench-report --json >report.json
    expect_equal "the report" '[1,true,"a script",2000,2,5000000000]' "$(jq -c '[.version, .met, .about.command,
        .rows[0].figure.median_ns, .rows[0].ratio, .rows[1].figure.median_bps]' report.json)"
    printf '%s\n' "${rows[@]}" 'row|b|too low|M/s|1 |alone|2 |0.6|' 'row|b|no number|us|1 missing ||||' \
        'row|b|no baseline|us|1 |alone|||2' 'row|b|cut short' 'failed|c' | bench-report --json >report.json || status=$?
    expect_equal "the verdicts" "1 met reported missed failed failed failed failed" \
        "$status $(jq -r '[.rows[].verdict] | join(" ")' report.json)"
}

run_test "$@"
