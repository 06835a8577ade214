#include "services/rma/target.h"

#include <errno.h>
#include <stdlib.h>

#include "base/copy.h"
#include "services/rma/core.h"

#define ALL_OPERATIONS (FV_RMA_READ | FV_RMA_WRITE | FV_RMA_REKEY)
/* With less room than this in the send queue, answers have queued up, and a read is refused. */
#define READS_ROOM (PACKET_IO_DEPTH / 8)
/* The longest that a write may hold its slot and its part of the window. */
#define MAX_WRITE_TIMEOUT_NS SECOND
/* How long a class counts as recently served. */
#define CLASS_PRESENCE_NS (20 * MILLISECOND)

struct write {
    struct rma_slot slot;
    uint64_t generation; /* The region's, when the write was accepted. */
    uint64_t deadline_ns;
};

int target_init(struct rma_target *target, const struct fv_rma_options *options, uint64_t seed)
{
    if (slots_init(&target->writes, options->max_commands, sizeof(struct write), seed) ||
        !(target->staging = calloc(target->writes.count, sizeof(*target->staging))) ||
        !(target->regions = calloc(options->max_regions, sizeof(*target->regions))))
        return -ENOMEM;
    target->region_count = options->max_regions;
    return 0;
}

void target_destroy(struct rma_target *target)
{
    for (uint32_t i = 0; i < target->region_count; i++) {
        if (target->regions[i].generation)
            WIPE(target->regions[i]);
    }
    free(target->regions);
    free(target->staging);
    slots_destroy(&target->writes);
}

static struct rma_region *find_region(const struct rma_target *target, uint32_t number)
{
    return number < target->region_count && target->regions[number].generation
               ? &target->regions[number]
               : NULL;
}

int target_expose(struct rma_target *target, uint32_t number, void *memory, size_t size,
                  uint32_t operations, const struct fv_rma_key *key)
{
    if (number >= target->region_count || !memory || !key || !operations ||
        operations & ~ALL_OPERATIONS)
        return -EINVAL;
    if (find_region(target, number))
        return -EEXIST;

    struct rma_region *region = &target->regions[number];
    *region = (struct rma_region){memory, size, ++target->generation, .operations = operations};
    region->key = *key;
    return 0;
}

int target_withdraw(struct rma_core *core, uint32_t number)
{
    struct rma_region *region = find_region(&core->target, number);

    if (!region)
        return -ENOENT;
    WIPE(*region);
    ciphers_forget(&core->ciphers);
    return 0;
}

static struct rma_header answer_to(const struct rma_core *core, const struct rma_header *request,
                                   enum rma_kind kind)
{
    struct rma_header header = *request;

    header.kind = kind;
    header.service_class = core->target.highest_class;
    header.outcome = RMA_DONE;
    return header;
}

static void send_outcome(struct rma_core *core, const struct fv_rma_key *key,
                         const struct endpoint_address *to, const struct rma_header *request,
                         uint64_t ticket, enum rma_outcome outcome)
{
    struct rma_header header = answer_to(core, request, RMA_OUTCOME);

    header.ticket = ticket;
    header.outcome = outcome;
    core->stats.refused_requests += outcome == RMA_BUSY;
    core->stats.denied_requests += outcome == RMA_DENIED || outcome == RMA_OUT_OF_RANGE;
    outbox_add(core, &(struct rma_message){header, *to, .key = *key});
}

/* Echoes a request that failed authentication. The reply amplifies nothing and reveals nothing. */
static void send_refusal(struct rma_core *core, const struct rma_packet *request)
{
    uint8_t *bytes = core->io->send(core->io, request->from, RMA_OVERHEAD_BYTES, NULL);
    struct rma_header header = request->header;

    header.kind = RMA_REFUSAL;
    memcpy(bytes, &header, sizeof(header));
    memcpy(bytes + sizeof(header), &request->tag, sizeof(request->tag));
    core->stats.sent_packets++;
    core->stats.denied_requests++;
}

static enum rma_outcome check_request(const struct rma_core *core, const struct rma_region *region,
                                      const struct rma_header *request)
{
    if (!(region->operations & request->operation))
        return RMA_DENIED;
    if (request->operation == FV_RMA_REKEY
            ? request->offset || request->size != sizeof(region->key)
            : !range_fits(request->offset, request->size, region->size))
        return RMA_OUT_OF_RANGE;
    if (request->operation == FV_RMA_READ ? outbox_room(core) < READS_ROOM
                                          : list_is_empty(&core->target.writes.free))
        return RMA_BUSY;
    return RMA_DONE;
}

static void accept_write(struct rma_core *core, const struct rma_region *region,
                         const struct cipher *cipher, const struct rma_packet *request)
{
    struct rma_slot *slot = slots_take(&core->target.writes);
    struct write *write = container_of(slot, struct write, slot);
    uint64_t timeout_ns = min_u64(request->header.timeout_us * MICROSECOND, MAX_WRITE_TIMEOUT_NS);

    slot->is_incoming = true;
    slot->request = request->header;
    slot->key = cipher->key;
    slot->address = *request->from;
    write->generation = region->generation;
    write->deadline_ns = core->now_ns + timeout_ns;
    window_enqueue(&core->window, slot);
    /*
     * Wait for the window for half the timeout. The rest is for the refusal or the bytes to travel.
     */
    rma_set_timer(core, slot, core->now_ns + timeout_ns / 2);
}

