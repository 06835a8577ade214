#!/bin/bash
# Tests of the project's own scripts. Above all, each check must fail when it should.
source "$(dirname "$0")/lib.sh"

SCRIPTS=$(realpath "$(dirname "$0")/../../scripts")

# Writes a table for check-includes, and a tree that has one header in each of the table's folders.
write_tree() {
    local folder

    cat >table <<END
base
sched
host/nic/core      sched
host/nic           host/nic/core
bench/suites/swap  host/nic
END
    rm -rf src bench
    for folder in src/{base,sched,host/nic,host/nic/core} bench/suites/swap; do
        mkdir -p "$folder"
        touch "$folder/some.h"
    done
}

# add_include FILE HEADER: HEADER has its quotes or angle brackets.
add_include() {
    mkdir -p "${1%/*}"
    printf '#include <sys/types.h>\n#include %s\n' "$2" >>"$1"
}

expect_tree_refused() {
    expect_refusal 1 "$1" "$SCRIPTS/check-includes" . table
}

# expect_include_refused FILE HEADER PATTERN
expect_include_refused() {
    write_tree
    add_include "$1" "$2"
    expect_tree_refused "$3"
}

test_include_rule_refuses_what_the_table_lacks() { # labels: quick
    write_tree
    add_include src/host/nic/core/a.c '"sched/some.h"'
    add_include src/host/nic/a.c '"host/nic/core/some.h"'
    add_include bench/suites/swap/a.c '"host/nic/some.h"'
    add_include bench/suites/swap/a.c '"bench/suites/swap/some.h"'
    "$SCRIPTS/check-includes" . table

    expect_include_refused src/sched/a.c '"host/nic/some.h"' "sched/a.c:2: sched may not include host/nic/some.h"
    expect_include_refused src/base/a.h '<host/nic/some.h>' "base may not include host/nic/some.h"
    expect_include_refused src/host/nic/a.c '"sched/some.h"' "host/nic may not include sched/some.h"
    expect_include_refused src/host/nic/core/a.c '"host/nic/some.h"' "host/nic/core may not include"
    expect_include_refused src/sched/a.c '"bench/suites/swap/some.h"' "sched may not include bench"
    expect_include_refused bench/suites/swap/a.c '"host/nic/core/some.h"' "bench/suites/swap may not include"
    expect_include_refused src/sched/a.c '"../base/some.h"' "climbs out"
    expect_include_refused src/host/nic/misc/a.c '"base/some.h"' "misc/a.c: its folder has no row"
    expect_include_refused bench/suites/swap/misc/a.c '"base/some.h"' "misc/a.c: its folder has no row"

    write_tree
    echo host >>table
    add_include src/host/a.c '"nic/some.h"'
    expect_tree_refused "host may not include nic/some.h"
    rm -r src bench
    expect_tree_refused "has no C file"
}

test_include_rule_refuses_a_cycle() { # labels: quick
    write_tree
    sed -i 's|^sched$|sched host/nic|' table
    expect_tree_refused "cycle through.*host/nic/core"
    write_tree
    echo "tools absent" >>table
    expect_tree_refused "the row of tools names absent, which has no row"
}

