#include "config/port_timing.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/units.h"

/* At a lower rate, the smallest unit that the engine sends would occupy the link for over 0.1 s. */
#define SLOWEST_LINK_BPS 100000
#define FEWEST_MESSAGES_PER_S 10
#define MOST_MESSAGES_PER_S 1000000000
#define LARGEST_QP_CACHE 1000000
#define LARGEST_SLOWDOWN 100000

/* The rates are those that PeRF (USENIX ATC 2024) reports for a ConnectX-6. Nine QPs fill its port.
 */
#define CONNECTX6_NAME "connectx6"
#define CONNECTX6_RATE_BPS UINT64_C(100000000000)
#define CONNECTX6_QP_MESSAGES_PER_S UINT64_C(12400000)
#define CONNECTX6_QPS 9
#define CONNECTX6_DELAY_NS 1500

static int set_profile(struct port_timing *profile, const char *text, struct reason *reason)
{
    const char *slash = strchrnul(text, '/');
    uint64_t slowdown = 1;

    if ((size_t)(slash - text) != strlen(CONNECTX6_NAME) ||
        strncasecmp(text, CONNECTX6_NAME, strlen(CONNECTX6_NAME)) != 0 ||
        (*slash && units_parse_count(slash + 1, 1, LARGEST_SLOWDOWN, &slowdown)))
        return reason_set(reason, -EINVAL,
                          "give " CONNECTX6_NAME ", or " CONNECTX6_NAME
                          "/N to slow it down N times, with N up to %d",
                          LARGEST_SLOWDOWN);
    *profile = (struct port_timing){
        .link_rate_bps = CONNECTX6_RATE_BPS / slowdown,
        .model = {.link_messages_per_s = CONNECTX6_QPS * CONNECTX6_QP_MESSAGES_PER_S / slowdown,
                  .qp_messages_per_s = CONNECTX6_QP_MESSAGES_PER_S / slowdown,
                  .delay_ns = CONNECTX6_DELAY_NS * slowdown},
    };
    return 0;
}

static int set_link_rate(uint64_t *rate_bps, const char *text, struct reason *reason)
{
    if (units_parse_rate(text, rate_bps) || *rate_bps < SLOWEST_LINK_BPS)
        return units_refuse_rate(text, "a rate of at least 100Kbit, such as 40Gbit or 650Mbit",
                                 reason);
    return 0;
}

static int set_message_rate(uint64_t *per_s, const char *text, struct reason *reason)
{
    if (units_parse_frequency(text, FEWEST_MESSAGES_PER_S, MOST_MESSAGES_PER_S, per_s))
        return reason_set(reason, -EINVAL,
                          "give %d to %d requests a second, such as 50000 or 12.4M/s",
                          FEWEST_MESSAGES_PER_S, MOST_MESSAGES_PER_S);
    return 0;
}

static int set_delay(uint64_t *delay_ns, const char *text, struct reason *reason)
{
    if (units_parse_time(text, 100, SECOND, delay_ns))
        return reason_set(reason, -EINVAL, "give a time from 100ns to 1s, such as 1.5us or 2ms");
    return 0;
}

static int set_qp_cache(uint64_t *qps, const char *text, struct reason *reason)
{
    if (units_parse_count(text, 1, LARGEST_QP_CACHE, qps))
        return reason_set(reason, -EINVAL, "give a number of QPs from 1 to %d", LARGEST_QP_CACHE);
    return 0;
}

static const struct timing_key {
    const char *name;
    size_t offset; /* Of a uint64_t in struct port_timing. */
    int (*set)(uint64_t *value, const char *text, struct reason *reason);
} keys[] = {
    {"link-rate", offsetof(struct port_timing, link_rate_bps), set_link_rate},
    {"link-message-rate", offsetof(struct port_timing, model.link_messages_per_s),
     set_message_rate},
    {"qp-message-rate", offsetof(struct port_timing, model.qp_messages_per_s), set_message_rate},
    {"link-delay", offsetof(struct port_timing, model.delay_ns), set_delay},
    {"qp-cache", offsetof(struct port_timing, model.cached_qps), set_qp_cache},
};

static uint64_t *member_of(struct port_timing *timing, const struct timing_key *key)
{
    return (uint64_t *)((char *)timing + key->offset);
}

static uint64_t value_of(struct port_timing timing, const struct timing_key *key)
{
    return *member_of(&timing, key);
}

int port_timing_set(struct port_timing_settings *settings, const char *key, const char *text,
                    struct reason *reason)
{
    if (strcasecmp(key, "profile") == 0)
        return set_profile(&settings->profile, text, reason);
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        if (strcasecmp(key, keys[i].name) == 0)
            return keys[i].set(member_of(&settings->keys, &keys[i]), text, reason);
    }
    return -ENOENT;
}

const char *port_timing_find_key(const struct port_timing_settings *settings)
{
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        if (value_of(settings->keys, &keys[i]))
            return keys[i].name;
    }
    return settings->profile.link_rate_bps ? "profile" : NULL;
}

struct port_timing port_timing_resolve(const struct port_timing_settings *device,
                                       const struct port_timing_settings *daemon)
{
    const struct port_timing sources[] = {device->keys, device->profile, daemon->keys,
                                          daemon->profile};
    struct port_timing timing = {0};

    for (const struct timing_key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
        for (size_t i = 0; i < ARRAY_SIZE(sources) && !value_of(timing, key); i++)
            *member_of(&timing, key) = value_of(sources[i], key);
    }
    return timing;
}
