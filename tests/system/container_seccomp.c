/*
 * container-seccomp [--old] COMMAND...
 * Runs a command under a seccomp filter that refuses userfaultfd and io_uring, as Docker's default
 * profile does. A container has no /dev/userfaultfd either, so that device's ioctl is refused too.
 * With --old, the filter also refuses the process_vm calls, as containerd 1.6.20 does.
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"

#define NEW_USERFAULTFD _IO(0xAA, 0)
#define NO_CALL UINT32_MAX

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define REFUSE_IF(value)                              \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)

int main(int argc, char **argv)
{
    bool is_old = argc > 1 && strcmp(argv[1], "--old") == 0;
    char **command = argv + 1 + is_old;
    struct sock_filter rules[] = {
        LOAD(nr),
        REFUSE_IF(is_old ? SYS_process_vm_readv : NO_CALL),
        REFUSE_IF(is_old ? SYS_process_vm_writev : NO_CALL),
        REFUSE_IF(SYS_userfaultfd),
        REFUSE_IF(SYS_io_uring_setup),
        REFUSE_IF(SYS_io_uring_enter),
        REFUSE_IF(SYS_io_uring_register),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ioctl, 1, 0),
        ALLOW,
        LOAD(args[1]),
        REFUSE_IF(NEW_USERFAULTFD),
        ALLOW,
    };
    struct sock_fprog filter = {ARRAY_SIZE(rules), rules};

    if (!*command) {
        fputs("usage: container-seccomp [--old] COMMAND...\n", stderr);
        return 2;
    }
    if (!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
        !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
        execvp(*command, command);
    perror(*command);
    return 1;
}
