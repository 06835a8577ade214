# shellcheck shell=bash
# What the benchmark scripts share. A benchmark is a script only if its set-up needs shell, such as
# namespaces, guests, Ceph or MPI. The script sets up and takes samples. bench-report computes the
# medians, judges them and prints the report, with the code that `fairverbs bench` uses.
#
# Every script has this command line, and exits with 1 if a target is missed or a case fails:
#
#     [REPEAT=N] SCRIPT BUILD [PATTERN]... [--json] [--html FILE]
#
# A pattern is an extended regular expression for the names of the cases; the default is every case.
#
# A script first sources a set-up library of the tests. Then it sets REPEAT, lists its cases in
# CASES, defines run_case, which measures $CASE, and ends with `run_benchmark "$@"`.

declare -A SAMPLES=() # By key, the values that `sample` has stored, with spaces between them.
PROGRAMS=()           # The CMake targets in bench/programs that the script runs.

# calculate FORMAT EXPRESSION: floating-point arithmetic.
calculate() {
    awk "BEGIN { printf(\"$1\", $2) }"
}

# Prints each core that this shell may use, on a line of its own.
list_cores() {
    taskset --cpu-list --pid $$ | awk '{ print $NF }' | tr , '\n' |
        awk -F - '{ for (core = $1; core <= $NF; core++) print core }'
}

# repeat_times COUNT COMMAND...
repeat_times() {
    for _ in $(seq "$1"); do
        "${@:2}"
    done
}

repeat() {
    repeat_times "$REPEAT" "$@"
}

# sample KEY VALUE: a value that is missing, or is no number, fails the rows that use the key.
sample() {
    SAMPLES[$1]+="${2:-missing} "
}

is_figure() {
    [[ $1 =~ ^[0-9.]*[1-9][0-9.]*$ ]]
}

# sample_figure KEY FIGURE [FACTOR]: a figure that is missing or zero fails the case.
sample_figure() {
    is_figure "$2" || fail "the run for '$1' gave no figure"
    sample "$1" "$(calculate %g "$2 * ${3:-1}")"
}

# sample_rates SECONDS: samples each tenant's Gb/s, with the tenant's name as the key. A status reads
# the device's counters last, so the first status runs during the sleep and both are equally late.
sample_rates() {
    local start_s=$EPOCHREALTIME name rate

    fairverbs status --json >before.json &
    sleep "$1"
    start_s=$(calculate %f "$EPOCHREALTIME - $start_s")
    fairverbs status --json >after.json
    wait $!
    while read -r name rate; do
        sample "$name" "$rate"
    done < <(jq -rs --argjson span "$start_s" 'map(.ports[0].tenants | INDEX(.name)) | .[0] as $before | .[1][] |
        "\(.name) \((.counters.request_bytes - $before[.name].counters.request_bytes) * 8e-9 / $span)"' before.json after.json)
}

# row NAME UNIT KEY [BASELINE_KEY BASELINE_NAME [MIN_RATIO MAX_RATIO]]: adds a row to the report.
# Either bound may be empty. bench/cli/script_report.c has the record's format and the units.
row() {
    echo "row|$CASE|$1|$2|${SAMPLES[$3]-}|${5-}|${4:+${SAMPLES[$4]-}}|${6-}|${7-}"
}

# Sets BUILD, CHOSEN_CASES and REPORT_OPTIONS.
parse_arguments() {
    local pattern='' name

    BUILD=$(realpath -m "${1:-/nonexistent}") CHOSEN_CASES=() REPORT_OPTIONS=()
    COMMAND_LINE="$0 $*"
    while shift && (($#)); do
        case $1 in
        --json) REPORT_OPTIONS+=("$1") ;;
        --html) REPORT_OPTIONS+=("$1" "${2-}") && shift ;;
        *) pattern+=${pattern:+|}$1 ;;
        esac
    done
    # shellcheck disable=SC2153 # The script sets CASES.
    for name in "${CASES[@]}"; do
        [[ ! $name =~ ${pattern:-.} ]] || CHOSEN_CASES+=("$name")
    done
    if [[ ! -d $BUILD || ${#CHOSEN_CASES[@]} == 0 || ! $REPEAT =~ ^[1-9][0-9]*$ ]]; then
        echo "usage: [REPEAT=N] $0 BUILD [PATTERN]... [--json] [--html FILE]" >&2
        echo "the cases are: ${CASES[*]}" >&2
        exit 2
    fi
}

# record_outcome NAME COMMAND...: passes on the command's rows, and says so if it skips or fails.
record_outcome() {
    local output status=0

    output=$("${@:2}") || status=$?
    case $status in
    0) echo "$output" ;;
    77) echo "note|$1 was skipped${output:+: ${output##*$'\n'}}" ;;
    *) printf '%s\nfailed|%s\n' "$output" "$1" ;;
    esac
}

# print_report DEVICE: reads the records on its input, and returns the benchmark's exit status.
print_report() {
    { printf 'about|%s|%s\n' device "$1" command "$COMMAND_LINE" && cat; } |
        "$BUILD/tests/bench-report" "${REPORT_OPTIONS[@]}"
}

# Each case has a process of its own, because a case may enter namespaces or give up privileges.
run_chosen_cases() {
    local name number=0

    for name in "${CHOSEN_CASES[@]}"; do
        echo "[$((++number))/${#CHOSEN_CASES[@]}] $name" >&2
        record_outcome "$name" env -u IN_OWN_NETWORK "$0" --case "$BUILD" "$name"
    done
}

run_benchmark() {
    if [[ ${1-} == --case ]]; then
        CASE=$3
        run_test "$2" run_case
        return
    fi
    parse_arguments "$@"
    ((${#PROGRAMS[@]} == 0)) || cmake --build "$BUILD" --target "${PROGRAMS[@]}" >&2
    run_chosen_cases | print_report "fv0 (software)"
}
