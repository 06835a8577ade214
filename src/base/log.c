#include "base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log_limit.h"

#define LINE_SIZE 1024
#define LOCK_TRIES 1000

static const char *program_name = "fairverbs";

static struct {
    /* The lock: the pid of the holding process, or zero. It is never held during a write. */
    _Atomic pid_t holder;
    _Atomic pid_t owner; /* The process whose lines `limit` has counted. */
    struct log_limit limit;
} limiter;

void log_set_name(const char *name)
{
    program_name = name;
}

/*
 * Returns whether the lock was taken. The lock holds a pid so that a forked child can take it over
 * from a thread that exists only in the parent. The wait is bounded, because the caller may be a
 * signal handler that has interrupted the holder.
 */
static bool lock_limiter(void)
{
    pid_t self = getpid();

    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        if (atomic_exchange(&limiter.holder, self) == self) {
            sched_yield();
            continue;
        }
        if (atomic_exchange(&limiter.owner, self) != self)
            memset(&limiter.limit, 0, sizeof(limiter.limit));
        return true;
    }
    return false;
}

static void unlock_limiter(void)
{
    limiter.holder = 0;
}

static void print(char *text, const char *remark)
{
    /* Messages quote users' text, which must not start a new line or send terminal escapes. */
    for (char *c = text; *c; c++) {
        if ((unsigned char)*c < ' ' || *c == '\x7f')
            *c = '?';
    }
    dprintf(STDERR_FILENO, "%s: %s%s\n", program_name, text, remark);
}

static void report_omissions(uint64_t now_ns)
{
    struct log_omission omission;
    char text[sizeof(omission.text) + 64];

    while (lock_limiter()) {
        bool has_any = log_limit_take_omission(&limiter.limit, now_ns, &omission);

        unlock_limiter();
        if (!has_any)
            return;
        snprintf(text, sizeof(text), "left out %" PRIu64 " more %s like: %s", omission.count,
                 omission.count == 1 ? "line" : "lines", omission.text);
        print(text, "");
    }
}

__attribute__((destructor)) static void report_omissions_at_exit(void)
{
    if (limiter.owner)
        report_omissions(NEVER);
}

static enum log_verdict apply_limit(const char *text)
{
    uint64_t now_ns = clock_now_ns();

    report_omissions(now_ns);
    if (!lock_limiter())
        return LOG_PRINT;

    enum log_verdict verdict = log_limit_judge(&limiter.limit, text, now_ns);
    unlock_limiter();
    return verdict;
}

__attribute__((format(printf, 2, 0))) static void write_line(bool is_limited, const char *format,
                                                             va_list arguments)
{
    int saved_errno = errno;
    char text[LINE_SIZE];

    vsnprintf(text, sizeof(text), format, arguments);

    enum log_verdict verdict = is_limited ? apply_limit(text) : LOG_PRINT;
    if (verdict != LOG_OMIT)
        print(text, verdict == LOG_PRINT_LAST ? " (repeats will be counted, and left out)" : "");
    errno = saved_errno;
}

void log_line(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_line(true, format, arguments);
    va_end(arguments);
}

void log_line_always(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_line(false, format, arguments);
    va_end(arguments);
}

int reason_set(struct reason *reason, int error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(reason->text, sizeof(reason->text), format, arguments);
    va_end(arguments);
    return error;
}
