#!/bin/bash
# What `make install` and `make deb` put on a system.
source "$(dirname "$0")/lib.sh"

ROOT=$(realpath "$(dirname "$0")/../..")

install_in() {
    ! is_sanitized || skip "a sanitized build is not for installing"
    cmake --install "$BUILD" --prefix "$1" >install.log
}

need_namespaces() {
    UNSHARE_MOUNTS=(unshare --mount)
    ((EUID == 0)) || UNSHARE_MOUNTS+=(--map-root-user)
    "${UNSHARE_MOUNTS[@]}" true 2>/dev/null || [[ ${CI:-} == true ]] || skip "this user may not make namespaces"
}

# expect_demo BIN: the demo must run from that folder while the checkout and the build are hidden.
expect_demo() {
    # shellcheck disable=SC2016 # The inner shell expands them.
    "${UNSHARE_MOUNTS[@]}" sh -c 'mount -t tmpfs gone "$0" && mount -t tmpfs gone "$1" && PATH=$2:/usr/bin:/bin exec fairverbs demo' \
        "$BUILD" "$ROOT" "$1" >demo.log 2>&1 || fail "the demo failed"
    grep -q 'b/s' demo.log || fail "the demo measured nothing"
}

expect_no_shadow() {
    expect_equal "copies of libibverbs" "" "$(find "$1" -name 'libibverbs*' -printf '%P\n' | sort | xargs)"
    ! find "$2" -path '*ld.so*' -not -path '*/lib/fairverbs/*' | grep . || fail "that is for the loader"
}

test_an_installed_tree_can_be_moved() {
    install_in "$WORK/prefix"
    expect_no_shadow prefix prefix
    mv prefix "else where"
    start_ready daemon "else where/bin/fairverbsd"
    expect_output "library +ok .*else where/lib" "else where/bin/fairverbs" doctor --device fv0
}

# build_example NAME LIBRARY...: builds an example from the installed files alone.
build_example() {
    local flags

    read -ra flags < <(PKG_CONFIG_PATH=prefix/lib/pkgconfig pkg-config --cflags --libs "${@:2}")
    cc -Wall -Wextra -Werror "prefix/share/doc/fairverbs/examples/$1.c" -o "$1" "${flags[@]}" -Wl,-rpath,"$PWD/prefix/lib"
}

test_the_rpc_examples_build_against_the_installed_copy() {
    local client=(fairverbs run -- ./key_value 127.0.0.1:7001)

    install_in "$WORK/prefix"
    build_example hello fairverbs-rpc
    build_example key_value fairverbs-rpc
    start_daemon
    start greeter fairverbs run -- ./hello
    eventually fairverbs run -- ./hello 127.0.0.1:7000 world >greeting
    expect_equal greeting "hello, world" "$(<greeting)"

    start_ready store fairverbs run -- ./key_value :7001 serve
    head -c 5000000 /dev/urandom >value
    "${client[@]}" put name <<<old
    "${client[@]}" put name <value
    "${client[@]}" get name | cmp - value
    expect_refusal 1 'no such key' "${client[@]}" get other
}

test_the_rma_example_builds_against_the_installed_copy() {
    install_in "$WORK/prefix"
    build_example rotation fairverbs-rma
    start_daemon
    expect_output "^read 'a secret' [0-9]+ times, and none failed" fairverbs run -- ./rotation 127.0.0.1:7100
}

