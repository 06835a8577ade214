#!/bin/bash
# However a program comes by its libibverbs, it sees fv0. A program that uses no RDMA sees no difference.
source "$(dirname "$0")/../system/lib.sh"
source "$(dirname "$0")/lib.sh"

run() {
    "${STOCK[@]}" fairverbs run -- "$@"
}

# Builds lister.so, whose list() prints the name of the first device. It makes the verb a tail call, so the
# verb's return address is not in the module.
build_lister() {
    compile lister.so -O2 -libverbs <<'END'
#include <infiniband/verbs.h>
#include <stdio.h>
__attribute__((noinline)) struct ibv_device **get(void) { return ibv_get_device_list(NULL); }
int list(void) { struct ibv_device **all = get(); return puts(all && *all ? (*all)->name : "none"); }
END
}

test_a_program_without_rdma_sees_no_difference() { # labels: quick
    start_daemon
    compile plain <<'END'
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
int main(void)
{
    printf("errno %d\n", errno);
    printf("error %s\n", dlerror());
    printf("loaded %p\n", dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD));
    printf("probed %p\n", dlsym(RTLD_DEFAULT, "ibv_get_device_list"));
    printf("explained %d\n", dlerror() != NULL);
    printf("probed %p\n", dlsym(dlopen(NULL, RTLD_LAZY), "mlx5dv_create_qp"));
}
END
    ! is_sanitized || skip "the sanitizer's runtime is a difference"
    expect_equal "what it sees" "$(./plain)" "$(run ./plain 2>&1)"
}

# The loader answers RTLD_NEXT and RTLD_DEFAULT for the object that called, which the hooks must not hide.
test_lookups_stay_relative_to_their_caller() { # labels: quick
    start_daemon
    echo 'int which(void) { return 2; } int only_local(void) { return 3; }' | compile second.so
    compile first.so -Wl,--no-as-needed "$PWD/second.so" <<'END'
#include <dlfcn.h>
#include <stdio.h>
int which(void) { return 1; }
int report(void)
{
    int (*next)(void) = dlsym(RTLD_NEXT, "which"), (*local)(void) = dlsym(RTLD_DEFAULT, "only_local");
    return printf("%d %d\n", next ? next() : 0, local ? local() : 0);
}
END
    expect_output '^2 3$' run /usr/bin/python3 -c 'import ctypes; ctypes.CDLL("./first.so").report()'
}

test_a_module_is_found_by_its_callers_search_path() { # labels: quick
    ! is_sanitized || skip "the sanitizer's own dlopen() hides the caller"
    start_daemon
    mkdir private
    echo 'int unused;' | compile private/module.so
    compile program -Wl,--enable-new-dtags,-rpath,"$PWD/private" <<'END'
#include <dlfcn.h>
int main(void) { return !dlopen("module.so", RTLD_NOW); }
END
    run ./program || fail "the module was not found"
}

test_a_musl_program_starts() { # labels: programs
    ! is_sanitized || skip "the sanitizer's runtime needs glibc"
    start_daemon
    echo 'int puts(const char *); int main(void) { puts("started"); }' | musl-gcc -xc - -o program
    expect_equal "what it says" started "$(run ./program 2>&1)"
}

test_libibverbs_is_opened_by_any_name() { # labels: quick
    local name

    start_daemon
    cp "$(system_libibverbs)" private-copy.so
    for name in libibverbs.so libibverbs.so.1 "$(system_libibverbs)" ./private-copy.so; do
        fairverbs run --require-traffic=1M -- system-late-loader "$name" fv0 2>late.log || fail "$name got past"
    done
}

test_a_module_brings_its_libibverbs() { # labels: quick
    start_daemon
    build_lister
    expect_output '^fv0$' run /usr/bin/python3 -c 'import ctypes; ctypes.CDLL("./lister.so").list()'
    expect_output '^True$' run /usr/bin/python3 -c '
import ctypes
print(ctypes.CDLL("./lister.so").get() != 0)'
}

