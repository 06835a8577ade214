#!/bin/bash
# The commands' exit statuses, and the one-line message that each mistake gets.
source "$(dirname "$0")/lib.sh"

test_bad_flags_get_one_line() { # labels: quick
    expect_refusal 2 "command is missing" fairverbs
    expect_refusal 2 "unknown command 'st\?atus'" fairverbs $'st\natus'
    expect_refusal 2 "unknown option '--jsno'" fairverbs status --jsno
    expect_refusal 2 "unexpected 'now'" fairverbs demo now

    expect_refusal 125 "command to run is missing" fairverbs run --weight 2 --
    expect_refusal 125 "unknown option '--wieght'" fairverbs run --wieght 2 -- true
    expect_refusal 125 "missing after '--tenant'" fairverbs run --tenant
    expect_refusal 125 "--weight '0'.*1 to 1000" fairverbs run --weight 0 -- true
    expect_refusal 125 "--class 'fast'.*latency" fairverbs run --class fast -- true
    expect_refusal 125 "--tenant ''" fairverbs run --tenant '' -- true

    expect_refusal 2 "unknown option '--fast'" fairverbsd --fast
    expect_refusal 2 "--isolation 'on'.*engine" fairverbsd --isolation on
    expect_refusal 2 "--link-rate '40G'.*40Gbit" fairverbsd --link-rate 40G
    expect_refusal 2 "--device 'a/b'" fairverbsd --device a/b
    expect_refusal 2 "each device once" fairverbsd --device a --device a
    [[ ! -e $FAIRVERBS_DIR ]] || fail "a refused command made the folder"
}

test_ambiguous_quantities_are_refused_with_both_forms() { # labels: quick
    expect_refusal 125 "--max-rate '10Gbps'.* 10Gbit .* 10GB/s " fairverbs run --max-rate 10Gbps -- true
    expect_refusal 2 "--max-rate '100'.* 100bit .* 100Gbit" fairverbs env --max-rate 100
    expect_refusal 2 "10Gbit .* 10GB/s " fairverbs account set a --min-rate 10gbps
    expect_refusal 2 "10Gbit .* 10GB/s " fairverbs tenant set a --max-rate 10G
    expect_refusal 2 "64GiB .* 64000000000 " fairverbs account set a --max-registered 64GB
    expect_refusal 2 "5Mbit .* 5MB/s " fairverbs qos --ratelimit 0,5Mbps,0,0,0,0,0,0
    expect_refusal 2 "40Gbit .* 40GB/s " fairverbsd --link-rate 40Gbps
    expect_refusal 2 "40Gbit .* 40GB/s " fairverbsd --device fv0,link-rate=40Gbps
    expect_refusal 2 "40Gbit .* 40GB/s " fairverbsd --nic-rate 40Gbps
    expect_refusal 2 "8Gbit .* 8GB/s " fairverbs swap export --socket s --size 4M --backend dram \
        --measure bandwidth --threshold 8Gbps
}

test_printed_quantities_are_taken_back() { # labels: quick
    start_daemon --link-rate '39.6 Gb/s' --nic-qp-message-rate '1.50 M/s' --idle-exit '600 s'
    expect_output ' 39.6 Gb/s' fairverbs status
    fairverbs account set "$(id -un)" --max-rate 10Gb/s --max-message-rate '5.31 k/s' --max-registered '1.5 GiB'
    expect_equal terms "10000000000 5310 1610612736" "$(fairverbs account list --json |
        jq '.accounts[] | .max_rate_bps, .max_messages_per_s, .max_registered_bytes' | xargs)"
    fairverbs qos --ratelimit '4.0 Gbps,unlimited,302 kb/s,0.5,0,0,0,0' --json >qos.json
    expect_equal "limits of classes" "4000000000 0 302000 500000000" "$(jq '.classes[:4][] | .max_rate_bps // 0' qos.json | xargs)"
}

test_secret_is_created_once_and_never_printed() { # labels: quick
    umask 000
    expect_equal path "$WORK/deep/secret" "$(fairverbs secret --file "$WORK/deep/secret" 2>&1)"
    expect_equal modes "700 600" "$(stat -c %a deep deep/secret | xargs)"
    cp deep/secret first
    fairverbs secret --file deep/secret >/dev/null
    cmp first deep/secret
    : >empty
    expect_refusal 1 "secret empty must hold" fairverbs secret --file empty
    expect_refusal 1 "cannot create the secret first/secret" fairverbs secret --file first/secret
    expect_refusal 2 "give a value" fairverbs secret --file ''

    [[ ! -r /etc/fairverbs.secret ]] || return 0
    expect_equal "the default" "$XDG_CONFIG_HOME/fairverbs/secret" "$(fairverbs secret 2>&1)"
    ! cmp -s first "$XDG_CONFIG_HOME/fairverbs/secret" || fail "two secrets are the same"
    chmod 644 "$XDG_CONFIG_HOME/fairverbs/secret"
    expect_refusal 1 "give it mode 600" fairverbs secret
}

