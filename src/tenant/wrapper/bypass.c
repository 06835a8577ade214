#include "tenant/wrapper/bypass.h"

#include <unistd.h>

#include "ipc/client.h"
#include "tenant/common/errors.h"
#include "tenant/common/loaded.h"
#include "tenant/common/system.h"

#define EXPOSE_OBJECT "mlx5dv_init_obj"

enum answer {
    ANSWER_UNKNOWN,
    ANSWER_NO,
    ANSWER_YES,
};

static enum answer ask_whether_gate_is_required(void)
{
    struct reason ignored;
    struct terms terms;
    int socket = client_connect(&ignored);

    if (socket < 0)
        return ANSWER_UNKNOWN;

    int error = client_read_terms(socket, &terms, &ignored);
    close(socket);
    return error ? ANSWER_UNKNOWN : terms.values[TERM_REQUIRE_GATE] ? ANSWER_YES : ANSWER_NO;
}

bool bypass_is_forbidden(void)
{
    static _Atomic enum answer known;
    enum answer answer = known;

    if (answer == ANSWER_UNKNOWN && (answer = ask_whether_gate_is_required()) != ANSWER_UNKNOWN)
        known = answer;
    return answer == ANSWER_YES;
}

void *bypass_refuse(const struct ibv_device *device, const char *what)
{
    static atomic_bool has_logged;

    if (!atomic_exchange(&has_logged, true))
        log_line("%s on %s is refused, because it would bypass the gate and the account has "
                 "require-gate; use the program's plain verbs transport",
                 what, device->name);
    return null_with_errno(-EOPNOTSUPP);
}

/* The search reads every library's symbol names, so it is repeated only after a dlopen(). */
static bool is_linked_with_exposing_call(void)
{
    /* The first two define the function. UCX reads only CQs from mlx5dv_create_cq() or DEVX. */
    static const char *const harmless[] = {"libmlx5", "libfairverbs", "libuct_ib", NULL};
    static atomic_ullong searched_loads;
    static atomic_bool is_linked;
    unsigned long long loads = loaded_count_loads();

    if (searched_loads != loads && !is_linked) {
        is_linked |= loaded_any_names_symbol(EXPOSE_OBJECT, harmless);
        searched_loads = loads;
    }
    return is_linked;
}

bool bypass_is_needed(const struct ibv_device *device)
{
    return is_linked_with_exposing_call() && system_find_in_provider(device, EXPOSE_OBJECT) &&
           !bypass_is_forbidden();
}