# add_ring FOLDER MODULE...: each module's .c file includes the header of the module before it, and
# the first includes the last. The headers alone have no cycle.
add_ring() {
    local module previous=${!#}

    for module in "${@:2}"; do
        touch "$1/$module.h"
        add_include "$1/$module.c" "\"${1#src/}/$previous.h\""
        previous=$module
    done
}

test_include_rule_refuses_a_cycle_of_more_than_five_modules() { # labels: quick
    write_tree
    add_ring src/sched a b c d e
    add_ring src/sched f g h
    add_include src/sched/a.c '"sched/f.h"'
    "$SCRIPTS/check-includes" . table

    # Two small rings that share a module are one cycle.
    add_ring src/sched e i
    expect_tree_refused "6 modules.*: src/sched/a src/sched/b src/sched/c src/sched/d src/sched/e src/sched/i$"
    write_tree
    add_ring bench/suites/swap a b c d e f
    expect_tree_refused "6 modules.*: bench/suites/swap/a "
}

test_missing_packages_are_named_where_there_is_no_apt() { # labels: quick
    mkdir tools
    ln -s "$(type -P true)" tools/clang-tidy
    expect_refusal 1 "install.*: clang-format shellcheck flake8 gcc-aarch64" \
        env PATH="$PWD/tools" "$SCRIPTS/install-packages" lint
}

# enables_a_service PACKAGE ARCHITECTURE
# Whether installing the package starts or enables a service. fio and nftables bring theirs disabled:
# debhelper then writes "defaults-disabled", and enables a unit only under "debian-installed".
enables_a_service() {
    local file script=''

    for file in /var/lib/dpkg/info/"$1"{,":$2"}.postinst; do
        [[ ! -f $file ]] || script=$(<"$file")
    done
    [[ $script =~ update-rc.d\ [^\ ]+\ (defaults|start)\ |systemctl[^$'\n']*\ preset ]] ||
        [[ $script == *'deb-systemd-helper enable'* && $script != *debian-installed* ]]
}

test_no_package_that_make_installs_enables_a_service() { # labels: programs
    local wanted package architecture enabling=()

    ! is_sanitized || skip "it runs none of our programs, so once is enough"
    mapfile -t wanted < <(sed -nE "/^readonly PACKAGES/,/^'/s/^([a-z0-9.+-]+) +[a-z,-]+( .*)?$/\1/p" "$SCRIPTS/install-packages")
    : >nothing-installed
    apt-get --simulate -o Dir::State::status="$PWD/nothing-installed" -o Dir::Cache::pkgcache= \
        install --no-install-recommends "${wanted[@]}" >plan 2>&1 || skip "apt does not know these packages"
    grep -q '^Inst libc6 ' plan || fail "the plan lacks the packages' dependencies"
    architecture=$(dpkg --print-architecture)
    while read -r _ package _; do
        ! enables_a_service "$package" "$architecture" || enabling+=("$package")
    done < <(grep ^Inst plan)
    # Every Debian system has the first three. cmake needs procps, whose script only sets sysctls at boot.
    expect_equal "packages that enable a service" "" \
        "$(printf '%s\n' "${enabling[@]}" | sed -E '/^(dpkg|util-linux|util-linux-extra|procps)$/d' | xargs)"
}

# Mocks make the system seem to have every library, but no etcd. If the mock package were installed, its
# postinst would create the file `installed`.
test_servers_are_unpacked_once_and_never_installed() {
    local tool

    mkdir -p tools package/{DEBIAN,usr/bin,usr/lib}
    for tool in mkdir realpath flock mktemp rm ln find cat cp dpkg-deb tar; do
        ln -s "$(type -P $tool)" tools || skip "there is no $tool"
    done
    printf 'Package: any\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n' >package/DEBIAN/control
    printf '#!/bin/sh\n: >%s/installed\n' "$WORK" >package/DEBIAN/postinst
    printf '#!/bin/sh\necho unpacked\n' >package/usr/lib/server
    ln -s /usr/lib/server package/usr/bin/etcd
    printf '#!/bin/sh\necho installed\n' >tools/dpkg-query
    printf '#!/bin/sh\necho "$*" >>%s/apt.log && cp %s/any.deb .\n' "$WORK" "$WORK" >tools/apt-get
    chmod 755 package/DEBIAN{,/postinst} package/usr/lib/server tools/{dpkg-query,apt-get}
    dpkg-deb --build package any.deb >/dev/null

    for _ in 1 2; do
        PATH=$PWD/tools "$SCRIPTS/install-packages" --unpack-in "a folder" bench
    done
    [[ $(<apt.log) =~ ^-qq\ download\ etcd-server[a-z0-9\ ]*$ && ! -e installed ]] || fail "that is no single download"
    mv "a folder" moved
    expect_equal "what etcd prints" unpacked "$(moved/bin/etcd)"

    rm any.deb
    ! PATH=$PWD/tools "$SCRIPTS/install-packages" --unpack-in other bench 2>stderr || fail "a failed download passed"
    grep -q 'Cannot unpack etcd-server' stderr || fail "the failure is not named"
}

# write_project: a mock project with our scripts and labels. The input is the rest of its
# CMakeLists.txt, in which log_test(NAME LABEL...) adds a test that logs its name and its build.
write_project() {
    mkdir -p scripts
    cp "$SCRIPTS"/{check,configure} scripts
    ln -sf "$(type -P true)" scripts/install-packages
    ln -sf "$(type -P true)" scripts/lint
    cp "$SCRIPTS/../tests/labels.cmake" .
    cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.22)
project(mock NONE)
enable_testing()
include(labels.cmake)
function(log_test name)
    get_filename_component(build ${CMAKE_BINARY_DIR} NAME)
    add_labelled_test(${name} LABELS ${ARGN} COMMAND sh -c "echo ${build}/${name} >>../ran")
endfunction()
END
    cat >>CMakeLists.txt
}