test_every_command_has_help() { # labels: quick
    local command commands

    commands=$(fairverbs --help | awk '/^  [a-z]+  / { print $1 }')
    [[ $commands == *run* ]] || fail "the help lists no commands"
    for command in $commands; do
        [[ $(fairverbs "$command" --help) == "Usage: fairverbs $command"* ]] ||
            fail "$command has no help"
    done
    [[ $(fairverbsd --help) == "Usage: fairverbsd"* ]] || fail "fairverbsd has no help"
    expect_equal versions "$(fairverbs --version | cut -d' ' -f2)" \
        "$(fairverbsd --version | cut -d' ' -f2)"
}

test_help_is_a_command_too() { # labels: quick
    local command subcommand

    expect_equal "fairverbs help" "$(fairverbs --help)" "$(fairverbs help)"
    for command in $(fairverbs --help | awk '/^  [a-z]+  / { print $1 }'); do
        expect_equal "help $command" "$(fairverbs "$command" --help)" "$(fairverbs help "$command")"
        for subcommand in $(fairverbs "$command" --help | awk '/^  [a-z][a-z-]*  +[a-zA-Z]/ { print $1 }'); do
            expect_equal "help $command $subcommand" "$(fairverbs "$command" "$subcommand" --help)" \
                "$(fairverbs help "$command" "$subcommand")"
        done
    done
    expect_refusal 2 "unknown command 'nothing'" fairverbs help nothing
    expect_refusal 2 "unexpected 'true'" fairverbs help run true
    expect_refusal 2 "unexpected 'alice'" fairverbs help account set alice
}

test_missing_daemon_gets_one_line() { # labels: quick
    expect_refusal 1 "no daemon runs in $FAIRVERBS_DIR; start" fairverbs status
    start_daemon
    kill_outright daemon
    expect_refusal 1 "no daemon runs in $FAIRVERBS_DIR; start" fairverbs status
}

test_unusable_folder_gets_one_line() { # labels: quick
    local folder

    touch file
    mkdir -m 500 read-only
    mkdir -m 000 closed
    become_ordinary_user
    for folder in file missing/parent read-only closed; do
        export FAIRVERBS_DIR=$PWD/$folder
        expect_refusal 125 "$folder.*FAIRVERBS_DIR" "${AS_USER[@]}" fairverbs run -- true
        expect_refusal 1 "$folder.*FAIRVERBS_DIR" "${AS_USER[@]}" fairverbsd
    done
}

test_other_version_gets_one_line() { # labels: quick
    start_ready mock system-other-version
    expect_refusal 125 "version.*same build" fairverbs run -- true
    expect_refusal 1 "version.*same build" fairverbs status
}

test_run_passes_on_status_and_streams() { # labels: quick
    start_daemon
    start seven "${STOCK[@]}" fairverbs run -- sh -c 'exit 7'
    finish seven 7
    expect_equal output "a b" "$(echo "a b" | "${STOCK[@]}" fairverbs run cat -u)"

    touch not-executable
    expect_refusal 126 "not-executable.*Permission denied" fairverbs run -- ./not-executable
    expect_refusal 127 "absent.*No such file" fairverbs run -- ./absent
}

test_run_passes_on_signals() { # labels: quick
    start_daemon
    start_ready plain "${STOCK[@]}" fairverbs run -- sh -c 'echo ready; exec sleep 60'
    signal TERM plain
    finish plain 143
    start_ready handler "${STOCK[@]}" fairverbs run -- \
        bash -c 'trap "exit 9" USR1; echo ready; for _ in {1..600}; do sleep 0.1; done'
    signal USR1 handler
    finish handler 9
}

# Every job starts through `fairverbs run`, and pays for each library that the program loads.
test_fairverbs_loads_only_libc_and_jansson() { # labels: quick
    ! is_sanitized || skip "the sanitizers bring libraries of their own"
    expect_equal "the libraries of fairverbs" "libc libjansson" \
        "$(ldd "$BUILD/bin/fairverbs" | sed -nE 's/^\s*(lib[^.]+)\.so.*/\1/p' | sort | xargs)"
}

test_a_command_whose_helper_is_missing_names_the_helper() { # labels: quick
    cp "$BUILD/bin/fairverbs" .
    expect_refusal 1 "cannot find .*/fairverbs-tools" ./fairverbs top
    expect_refusal 1 "cannot find .*/fairverbs-bench" ./fairverbs demo
}

test_demo_measures_every_figure() { # labels: long unsanitized
    ! is_sanitized || skip "the demo starts stock programs, which cannot load a sanitized library"
    fairverbs demo --json >demo.json 2>demo.log || fail "the demo failed: $(cat demo.log)"
    jq -e '[.. | numbers] | length >= 13 and all(. > 0)' demo.json >/dev/null ||
        fail "a figure is missing: $(cat demo.json)"
}

run_test "$@"
