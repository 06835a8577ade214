#!/bin/bash
# The CDI file, applied to images that are unlike the host.
source "$(dirname "$0")/../system/lib.sh"
source "$(dirname "$0")/lib.sh"

prepare() {
    need_images
    start_daemon
    fairverbs env --cdi >cdi.json
}

# add_program FILE [LIBRARY_FOLDER]: puts a program into the image's /bin, with only the libraries that it links.
add_program() {
    local name path

    install -D "$1" "image/bin/${1##*/}"
    while read -r name _ path _; do
        if [[ $name == /* ]]; then
            install -D "$name" "image$name"
        elif [[ $path == /* ]]; then
            install -D "$path" "image${2:-${path%/*}}/$name"
        fi
    done < <(ldd "$1")
}

build_greeter() {
    echo 'int puts(const char *); int main(void) { puts("started"); }' | "$1" -xc - -o greeter
}

test_image_with_nothing_but_libc() { # labels: quick
    prepare
    build_greeter cc
    add_program greeter
    expect_equal "what it says" started "$(in_image cdi.json /bin/greeter 2>&1)"
}

test_image_with_libibverbs_elsewhere() { # labels: quick
    prepare
    add_program "$(type -P ibv_devices)" /usr/lib64
    echo LD_LIBRARY_PATH=/usr/lib64 >image/environment
    expect_output fv0 in_image cdi.json /bin/ibv_devices
}

# NCCL prefers the development link.
test_image_that_opens_the_development_link() { # labels: quick
    prepare
    add_program "$(type -P ibv_devices)"
    add_program "$BUILD/tests/system-late-loader"
    ln -s libibverbs.so.1 "image$(dirname "$(system_libibverbs)")/libibverbs.so"
    in_image cdi.json /bin/system-late-loader libibverbs.so fv0
}

test_image_keeps_its_own_preload() { # labels: quick
    prepare
    add_program "$(type -P ibv_devices)"
    echo 'int puts(const char *); __attribute__((constructor)) static void say(void) { puts("preloaded"); }' |
        compile image/own.so
    echo LD_PRELOAD=/own.so >image/environment
    expect_output fv0 in_image cdi.json /bin/ibv_devices
    grep -qx preloaded stdout || fail "the image's library was not loaded"
}

test_setuid_program_starts_and_ignores_the_users_folder() { # labels: quick
    ((EUID == 0)) || skip "only root can make a program of another user"
    [[ $(findmnt --noheadings --output OPTIONS --target .) != *nosuid* ]] || skip "this file system ignores setuid"
    prepare
    compile program <<'END'
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
int main(void) { printf("%lu %s\n", getauxval(AT_SECURE), getenv("FAIRVERBS_DIR") ?: "unset"); }
END
    add_program program
    chown 65534 image/bin/program
    chmod u+s image/bin/program
    expect_equal "what it says" "1 unset" "$(in_image cdi.json /bin/program 2>&1)"
}

test_image_of_musl() { # labels: programs
    local loader

    prepare
    build_greeter musl-gcc
    loader=$(compgen -G '/lib/ld-musl-*.so.1')
    install -D greeter image/bin/greeter
    install -D "$loader" "image$loader"
    expect_equal "what it says" started "$(in_image cdi.json /bin/greeter 2>&1)"
}

run_test "$@"
