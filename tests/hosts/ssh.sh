# shellcheck shell=bash
# An sshd for the tests of programs that start their other side with ssh.

# Creates a key, and puts a wrapper named ssh on PATH that adds the key and the test's settings.
require_ssh() {
    [[ $(</proc/self/uid_map) =~ \ 4294967295$ ]] || skip "sshd needs root"
    ssh-keygen -q -t ed25519 -N '' -f key
    mkdir own
    printf 'IdentityFile %s\nUserKnownHostsFile /dev/null\nStrictHostKeyChecking no\nLogLevel error\n' "$WORK/key" >own/config
    printf '#!/bin/sh\nexec %s -F %s "$@"\n' "$(type -P ssh)" "$WORK/own/config" >own/ssh
    chmod +x own/ssh
    PATH=$WORK/own:$PATH
}

# start_sshd NAME ADDRESS VARIABLES PREFIX...: starts the process sshd-NAME under the prefix command. Its
# sessions get the variables.
start_sshd() {
    cat >"sshd-$1.conf" <<CONFIG
ListenAddress $2
HostKey $WORK/key
AuthorizedKeysFile $WORK/key.pub
StrictModes no
UsePAM no
PidFile none
SetEnv $3
CONFIG
    # sshd needs a user of its own, which is missing because its package is only unpacked.
    cat /etc/passwd - <<<'sshd:x:65533:65534::/run/sshd:/usr/sbin/nologin' >"passwd-$1"
    # shellcheck disable=SC2016 # The inner shell expands it.
    start "sshd-$1" "${@:4}" unshare --mount sh -c \
        'mount --bind "$2" /etc/passwd && mount -t tmpfs none /run && mkdir /run/sshd && exec "$0" -D -e -f "$1"' \
        "$(type -P sshd)" "$WORK/sshd-$1.conf" "$WORK/passwd-$1"
}
