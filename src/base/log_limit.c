#include "base/log_limit.h"

#include <stdio.h>
#include <string.h>

#include "base/digest.h"
#include "base/util.h"

/* The length of the number at `at`, or zero if no number starts there or it is part of a word. */
static size_t lone_number_length(const char *text, const char *at)
{
    if (at != text && !strchr(" (", at[-1]))
        return 0;

    size_t length = strncmp(at, "0x", 2) == 0 ? 2 + strspn(at + 2, "0123456789abcdef")
                                              : strspn(at, "0123456789");
    if (length && at[length] == '.')
        length += 1 + strspn(at + length + 1, "0123456789");

    const char *after = at + length + (at[length] == ':');
    return strchr(" ,;)%", *after) ? length : 0;
}

static uint64_t digest_without_numbers(const char *text)
{
    uint64_t key = 2; /* Differs from the seed of digest_exactly(), so that a line has two keys. */

    for (const char *at = text; *at;) {
        size_t length = lone_number_length(text, at);

        key = digest_byte(key, length ? '0' : (unsigned char)*at);
        at += length ? length : 1;
    }
    return key;
}

static uint64_t digest_exactly(const char *text)
{
    return digest_bytes(1, text, strlen(text));
}

/*
 * Finds the key's bucket, or reuses the bucket with the most tokens, so that one-off lines never
 * evict a repeating line. `in_use` and buckets with an unreported omission are never reused.
 * Returns NULL if no bucket can be reused, and the line is then not limited.
 */
static struct log_bucket *find_bucket(struct log_limit *limit, uint64_t key,
                                      const struct log_bucket *in_use)
{
    struct log_bucket *fullest = NULL;

    for (struct log_bucket *each = limit->buckets; each < limit->buckets + LOG_BUCKETS; each++) {
        if (each->key == key)
            return each;
        if (each != in_use && !each->omission.count &&
            (!fullest || each->full_ns < fullest->full_ns))
            fullest = each;
    }
    if (fullest)
        *fullest = (struct log_bucket){.key = key};
    return fullest;
}

static uint64_t count_tokens(const struct log_bucket *bucket, uint64_t burst, uint64_t now_ns)
{
    if (!bucket || bucket->full_ns <= now_ns)
        return burst;
    return burst - min_u64(burst, (bucket->full_ns - now_ns + LOG_REFILL_NS - 1) / LOG_REFILL_NS);
}

static void take_token(struct log_bucket *bucket, uint64_t now_ns)
{
    if (bucket)
        bucket->full_ns = max_u64(bucket->full_ns, now_ns) + LOG_REFILL_NS;
}

static enum log_verdict omit(struct log_bucket *bucket, uint64_t burst, const char *text)
{
    bucket->omission.count++;
    bucket->report_ns = bucket->full_ns - (burst - 1) * LOG_REFILL_NS;
    snprintf(bucket->omission.text, sizeof(bucket->omission.text), "%s", text);
    return LOG_OMIT;
}

enum log_verdict log_limit_judge(struct log_limit *limit, const char *text, uint64_t now_ns)
{
    struct log_bucket *similar = find_bucket(limit, digest_without_numbers(text), NULL);
    uint64_t similar_tokens = count_tokens(similar, LOG_SIMILAR_BURST, now_ns);

    if (!similar_tokens)
        return omit(similar, LOG_SIMILAR_BURST, text);

    struct log_bucket *same = find_bucket(limit, digest_exactly(text), similar);
    uint64_t same_tokens = count_tokens(same, LOG_SAME_BURST, now_ns);
    if (!same_tokens)
        return omit(same, LOG_SAME_BURST, text);
    take_token(similar, now_ns);
    take_token(same, now_ns);
    return min_u64(same_tokens, similar_tokens) == 1 ? LOG_PRINT_LAST : LOG_PRINT;
}

bool log_limit_take_omission(struct log_limit *limit, uint64_t now_ns,
                             struct log_omission *omission)
{
    for (struct log_bucket *each = limit->buckets; each < limit->buckets + LOG_BUCKETS; each++) {
        if (each->omission.count && each->report_ns <= now_ns) {
            *omission = each->omission;
            each->omission.count = 0;
            return true;
        }
    }
    return false;
}