test_the_innermost_installation_replaces_an_outer_one() { # labels: quick
    start_daemon
    mkdir other
    cp -a "$BUILD/lib/fairverbs" other
    ! is_sanitized || skip "the outer libraries would come before the sanitizer's runtime"
    expect_output fv0 env "LD_PRELOAD=libm.so.6 $PWD/other/fairverbs/libfairverbs-preload.so" fairverbs run -- \
        sh -c 'ibv_devices && printenv LD_PRELOAD'
    expect_equal "mentions of the device" 1 "$(grep -cw fv0 stdout)"
    expect_equal "the libraries" "libm.so.6:$BUILD/lib/fairverbs/libfairverbs-preload.so" "$(tail -n 1 stdout)"
}

test_a_wheel_has_a_renamed_copy() { # labels: programs
    start_daemon
    build_lister
    rename_into wheel lister.so
    expect_output '^fv0$' run /usr/bin/python3 -c '
import ctypes
ctypes.CDLL("wheel/lister.so").list()
assert "/libibverbs.so" not in open("/proc/self/maps").read()'
}

# The constructors of a program's own libraries run before those of preloaded ones.
test_a_constructor_may_list_devices() { # labels: quick
    start_daemon
    build_lister
    echo 'int list(void); __attribute__((constructor)) static void early(void) { list(); }' |
        compile early.so "$PWD/lister.so"
    echo 'int main(void) {}' | compile program -Wl,--no-as-needed "$PWD/early.so"
    expect_output '^fv0$' run ./program
}

# Through RTLD_NEXT, a library that is preloaded after ours reaches libibverbs itself. So would a program that
# calls a verb which we do not know.
test_a_verb_that_is_not_overridden_fails_cleanly() { # labels: quick
    start_daemon
    compile unknown.so -libverbs <<'END'
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#define UNKNOWN(verb) ((typeof(&verb))dlvsym(RTLD_NEXT, #verb, "IBVERBS_1.10"))
int call(void)
{
    struct ibv_context *context = ibv_open_device(*ibv_get_device_list(NULL));
    int error = UNKNOWN(ibv_query_ece)(&(struct ibv_qp){.context = context}, &(struct ibv_ece){0});
    errno = 0;
    void *pd = UNKNOWN(ibv_import_pd)(context, 1);
    return printf("%p %m; %s\n", pd, strerror(error));
}
END
    expect_output '^\(nil\) Operation not supported; Operation not supported$' \
        run /usr/bin/python3 -c 'import ctypes; ctypes.CDLL("./unknown.so").call()'
}

test_what_cannot_be_intercepted_gets_one_line() { # labels: quick
    local deeply='import ctypes, os, sys; module = ctypes.CDLL(sys.argv[1], os.RTLD_DEEPBIND); module[sys.argv[2]]'

    ! is_sanitized || skip "the sanitizer refuses RTLD_DEEPBIND"
    start_daemon
    build_lister
    expect_refusal 0 'lister.so was opened with RTLD_DEEPBIND' fairverbs run -- /usr/bin/python3 -c "$deeply" ./lister.so list
    expect_equal "what libibverbs itself gets" "" "$(run /usr/bin/python3 -c "$deeply" libibverbs.so.1 ibv_open_device 2>&1)"
    expect_equal "what a module without verbs gets" "" "$(run /usr/bin/python3 -c "$deeply" libm.so.6 cos 2>&1)"
    compile program <<'END'
#include <dlfcn.h>
int main(void) { return !dlsym(dlmopen(LM_ID_NEWLM, "libibverbs.so.1", RTLD_NOW), "ibv_get_device_list"); }
END
    expect_refusal 0 'libibverbs.so.1 was opened with .*dlmopen' fairverbs run -- ./program
    # shellcheck disable=SC2016 # The inner shell expands it.
    expect_refusal 0 'uverbs[0-9]+ was opened directly' fairverbs run -- sh -c \
        'for node in /dev/infiniband/uverbs*; do true 3<>"$node" 4<>"$node"; done'
}

run_test "$@"
