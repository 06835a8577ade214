#!/bin/bash
# The drop-in's exported symbols and dependencies, and the verbs that it does not support.
source "$(dirname "$0")/lib.sh"
source "$(dirname "$0")/../loading/lib.sh"

test_every_verb_on_a_device_is_overridden() { # labels: quick
    expect_overrides "$(system_libibverbs)"
}

test_no_stray_symbol_is_exported() { # labels: quick
    exports "$BUILD/lib/fairverbs/libfairverbs-verbs.so" >ours
    grep -q '^ibv_open_device@@' ours || fail "the exports were not understood"
    expect_equal "what is no verb" "" "$(grep -vE '^(_?ibv_|mlx5dv_|IBVERBS_|fairverbs_(look_up|note_))' ours | xargs)"
}

# glibc 2.17 is that of CentOS 7, and of the oldest wheels and conda packages in use.
test_libraries_need_only_an_old_glibc() { # labels: quick
    local library

    ! is_sanitized || skip "the libraries need the sanitizer's runtime"
    for library in "$BUILD"/lib/fairverbs/libfairverbs-{libc,verbs}.so; do
        readelf --dynamic "$library" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' >needed
        expect_equal "what $library links" "libc.so.6 libfairverbs-glibc.so" "$(grep -v ^ld-linux needed | sort | xargs)"
        nm --dynamic --undefined-only --format=just-symbols --with-symbol-versions "$library" >imports
        grep -q '^close@GLIBC_' imports || fail "the imports were not understood"
        expect_equal "what needs a stand-in in src/base/os/old_glibc.c" "" \
            "$(grep @GLIBC_ imports | grep -vE '@GLIBC_2\.([0-9]|1[0-7])(\.|$)' | xargs)"
    done
}

test_verbs_that_are_not_built_say_so() { # labels: quick
    start_daemon
    fairverbs run -- system-unsupported fv0
}

test_verbs_of_newer_releases_work_or_say_so() { # labels: quick
    start_daemon
    expect_newer_verbs fv0
}

test_wait_and_enable_are_executed() { # labels: quick
    start_daemon
    fairverbs run -- system-cross-channel fv0
}

run_test "$@"
