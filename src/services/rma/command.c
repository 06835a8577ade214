#include "services/rma/command.h"

#include <errno.h>

#include "base/copy.h"
#include "services/rma/core.h"

#define DEFAULT_TIMEOUT_NS (100 * MILLISECOND)
#define MAX_TIMEOUT_NS (10 * SECOND)

static struct rma_command *command_of(struct rma_slot *slot)
{
    return container_of(slot, struct rma_command, slot);
}

int commands_init(struct commands *commands, uint32_t count, uint64_t seed)
{
    commands->unused = count;
    list_init(&commands->completed);
    return slots_init(&commands->slots, 2 * count, sizeof(struct rma_command), seed);
}

bool command_is_valid(uint32_t operation, uint64_t offset, const void *buffer, size_t size,
                      uint64_t service_class)
{
    return rma_is_operation(operation) && (buffer || !size) &&
           range_fits(offset, size, UINT64_MAX) && service_class < FV_RMA_CLASSES &&
           (operation != FV_RMA_REKEY || (!offset && size == sizeof(struct fv_rma_key)));
}

static void await(struct rma_core *core, struct rma_slot *slot, uint64_t now_ns)
{
    rma_set_timer(core, slot, now_ns + slot->request.timeout_us * MICROSECOND);
}

struct rma_command *command_create(struct fv_rma_peer *peer, const struct fv_rma_command *params,
                                   uint64_t now_ns)
{
    static uint8_t nothing[1];
    struct rma_core *core = peer->core;
    struct rma_slot *slot = slots_take(&core->commands.slots);
    struct rma_command *command = command_of(slot);

    slot->request = (struct rma_header){.version = RMA_VERSION,
                                        .kind = RMA_REQUEST,
                                        .operation = params->grant->operation,
                                        .service_class = params->service_class,
                                        .region = params->grant->region,
                                        .client = params->grant->client,
                                        .command = slot->id,
                                        .offset = params->offset,
                                        .size = params->size,
                                        .packet_bytes = peer->packet_bytes,
                                        .timeout_us = params->timeout_ns / MICROSECOND};
    slot->key = params->grant->key;
    slot->address = peer->address;
    command->peer = peer;
    command->buffer = params->buffer ? params->buffer : nothing;
    command->context = params->context;
    command->chunk.transfer = NULL;
    command->submitted_ns = now_ns;
    command->first_sequence = 0;
    window_enqueue(&core->window, slot);
    await(core, slot, now_ns);
    return command;
}

int command_submit(struct fv_rma_peer *peer, const struct fv_rma_command *given, uint64_t now_ns)
{
    struct rma_core *core = peer->core;
    struct fv_rma_command params = *given;

    params.timeout_ns = params.timeout_ns ? params.timeout_ns : DEFAULT_TIMEOUT_NS;
    if (core->failure)
        return core->failure;
    if (!params.grant || params.timeout_ns < MICROSECOND || params.timeout_ns > MAX_TIMEOUT_NS ||
        !command_is_valid(params.grant->operation, params.offset, params.buffer, params.size,
                          params.service_class))
        return -EINVAL;
    if (params.size > FV_RMA_MAX_COMMAND_SIZE)
        return -EMSGSIZE;
    if (!core->commands.unused)
        return -EAGAIN;
    core->commands.unused--;
    core->is_due = true;
    command_create(peer, &params, now_ns);
    return 0;
}

bool command_poll(struct commands *commands, struct fv_rma_completion *completion)
{
    if (list_is_empty(&commands->completed))
        return false;

    struct rma_command *command = list_first(&commands->completed, struct rma_command, slot.link);
    *completion = (struct fv_rma_completion){sizeof(*completion), command->context, command->status,
                                             command->issued_ns - command->submitted_ns,
                                             command->ended_ns - command->submitted_ns};
    slots_release(&commands->slots, &command->slot);
    commands->unused++;
    return true;
}

static void end(struct rma_core *core, struct rma_command *command, int status)
{
    command->status = status;
    command->ended_ns = max_u64(core->now_ns, command->submitted_ns);
    if (command->slot.stage == STAGE_QUEUED)
        command->issued_ns = command->ended_ns;
    rma_retire(core, &command->slot);
    if (command->chunk.transfer) {
        transfer_note_end(command);
        slots_release(&core->commands.slots, &command->slot);
    } else {
        list_append(&core->commands.completed, &command->slot.link);
        core->commands.has_new_completions = true;
    }
}