# expect_tally TARGET STATUS TALLY
expect_tally() {
    : >ran
    start check scripts/check "$1" build
    finish check "$2"
    expect_equal "the tally of $1" "$3" "$(tail -n 1 check.log)"
}

test_tally_counts_failures_and_gives_reasons_for_skips() {
    write_project <<'END'
add_labelled_test(good COMMAND true)
add_labelled_test(bad COMMAND false)
add_labelled_test(absent COMMAND no-such-program)
add_labelled_test(skipped COMMAND sh -c "echo first && echo the reason && exit 77")
END
    expect_tally test 1 "1 passed, 2 failed"
    grep -qx 'skipped: skipped in build: the reason' check.log || fail "the skip has no reason"
    grep -qx '1 skipped' check.log || fail "the skip is not counted"

    # No test has this target's label.
    expect_tally test-extended 1 "0 passed, 1 failed"
    echo 'add_custom_target(broken ALL false)' >>CMakeLists.txt
    expect_tally test 1 "0 passed, 1 failed"
}

# expect_runs TARGET TALLY BUILD/TEST...
expect_runs() {
    expect_tally "$1" 0 "$2"
    expect_equal "the tests of $1" "$(printf '%s\n' "${@:3}" | sort | xargs)" "$(sort ran | xargs)"
}

test_each_target_runs_its_labels_once_in_each_build() {
    write_project <<'END'
log_test(plain)
log_test(quick quick idle)
log_test(unsanitized unsanitized serial)
log_test(heavy programs long)
log_test(guest guest long)
log_test(extended extended guest programs)
if(FAIRVERBS_SANITIZE)
    log_test(fuzz fuzz)
endif()
END
    expect_runs quick "1 passed, 0 failed" build-quick/quick
    expect_runs test "3 passed, 0 failed" build/{plain,quick,unsanitized}
    expect_runs test-extended "1 passed, 0 failed" build/extended
    # The six linters count too.
    expect_runs test-all "15 passed, 0 failed" build/{plain,quick,unsanitized,heavy,guest} \
        build-sanitize/{plain,quick,heavy,fuzz}
}

# expect_script_refused PATTERN LINE...
expect_script_refused() {
    printf '%s\n' "${@:2}" >topic.sh
    ! scripts/configure build 2>configure.log || fail "CMake accepted: ${*:2}"
    [[ $(tr -s ' \n' ' ' <configure.log) =~ $1 ]] || fail "CMake did not say '$1'"
}

test_labels_are_read_from_scripts_and_checked() {
    write_project <<<'add_script_tests(group topic)'
    printf '%s\n' 'test_a() { # labels: quick' '# labels: idle long' 'test_b() {' 'test_c() { # labels: serial' >topic.sh
    scripts/configure build
    expect_equal labels "group.topic.a quick group.topic.b idle long group.topic.c idle long serial" \
        "$(ctest --test-dir build --show-only=json-v1 |
            jq -r '.tests[] | .name, (.properties[] | select(.name == "LABELS").value[])' | xargs)"

    expect_script_refused "unknown label 'qiuck'" 'test_a() { # labels: qiuck'
    expect_script_refused "both quick and programs" '# labels: programs' 'test_a() { # labels: quick'
    expect_script_refused "cannot parse" 'test_a() { # label: quick'
    expect_script_refused "tset_a is never called" '#!/bin/bash' 'tset_a() {'
}

run_test "$@"
