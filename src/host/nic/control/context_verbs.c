#include "host/nic/control/context_verbs.h"

#include <errno.h>
#include <stdlib.h>

#include "host/nic/control/cq_verbs.h"
#include "host/nic/control/fault_injection.h"
#include "host/nic/control/memory_verbs.h"
#include "host/nic/control/qp_verbs.h"
#include "host/nic/control/srq_verbs.h"
#include "host/nic/control/ud_verbs.h"
#include "host/nic/control/xrc_qp_verbs.h"
#include "host/nic/control/xrcd_verbs.h"
#include "host/nic/transport/doorbell.h"

static int count_call(const struct command *command)
{
    command->reply->number =
        -fault_injection_count_call(command->context->tenant, command->request->handle);
    return 0;
}

static int check_injected_call(const struct command *command)
{
    return command_run_on_engine(command, count_call);
}

static bool frees_listed_object(uint32_t type)
{
    return type == REQUEST_DEALLOC_PD || type == REQUEST_DEREGISTER_MR ||
           type == REQUEST_DEALLOC_MW || type == REQUEST_DESTROY_CQ || type == REQUEST_DESTROY_QP ||
           type == REQUEST_DESTROY_SRQ;
}

static int execute(const struct command *command)
{
    static int (*const verbs[REQUEST_COUNT])(const struct command *command) = {
        [REQUEST_CHECK_FAULT] = check_injected_call,
        [REQUEST_KERNEL_COPIES] = memory_verbs_enable_kernel_copies,
        [REQUEST_ADD_BOUNCE] = memory_verbs_add_bounce,
        [REQUEST_SHARE] = memory_verbs_share,
        [REQUEST_UNSHARE] = memory_verbs_unshare,
        [REQUEST_ALLOC_PD] = memory_verbs_alloc_pd,
        [REQUEST_DEALLOC_PD] = memory_verbs_dealloc_pd,
        [REQUEST_REGISTER_MR] = memory_verbs_register_mr,
        [REQUEST_ATTACH_MR] = memory_verbs_attach_mr,
        [REQUEST_DEREGISTER_MR] = memory_verbs_deregister_mr,
        [REQUEST_CREATE_CHANNEL] = cq_verbs_create_channel,
        [REQUEST_BORROW_CHANNEL] = cq_verbs_lend_channel,
        [REQUEST_DESTROY_CHANNEL] = cq_verbs_destroy_channel,
        [REQUEST_CREATE_CQ] = cq_verbs_create,
        [REQUEST_DESTROY_CQ] = cq_verbs_destroy,
        [REQUEST_CREATE_QP] = qp_verbs_create,
        [REQUEST_MODIFY_QP] = qp_verbs_modify,
        [REQUEST_QUERY_QP] = qp_verbs_query,
        [REQUEST_OVERRUN_CQ] = qp_verbs_overrun_cq,
        [REQUEST_DESTROY_QP] = qp_verbs_destroy,
        [REQUEST_REREGISTER_MR] = memory_verbs_reregister_mr,
        [REQUEST_ALLOC_MW] = memory_verbs_alloc_mw,
        [REQUEST_DEALLOC_MW] = memory_verbs_dealloc_mw,
        [REQUEST_GROW_CQ] = cq_verbs_grow,
        [REQUEST_MODERATE_CQ] = cq_verbs_moderate,
        [REQUEST_CREATE_SRQ] = srq_verbs_create,
        [REQUEST_MODIFY_SRQ] = srq_verbs_modify,
        [REQUEST_QUERY_SRQ] = srq_verbs_query,
        [REQUEST_DESTROY_SRQ] = srq_verbs_destroy,
        [REQUEST_FIND_PATH] = ud_verbs_find_path,
        [REQUEST_ATTACH_GROUP] = ud_verbs_attach_group,
        [REQUEST_DETACH_GROUP] = ud_verbs_detach_group,
        [REQUEST_OPEN_XRCD] = xrcd_verbs_open,
        [REQUEST_CLOSE_XRCD] = xrcd_verbs_close,
        [REQUEST_CREATE_XRC_RECEIVER] = xrc_qp_verbs_create,
        [REQUEST_OPEN_XRC_RECEIVER] = xrc_qp_verbs_open,
    };
    uint32_t type = command->request->type;

    return type < REQUEST_COUNT && verbs[type] ? verbs[type](command) : -EINVAL;
}

int context_verbs_execute(const struct command *command)
{
    if (!frees_listed_object(command->request->type))
        return execute(command);
    pthread_mutex_lock(&command->context->destroy_lock);

    int error = execute(command);
    pthread_mutex_unlock(&command->context->destroy_lock);
    return error;
}

static void free_context(struct context *context)
{
    memory_space_close(&context->memory);
    event_queue_close(&context->async_events);
    engine_close_waker(context->engine, context->wake_fd);
    segment_unmap(context->page_segment);
    table_destroy(&context->mrs);
    table_destroy(&context->qps);
    table_destroy(&context->segments);
    table_destroy(&context->pds);
    table_destroy(&context->channels);
    table_destroy(&context->cqs);
    table_destroy(&context->srqs);
    table_destroy(&context->xrcds);
    free(context);
}