test_each_library_exports_its_header_with_versions() {
    local header name

    install_in "$WORK/prefix"
    for header in prefix/include/fairverbs/*.h; do
        name=$(basename "$header" .h)
        cc -std=c99 -pedantic -Wall -Wextra -Werror -fsyntax-only -aux-info declared -x c "$header"
        sed -nE "s/^.* extern [^(]*(fv_${name}_[a-z_]+ \().*/\1/p" declared | sed "s/ (/@@FAIRVERBS_${name^^}_1/" | sort -u >expected
        nm -D --defined-only "prefix/lib/libfairverbs-$name.so.1" | awk '$2 != "A" { print $3 }' | sort | diff expected -
        sed 's/@.*//' expected | while read -r function; do
            grep -qw "$function" "prefix/share/man/man3/fv_$name.3" || fail "the man page lacks $function"
        done
    done
}

dpkg_in_root() {
    dpkg --root "$PWD/root" --log dpkg.log --force-depends,not-root,script-chrootless,bad-path "$@"
}

test_the_package_runs_the_demo() { # labels: programs long
    local package

    ! is_sanitized || skip "a sanitized build is not for installing"
    need_namespaces
    package=$("$ROOT/scripts/make-deb" "$BUILD")
    dpkg-deb --field "$package" Depends | tr , '\n' | while read -r name _; do
        dpkg-query -W "$name" >/dev/null || fail "it depends on $name, which is not here"
    done
    mkdir -p root/var/lib/dpkg
    dpkg_in_root --install "$package"
    expect_no_shadow root/usr root
    grep -q '^ExecStart="/usr/bin/fairverbsd"' root/usr/lib/systemd/system/fairverbsd.service || fail "the unit's path is wrong"
    root/usr/bin/fairverbsd --config root/etc/fairverbs.conf --check
    expect_demo "$PWD/root/usr/bin"

    printf '[account a]\nmax-rate = 10Gbps\n' >root/etc/fairverbs.conf
    ! dpkg_in_root --install "$package" 2>upgrade.log || fail "the upgrade went on"
    grep -q 'fairverbs.conf:2: .* 10Gbit .* 10GB/s ' upgrade.log || fail "the upgrade did not say why it stopped"
    expect_output '^Status: install ok installed' dpkg_in_root --status fairverbs
    sed -i s/10Gbps/80Gbit/ root/etc/fairverbs.conf
    dpkg_in_root --install "$package"

    touch root/etc/fairverbs.secret
    mkdir -p root/run/fairverbs
    dpkg_in_root --remove fairverbs
    [[ ! -e root/run/fairverbs ]] || fail "programs still expect a system daemon"
    [[ -e root/etc/fairverbs.secret ]] || fail "removing the package lost the secret"
    dpkg_in_root --purge fairverbs
    expect_equal "what purging has left" "" "$(find root -name 'fairverbs*')"
}

# Release 0.1.0 accepts every one of these lines.
test_an_upgrade_stops_for_just_the_rates_that_the_daemon_refuses() {
    local line by_daemon by_package refused=0

    mkdir etc
    for line in 'max-rate = 10Gbit' 'max-rate = 10MBps' 'max-rate = 1KiBps' 'max-rate = none' '# max-rate = 100' \
        'max-qp = 100' 'max-message-rate = 100' 'max-rate = 1gbit ; was 1Gbps' \
        'max-rate = 10Gbps' $'\tMAX-RATE:2.5MBPS\r' 'min-rate=100 # slow' 'max-rate = .5kibps' 'max-rate = 9bps' \
        $'[daemon]\nlink-rate = 40gbps' $'[daemon]\nnic-rate = 1000000000' $'[device a]\nlink-rate = 1Tbps'; do
        printf '[account a]\n%s\n' "$line" >etc/fairverbs.conf
        by_daemon=0 by_package=0
        fairverbsd --config etc/fairverbs.conf --check &>/dev/null || by_daemon=$?
        DPKG_ROOT=$PWD "$ROOT/packaging/debian/preinst" upgrade 0.1.0 2>/dev/null || by_package=$?
        expect_equal "the package's verdict on '$line'" $by_daemon $by_package
        refused=$((refused + by_daemon))
    done
    expect_equal "lines that are refused" 8 $refused
}

# Runs postinst with the working folder's etc and run mounted over the system's, and with a mock systemctl
# that only logs its arguments.
configure_package() {
    : >systemctl.log
    # shellcheck disable=SC2016 # The inner shell expands it.
    PATH=$PWD/tools:$PATH unshare --mount sh -c \
        'mount --bind etc /etc && mount --bind run /run && exec "$0" configure 0.1.0' \
        "$ROOT/packaging/debian/postinst" >postinst.log 2>&1 || fail "postinst failed"
}

test_the_package_makes_one_secret_and_restarts_only_over_a_good_file() { # labels: programs
    { [[ $(</proc/self/uid_map) =~ \ 4294967295$ ]] && unshare --mount true; } 2>/dev/null || skip "it needs root"
    mkdir -p tools etc/sysusers.d run/systemd/system
    cp /etc/{passwd,group,ld.so.cache} "$ROOT/packaging/fairverbs.conf" etc
    cp "$ROOT/packaging/sysusers.conf" etc/sysusers.d/fairverbs.conf
    printf '#!/bin/sh\necho "$*" >>%s/systemctl.log\n' "$WORK" >tools/systemctl
    chmod +x tools/systemctl

    configure_package
    local private
    private="600 $(awk -F : '$1 == "fairverbs" { print $3 }' etc/passwd)"
    expect_equal "the secret's mode and owner" "$private" "$(stat -c '%a %u' etc/fairverbs.secret)"
    ! grep -qFf etc/fairverbs.secret postinst.log || fail "the secret was printed"
    expect_equal "what systemd is told" "daemon-reload try-restart fairverbsd.service fairverbs-datapath.service" \
        "$(xargs <systemctl.log)"

    rm etc/fairverbs.secret
    echo "copied by root" >etc/fairverbs.secret
    printf '[account a]\nmax-rate = 10Gbps\n' >etc/fairverbs.conf
    configure_package
    expect_equal "an operator's secret" "$private copied by root" "$(stat -c '%a %u' etc/fairverbs.secret) $(<etc/fairverbs.secret)"
    expect_equal "what systemd is told" daemon-reload "$(xargs <systemctl.log)"
    grep -q 'fairverbs.conf:2: .*10Gbit' postinst.log || fail "the cause is not told"
}

# The test's repository is made from the working tree, so uncommitted changes are tested too.
test_a_clone_installs_and_runs_the_demo() { # labels: programs long
    ! is_sanitized || skip "it builds for itself, so once is enough"
    need_namespaces
    git init -q origin
    git -C origin --work-tree "$ROOT" add -A
    git -C origin -c user.name=test -c user.email=test@localhost commit -qm snapshot
    git clone -q "file://$PWD/origin" clone
    # The demo's figures are not judged here, and a build without optimization takes less than half the time.
    (cd clone && scripts/configure build -DBUILD_TESTING=OFF -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=OFF \
        -DCMAKE_C_FLAGS_RELWITHDEBINFO=-Og && MAKEFLAGS='' make install PREFIX="$WORK/prefix") >make.log 2>&1 ||
        fail "make install failed"
    rm -rf clone origin
    expect_demo "$PWD/prefix/bin"
}

test_systemd_accepts_the_unit_and_hears_the_daemon() { # labels: programs
    local unit=prefix/lib/systemd/system/fairverbsd.service helper=prefix/lib/systemd/system/fairverbs-datapath.service

    install_in "$WORK/prefix"
    MANPATH=$PWD/prefix/share/man systemd-analyze verify --man=no --recursive-errors=no "$unit" "$helper" >verify.log 2>&1
    [[ ! -s verify.log ]] || fail "systemd objects"
    systemd-analyze security --offline=yes --threshold=25 "$unit" >security.log
    systemd-analyze security --offline=yes --threshold=35 "$helper" >security.log
    systemd-sysusers --dry-run --root "$PWD" "$PWD/prefix/lib/sysusers.d/fairverbs.conf" >sysusers.log 2>&1
    grep -q "user 'fairverbs'" sysusers.log || fail "no user would be made"

    start_ready listener python3 -uc 'import socket
s = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM); s.bind("notify"); s.settimeout(60); print("ready")
while True: print(s.recv(99).decode())'
    NOTIFY_SOCKET=$PWD/notify start_daemon
    eventually grep -qx READY=1 listener.log
    stop daemon
    eventually grep -qx STOPPING=1 listener.log
}

