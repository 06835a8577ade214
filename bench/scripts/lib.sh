# shellcheck shell=bash
# Figures and their table, for the benchmarks that are scripts.
# shellcheck disable=SC2034 # Those read MISSED.
declare -A FIGURES=()
MISSED=false

calculate() {
    awk "BEGIN { printf(\"$1\", $2) }"
}

note() {
    FIGURES[$1]+="$2"$'\n'
}

median() {
    sort -g <<<"${FIGURES[$1]%$'\n'}" | awk '{ all[NR] = $1 } END { print all[int((NR + 1) / 2)] }'
}

# row WHAT UNIT FIGURE [BASELINE ITS_NAME [LEAST_RATIO MOST_RATIO]]: the figures are by their keys.
row() {
    local figure baseline='' ratio='' target='' verdict=met

    figure=$(median "$3")
    if (($# > 3)); then
        ratio=$(calculate %.3f "$figure / $(median "$4")")
        baseline=$(printf '%7.4g %-4s %s' "$(median "$4")" "$2" "$5")
    fi
    if (($# > 5)); then
        (($(calculate %d "$ratio >= ${6:-0} && $ratio <= ${7:-1e9}"))) || verdict=MISSED MISSED=true
        target=$(printf '%-13s %s' "$([[ $6 && $7 ]] && echo "$6 to $7" || echo "${6:+>= $6}${7:+<= $7}")" "$verdict")
    fi
    printf '%-30s %7.4g %-4s %-23s %6s  %s\n' "$1" "$figure" "$2" "$baseline" "$ratio" "$target" |
        sed 's/ *$//'
}