/* Adds to the reply's descriptors in the order of enum open_fd. */
static int acquire_resources(struct context *context, const struct command *command)
{
    struct share_request page = {.size = sizeof(struct context_page)};
    const struct device_traits *traits = context_traits(context);

    if (command->received->count != 1)
        return -EINVAL;
    if (table_init(&context->mrs, traits->max_mr) || table_init(&context->qps, traits->max_qp) ||
        table_init(&context->segments, LIMIT_SEGMENTS) ||
        table_init(&context->pds, traits->max_pd) ||
        table_init(&context->channels, LIMIT_CHANNELS) ||
        table_init(&context->cqs, traits->max_cq) || table_init(&context->srqs, traits->max_srq) ||
        table_init(&context->xrcds, LIMIT_XRCDS))
        return -ENOMEM;

    int error = segment_map(command->received->fds[0], &page, 0, &context->page_segment);
    if (error)
        return error;
    context->page = (struct context_page *)context->page_segment->base;
    context->doorbell = (struct polled_doorbell){.rung = &context->page->doorbell_groups,
                                                 .job = &context->doorbell_job};
    context->wake_fd = engine_open_waker(context->engine);
    if (context->wake_fd < 0)
        return context->wake_fd;

    error = command_pass_copy(command, context->engine->page_fd);
    if (!error)
        error = command_pass_copy(command, context->wake_fd);
    if (!error)
        error = memory_space_open(&context->memory, context->page, command->sent);
    if (!error)
        error = event_queue_open(&context->async_events, context->engine, command->sent);
    if (!error)
        error = command_pass_copy(command, context->async_events.fd);
    return error;
}

static void update_context_count(struct context *context)
{
    port_tenant_update_class(context->tenant);
    context->engine->cores.context_count = context->engine->poller.doorbell_count;
    cores_update(&context->engine->cores);
}

static void link_context(void *argument)
{
    static uint32_t last_number;
    struct command *command = argument;
    struct context *context = command->context;
    int error = fault_injection_count_call(context->tenant, VERB_open_device);

    if (error || !doorbell_poller_add(&context->engine->poller, &context->doorbell)) {
        command->reply->error = error ? error : -ENOMEM;
        return;
    }
    context->number = ++last_number;
    list_append(&context->tenant->contexts, &context->tenant_link);
    fault_injection_publish(context);
    context->tenant->objects.contexts++;
    update_context_count(context);
}

/* Runs a function that changes the tenant's list of contexts. */
static void change_contexts(struct port_tenant *tenant, void (*function)(void *argument),
                            void *argument)
{
    pthread_mutex_lock(&tenant->contexts_lock);
    engine_call(tenant->port->engine, function, argument);
    pthread_mutex_unlock(&tenant->contexts_lock);
}

int context_verbs_open(struct port_tenant *tenant, const struct vport *vport,
                       struct command *command)
{
    struct context *context = calloc(1, sizeof(*context));

    if (!context)
        return -ENOMEM;
    context->engine = tenant->port->engine;
    context->nic = tenant->port->nic;
    context->tenant = tenant;
    context->peer = command->peer;
    context->destroy_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    context->vport = *vport;
    context->vport_device = tenant->port->description;
    vport_describe(vport, &context->vport_device);
    context->device = vport->network ? &context->vport_device : &tenant->port->description;
    context->wake_fd = context->async_events.fd = -1;
    memory_space_init(&context->memory, tenant);
    job_init(&context->doorbell_job, tenant, doorbell_run);
    event_source_init(&context->port_event, NO_HANDLE);

    int error = acquire_resources(context, command);
    if (!error) {
        command->context = context;
        command->reply->number = context->peer.is_operator;
        change_contexts(tenant, link_context, command);
        error = command->reply->error;
    }
    if (error) {
        command->context = NULL;
        free_context(context);
    }
    return error;
}

static void unlink_context(void *argument)
{
    struct context *context = argument;

    doorbell_poller_remove(&context->engine->poller, &context->doorbell);
    job_cancel(&context->doorbell_job);
    staging_abandon(&context->memory.staging);
    event_cancel(&context->async_events, &context->port_event);
    list_remove(&context->tenant_link);
    latencies_add(&context->tenant->latencies, &context->page->latencies);
    context->tenant->objects.contexts--;
    update_context_count(context);
}

/* Uses the ordinary verbs, so that there is only one way to destroy each kind of object. */
static void destroy_all(struct context *context, struct table *table, enum request_type verb)
{
    struct request request = {.type = verb};
    struct reply reply;
    struct command command = {.context = context, .request = &request, .reply = &reply};

    for (; request.handle < table->limit; request.handle++) {
        if (table_get(table, request.handle))
            execute(&command);
    }
}

void context_verbs_close(struct context *context)
{
    if (!context)
        return;
    pthread_mutex_lock(&context->destroy_lock);
    context->is_closing = true;
    pthread_mutex_unlock(&context->destroy_lock);
    destroy_all(context, &context->qps, REQUEST_DESTROY_QP);
    destroy_all(context, &context->srqs, REQUEST_DESTROY_SRQ);
    destroy_all(context, &context->xrcds, REQUEST_CLOSE_XRCD);
    destroy_all(context, &context->cqs, REQUEST_DESTROY_CQ);
    destroy_all(context, &context->channels, REQUEST_DESTROY_CHANNEL);
    destroy_all(context, &context->mrs, REQUEST_DEALLOC_MW);
    destroy_all(context, &context->mrs, REQUEST_DEREGISTER_MR);
    destroy_all(context, &context->pds, REQUEST_DEALLOC_PD);
    destroy_all(context, &context->segments, REQUEST_UNSHARE);
    change_contexts(context->tenant, unlink_context, context);
    free_context(context);
}
