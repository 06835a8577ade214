#!/bin/bash
# The project's own checks must be able to fail.
source "$(dirname "$0")/lib.sh"

SCRIPTS=$(realpath "$(dirname "$0")/../../scripts")

# write_source FILE INCLUDE: a tree of that one source file, beside some headers.
write_source() {
    rm -rf src
    mkdir -p src/{base,sched,abi,host/nic} "src/${1%/*}"
    touch src/{base,sched,abi,host/nic}/some.h
    printf '#include <sys/types.h>\n#include %s\n' "$2" >"src/$1"
}

expect_include_refused() {
    write_source "$1" "$2"
    expect_refusal 1 "$3" "$SCRIPTS/check-includes" src
}

quick_include_rule_refuses_what_the_table_lacks() {
    write_source host/nic/a.c '"sched/some.h"'
    "$SCRIPTS/check-includes" src

    expect_include_refused sched/a.c '"abi/some.h"' "sched/a.c:2: sched may not include abi/some.h"
    expect_include_refused base/a.h '<host/nic/some.h>' "base may not include host/nic/some.h"
    expect_include_refused config/a.c '"sched/some.h"' "config may not include sched/some.h"
    expect_include_refused abi/a.c '"../base/some.h"' "climbs out"
    expect_include_refused misc/a.c '"base/some.h"' "misc/a.c: its folder has no row"
}

quick_include_rule_refuses_a_cycle() {
    write_source abi/a.c '"base/some.h"'
    sed 's/^sched$/sched config/' "$SCRIPTS/check-includes" >cyclic
    expect_refusal 1 "cycle through.*config" bash cyclic src
}

quick_missing_packages_are_named_where_there_is_no_apt() {
    mkdir tools
    ln -s "$(type -P true)" tools/clang-tidy
    expect_refusal 1 "install.*: clang-format shellcheck flake8 gcc-aarch64" \
        env PATH="$PWD/tools" "$SCRIPTS/install-packages" lint
}

# A project of four tests stands in for ours.
quick_tally_counts_failures_and_gives_reasons_for_skips() {
    mkdir scripts
    cp "$SCRIPTS"/{check,configure} scripts
    ln -s "$(type -P true)" scripts/install-packages
    cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.22)
project(mock NONE)
enable_testing()
add_test(good true)
add_test(bad false)
add_test(absent no-such-program)
add_test(skipped sh -c "echo first; echo the reason; exit 77")
set_tests_properties(good bad absent skipped PROPERTIES LABELS quick SKIP_RETURN_CODE 77)
END
    start check scripts/check quick build
    finish check 1
    expect_equal tally "1 passed, 2 failed, 1 skipped" "$(tail -n 1 check.log)"
    grep -qx 'skipped: skipped in build: the reason' check.log || fail "the skip has no reason"

    echo 'add_custom_target(broken ALL false)' >>CMakeLists.txt
    start check scripts/check quick build
    finish check 1
    expect_equal tally "0 passed, 1 failed" "$(tail -n 1 check.log)"
}

run_test "$@"
