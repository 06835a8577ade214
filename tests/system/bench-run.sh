#!/bin/bash
# Tests of bench/run, which is `make bench`. Mock builds stand in for the benchmarks.
source "$(dirname "$0")/lib.sh"

RUN=$(realpath "$(dirname "$0")/../../bench/run")

# labels: quick

# mock_build FOLDER GBPS_SAMPLES US_SAMPLES: each of its suites reports those samples, and logs that it
# ran. The suite that is named in the file `interrupt` stops bench/run instead.
mock_build() {
    mkdir -p "$1"/{bin,lib,tests}
    ln -sf "$BUILD/tests/bench-show" "$1/tests"
    cat >"$1/bin/fairverbs" <<END
#!/bin/bash
[[ \$2 != "\$(cat interrupt 2>/dev/null)" ]] || exec kill \$PPID
echo "$1/\$2" >>ran
printf '%s\n' "row|\$2|bandwidth|Gb/s|$2|UCX, TCP|10|0.9|" "row|\$2|median|us|$3||||" | bench-report --json
END
    chmod +x "$1/bin/fairverbs"
}

test_an_interrupted_run_resumes_and_a_finished_run_starts_afresh() {
    mock_build new "9 10 11" 5
    echo rma >interrupt
    ! "$RUN" new rpc rma swap 2>stderr || fail "an interrupted run passed"
    rm interrupt
    expect_output '^swap +bandwidth +10.0 Gb/s +±10% +10.0 Gb/s +UCX, TCP +1.000 +>= 0.9 +met' "$RUN" new rpc rma swap
    expect_equal "the parts that ran" "new/rpc new/rma new/swap" "$(xargs <ran)"
    "$RUN" new rpc rma swap >/dev/null 2>&1
    expect_equal "runs" 6 "$(wc -l <ran)"
    expect_refusal 2 "no part is named 'rcp'; the parts are: applications" "$RUN" new rcp
}

test_a_miss_fails_the_run_after_every_part() {
    mock_build new 8 5
    ! "$RUN" new rpc rma >stdout 2>stderr || fail "a miss passed"
    grep -q 'missed or failed: rpc rma$' stderr || fail "the parts are not named: $(<stderr)"
}

test_a_change_beyond_the_spreads_is_a_regression() {
    mock_build old "19 20 21" "4 5 6"
    mock_build noisy "12 17 22" "5 6 7"
    mock_build slower "16.9 17 17.1" "8 9 10"
    "$RUN" noisy rpc rma --against old >stdout 2>stderr || fail "noise counts as a regression: $(<stdout)"
    expect_equal "the order" "noisy/rpc old/rpc noisy/rma old/rma" "$(xargs <ran)"
    ! "$RUN" slower rpc --against old >stdout 2>stderr || fail "a regression passed"
    expect_equal "regressions" 2 "$(grep -c 'the other build.*MISSED' stdout)"
}

# shellcheck disable=SC2016 # The backquotes are Markdown.
test_a_page_gets_tables_of_one_build_only() {
    mock_build new 12 5
    printf '%s\n' before '<!-- bench: rpc -->' '```text' stale '```' '<!-- bench: rma -->' '```text' '```' 'after \n' >page.md
    cp page.md original.md
    "$RUN" new rpc >/dev/null 2>&1
    expect_refusal 1 "rma has not been measured" "$RUN" new --write page.md
    cmp page.md original.md

    "$RUN" new rma >/dev/null 2>&1
    "$RUN" new --write page.md
    expect_equal "rows" 2 "$(grep -c 'bandwidth *12.0 Gb/s' page.md)"
    expect_equal "the rest" "$(grep -v stale original.md)" "$(sed '/^```text/,/^```$/ { /^```/!d }' page.md)"
    mock_build new 13 5
    expect_refusal 1 "this build has no reports" "$RUN" new --write page.md
}

test_a_report_that_cannot_be_read_is_named() {
    echo '{"version": 2, "about": {}, "notes": [], "rows": []}' >later.json
    echo '{"version": 1, "about": {}, "notes": [], "rows": [{"case": "a"}]}' >broken.json
    expect_refusal 1 "later.json has format version 2" bench-show --report later.json
    expect_refusal 1 "broken.json: row 1 cannot be read" bench-show --report broken.json
    expect_refusal 1 "absent.json is not a benchmark report" bench-show --report absent.json
}

run_test "$@"
