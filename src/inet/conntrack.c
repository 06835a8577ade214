#include "inet/conntrack.h"

#include "base/util.h"

#define HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

static struct conntrack_entry *set_of(struct conntrack *table, const struct conntrack_key *key)
{
    uint64_t words[sizeof(*key) / sizeof(uint64_t)], hash = table->seed;

    memcpy(words, key, sizeof(words));
    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        hash = (hash ^ words[i]) * HASH_MULTIPLIER;
        hash ^= hash >> 32;
    }
    return table->sets[hash % CONNTRACK_SETS];
}

static struct conntrack_entry *find_in(struct conntrack_entry *set, const struct conntrack_key *key,
                                       uint64_t now_ns)
{
    for (struct conntrack_entry *entry = set; entry < set + CONNTRACK_WAYS; entry++) {
        if (now_ns < entry->until_ns && memcmp(&entry->key, key, sizeof(*key)) == 0)
            return entry;
    }
    return NULL;
}

struct conntrack_entry *conntrack_find(struct conntrack *table, const struct conntrack_key *key,
                                       uint64_t now_ns)
{
    return find_in(set_of(table, key), key, now_ns);
}

static struct conntrack_entry *choose_victim(struct conntrack_entry *set, uint64_t now_ns)
{
    struct conntrack_entry *victim = set;

    for (struct conntrack_entry *entry = set; entry < set + CONNTRACK_WAYS; entry++) {
        if (entry->until_ns <= now_ns)
            return entry;
        if (entry->used_ns < victim->used_ns)
            victim = entry;
    }
    return victim;
}

struct conntrack_entry *conntrack_keep(struct conntrack *table, const struct conntrack_key *key,
                                       uint64_t now_ns, uint64_t life_ns)
{
    struct conntrack_entry *set = set_of(table, key), *entry = find_in(set, key, now_ns);

    if (!entry) {
        entry = choose_victim(set, now_ns);
        *entry = (struct conntrack_entry){.key = *key};
    }
    entry->used_ns = now_ns;
    entry->until_ns = now_ns + life_ns;
    return entry;
}