void command_cancel_all(struct fv_rma_peer *peer, int status)
{
    struct slots *slots = &peer->core->commands.slots;

    for (uint32_t i = 0; slots->all && i < slots->count; i++) {
        struct rma_command *command = command_of(slots_at(slots, i));

        if (command->peer == peer && command->slot.stage != STAGE_FREE &&
            command->slot.stage != STAGE_OVER)
            end(peer->core, command, status);
    }
}

void command_issue(struct rma_core *core, struct rma_slot *slot)
{
    struct rma_command *command = command_of(slot);

    command->issued_ns = core->now_ns;
    outbox_add(core, &(struct rma_message){slot->request, slot->address, slot->key,
                                           .tag = &command->request_tag});
    await(core, slot, core->now_ns);
}

void command_expire(struct rma_core *core, struct rma_slot *slot)
{
    struct rma_command *command = command_of(slot);

    if (slot->stage == STAGE_QUEUED) {
        end(core, command, -ETIME);
        return;
    }
    core->look_up(command->peer);
    end(core, command, slot->request.operation == FV_RMA_READ ? -ETIMEDOUT : -ECOMM);
}

static bool is_expected(const struct rma_command *command, const struct rma_packet *packet)
{
    const struct rma_slot *slot = &command->slot;
    const struct rma_header *header = &packet->header;

    switch (header->kind) {
    case RMA_DATA:
        return slot_awaits(slot, packet) &&
               (!command->first_sequence ||
                command->first_sequence == header->sequence - header->index);
    case RMA_FETCH:
        /* Answer only the first FETCH, so that a duplicated request cannot apply a write twice. */
        return slot->request.operation != FV_RMA_READ && slot->stage == STAGE_ASKED;
    case RMA_OUTCOME:
        /* Once the bytes have been sent, only the outcome for their ticket is valid. */
        return header->outcome < RMA_OUTCOMES &&
               (slot->stage == STAGE_SUPPLIED ? header->ticket == slot->request.ticket
                                              : header->outcome != RMA_DONE);
    default:
        /*
         * Anyone who saw the request can forge a REFUSAL, so it may end only a command that has had
         * no effect.
         */
        return slot->stage == STAGE_ASKED && !command->first_sequence &&
               memcmp(&packet->tag, &command->request_tag, sizeof(packet->tag)) == 0;
    }
}

static void take_data(struct rma_core *core, struct rma_command *command,
                      const struct rma_packet *part)
{
    struct rma_slot *slot = &command->slot;
    uint32_t index = part->header.index;

    command->first_sequence = part->header.sequence - index;
    copy_bytes(command->buffer + (size_t)index * slot->request.packet_bytes, core->scratch,
               part->payload_size);
    slot->missing &= ~(UINT32_C(1) << index);
    if (!slot->missing)
        end(core, command, 0);
}

/*
 * Sends a write's bytes. The target's timeout started before the timeout that starts here, so the
 * target gives up first, and a write cannot be applied after it has timed out.
 */
static void supply(struct rma_core *core, struct rma_command *command, uint64_t ticket)
{
    struct rma_slot *slot = &command->slot;

    slot->stage = STAGE_SUPPLIED;
    slot->request.kind = RMA_SUPPLY;
    slot->request.ticket = ticket;
    outbox_add(core, &(struct rma_message){slot->request, slot->address, slot->key,
                                           .data = command->buffer});
    await(core, slot, core->now_ns);
}

void command_take_answer(struct rma_core *core, const struct rma_packet *packet)
{
    static const int statuses[RMA_OUTCOMES] = {
        [RMA_DENIED] = -EACCES, [RMA_OUT_OF_RANGE] = -ERANGE, [RMA_BUSY] = -EBUSY};
    const struct rma_header *header = &packet->header;
    struct rma_slot *slot = slots_find(&core->commands.slots, header->command, packet->from);

    if (!slot || !is_expected(command_of(slot), packet)) {
        core->stats.stale_packets++;
        return;
    }

    struct rma_command *command = command_of(slot);
    if (header->kind == RMA_REFUSAL) {
        end(core, command, -EACCES);
        return;
    }
    if (!rma_open(core, ciphers_find(&core->ciphers, ROLE_INITIATOR, &slot->request, &slot->key),
                  packet))
        return;
    command->peer->highest_class = header->service_class;
    if (header->kind == RMA_DATA)
        take_data(core, command, packet);
    else if (header->kind == RMA_FETCH)
        supply(core, command, header->ticket);
    else
        end(core, command, statuses[header->outcome]);
}
