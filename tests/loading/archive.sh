#!/bin/bash
# The archive from `make dist`, on systems that fairverbs was not built on.
source "$(dirname "$0")/../system/lib.sh"
source "$(dirname "$0")/lib.sh"

PATH=$PATH:/usr/sbin:/sbin

unpack_archive() {
    mkdir -p image/unpacked
    tar --extract --strip-components 1 --directory image/unpacked --file "$("$SCRIPTS/make-dist" "$BUILD" .)"
}

test_it_needs_no_file_of_the_system() { # labels: long unsanitized
    need_images
    unpack_archive
    expect_output 'b/s' in_image - /unpacked/bin/fairverbs run --require-traffic -- \
        /unpacked/bin/fairverbs bench load --duration 200ms
}

# expect_release SUITE: an ordinary user follows docs/guides/ci.md in a new system of that Debian release.
expect_release() {
    need_images
    ((EUID == 0)) || skip "debootstrap needs root"
    chmod 755 .
    debootstrap --variant=minbase --include=ibverbs-utils,ibverbs-providers,rdmacm-utils "$1" image &>debootstrap.log ||
        skip "debootstrap failed: $(tail -n 1 debootstrap.log)"
    unpack_archive
    cat >image/tests <<'END'
set -e
ibv_devinfo | grep PORT_ACTIVE
ibv_rc_pingpong -g 1 -c -e -n 300 &
until ibv_rc_pingpong -g 1 -c -e -n 300 127.0.0.1; do sleep 0.1; done
wait $!
rping -s -a 127.0.0.1 -C 5 -V &
until rping -c -a 127.0.0.1 -C 5 -V; do sleep 0.1; done
wait $!
END
    echo PATH=/unpacked/bin:/usr/bin:/bin >image/environment
    expect_output '^300 iters' as_nobody fairverbs run --require-traffic=1M -- sh /tests
    expect_output 'b/s' as_nobody fairverbs bench load --duration 200ms
    expect_equal "what our own verbs program complains of" "" "$(<stderr)"
}

as_nobody() {
    in_image - /usr/bin/setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
}

# glibc 2.31 and rdma-core 33.
test_on_debian_11() { # labels: extended
    expect_release bullseye
}

# glibc 2.41 and rdma-core 56.
test_on_debian_13() { # labels: extended
    expect_release trixie
}

run_test "$@"