static void note_class(struct rma_target *target, uint8_t service_class, uint64_t now_ns)
{
    if (service_class >= target->highest_class || now_ns > target->highest_class_until_ns) {
        target->highest_class = service_class;
        target->highest_class_until_ns = now_ns + CLASS_PRESENCE_NS;
    }
}

void target_take_request(struct rma_core *core, const struct rma_packet *packet)
{
    const struct rma_header *request = &packet->header;
    const struct rma_region *region = find_region(&core->target, request->region);
    struct cipher *cipher =
        region ? ciphers_find_by_region(&core->ciphers, packet, &region->key, region->generation)
               : NULL;

    if (!rma_open(core, cipher, packet) || !region) {
        send_refusal(core, packet);
        return;
    }
    if (request->operation != FV_RMA_REKEY)
        note_class(&core->target, request->service_class, core->now_ns);

    enum rma_outcome outcome = check_request(core, region, request);
    if (outcome != RMA_DONE) {
        send_outcome(core, &cipher->key, packet->from, request, 0, outcome);
    } else if (request->operation == FV_RMA_READ) {
        outbox_add(core,
                   &(struct rma_message){answer_to(core, request, RMA_DATA), *packet->from,
                                         cipher->key, .data = region->bytes + request->offset});
        core->stats.served_reads++;
    } else {
        accept_write(core, region, cipher, packet);
    }
}

static void release(struct rma_core *core, struct rma_slot *slot)
{
    rma_retire(core, slot);
    slots_release(&core->target.writes, slot);
}

static void finish_write(struct rma_core *core, struct rma_slot *slot, enum rma_outcome outcome)
{
    if (outbox_room(core))
        send_outcome(core, &slot->key, &slot->address, &slot->request, slot->id, outcome);
    release(core, slot);
}

void target_fetch(struct rma_core *core, struct rma_slot *slot)
{
    struct rma_header header = answer_to(core, &slot->request, RMA_FETCH);

    header.ticket = slot->id;
    outbox_add(core, &(struct rma_message){header, slot->address, .key = slot->key});
    rma_set_timer(core, slot, container_of(slot, struct write, slot)->deadline_ns);
}

void target_expire(struct rma_core *core, struct rma_slot *slot)
{
    if (slot->stage == STAGE_QUEUED) {
        finish_write(core, slot, RMA_BUSY);
    } else {
        core->stats.abandoned_writes++;
        release(core, slot);
    }
}

static void apply(struct rma_core *core, struct write *write, const uint8_t *bytes)
{
    const struct rma_header *request = &write->slot.request;
    struct rma_region *region = &core->target.regions[request->region];
    bool is_rekey = request->operation == FV_RMA_REKEY;
    enum rma_outcome outcome = RMA_DONE;

    if (core->now_ns >= write->deadline_ns) {
        outcome = RMA_BUSY; /* The writer may have timed out, and written newer bytes. */
    } else if (region->generation != write->generation) {
        outcome = RMA_DENIED;
    } else if (is_rekey) {
        /* A rekey that is retried with the same key must not fail the writes under that key. */
        if (!aes_blocks_equal(&region->key, bytes))
            region->generation = ++core->target.generation;
        memcpy(&region->key, bytes, sizeof(region->key));
        core->stats.served_rekeys++;
    } else {
        copy_bytes(region->bytes + request->offset, bytes, request->size);
        core->stats.served_writes++;
    }
    finish_write(core, &write->slot, outcome);
    if (is_rekey)
        ciphers_forget(&core->ciphers);
}

void target_take_supply(struct rma_core *core, const struct rma_packet *packet)
{
    struct rma_target *target = &core->target;
    struct rma_slot *slot = slots_find(&target->writes, packet->header.ticket, packet->from);

    if (!slot || packet->header.command != slot->request.command || !slot_awaits(slot, packet)) {
        core->stats.stale_packets++;
        return;
    }

    struct write *write = container_of(slot, struct write, slot);
    uint8_t *staging = target->staging[slot->id & (target->writes.count - 1)];
    bool is_rekey = slot->request.operation == FV_RMA_REKEY;

    if (!rma_open(core, ciphers_find(&core->ciphers, ROLE_TARGET, &slot->request, &slot->key),
                  packet)) {
        /* rma_open() counted the packet. The authentic packet may still arrive. */
    } else if (slot->charge == 1) {
        apply(core, write, core->scratch);
    } else {
        copy_bytes(staging + (size_t)packet->header.index * slot->request.packet_bytes,
                   core->scratch, packet->payload_size);
        slot->missing &= ~(UINT32_C(1) << packet->header.index);
        if (!slot->missing)
            apply(core, write, staging);
    }
    if (is_rekey)
        explicit_bzero(core->scratch, sizeof(struct fv_rma_key));
}