# Each system call of a daemon at work must be among those that the unit allows.
test_the_units_filter_allows_what_the_daemon_calls() { # labels: programs
    ! is_sanitized || skip "the sanitizers make calls of their own"
    start_ready tracer strace -f -qq -o calls fairverbsd --address "127.0.0.1:$(free_port)" --metrics "127.0.0.1:$(free_port)"
    fairverbs account set someone --weight 2 2>/dev/null
    fairverbs doctor --device fv0 >doctor.log
    kill "$(status .daemon_pid)"
    finish tracer
    allowed_calls "$(sed -n 's/^SystemCallFilter=//p' "$ROOT/packaging/fairverbsd.service.in")" | sort -u >allowed
    sed -nE 's/^[0-9]+ +([a-z0-9_]+)\(.*/\1/p' calls | sort -u >made
    grep -qx memfd_create made || fail "nothing was traced"
    expect_equal "calls that are not allowed" "" "$(comm -23 made allowed | xargs)"
}

test_man_pages_are_well_formed_and_whole() {
    local page

    install_in "$WORK/prefix"
    for page in man1/fairverbs.1 man8/fairverbsd.8 man5/fairverbs.conf.5 man3/fv_{rpc,rma}.3; do
        mandoc -T lint -W warning "prefix/share/man/$page"
        mandoc -T ascii "prefix/share/man/$page" | sed 's/.\x08//g' >"${page#*/}"
    done
    grep -q -- '--metrics IP:PORT' fairverbsd.8 || fail "an option is missing"
    grep -qF -- '--require-traffic[=SIZE]' fairverbs.1 || fail "an optional value is missing"
    grep -q 'metrics = IP:PORT' fairverbs.conf.5 || fail "a daemon's key is missing"
    grep -q 'force-dscp = DSCP' fairverbs.conf.5 || fail "an account's key is missing"
    ! grep 'config = ' fairverbs.conf.5 || fail "that is no key"
    for page in run top secret 'account set' 'bench isolation' 'fault port-down'; do
        grep -q "^ *fairverbs $page \[OPTION" fairverbs.1 || fail "'$page' is missing"
    done
}

# completions WORD...: prints the completions of the last word.
completions() {
    COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMPREPLY=()
    _fairverbs "$1" || true
    echo "${COMPREPLY[*]}"
}

test_bash_completes_commands_options_and_values() {
    # shellcheck source=../../packaging/completion.bash
    source "$ROOT/packaging/completion.bash"
    expect_equal commands "top tenant" "$(completions fairverbs t)"
    expect_equal suites isolation "$(completions fairverbs bench i)"
    expect_equal actions "list set remove" "$(completions fairverbs account '')"
    expect_equal options "--max-rate --max-registered" "$(completions fairverbs account set x --max-r)"
    expect_equal "an option with a letter" --gid-index "$(completions fairverbs bench load --verify --gi)"
    expect_equal "an optional value" --require-traffic "$(completions fairverbs run --req)"
    expect_equal "what follows it" --weight "$(completions fairverbs run --require-traffic --we)"
    expect_equal values "off" "$(completions fairverbsd --isolation o)"
    expect_equal "a free value" "" "$(completions fairverbsd --config '')"
    [[ $(completions fairverbs run -- ibv_devi) == *ibv_devinfo* ]] || fail "no command was offered"
}

run_test "$@"
