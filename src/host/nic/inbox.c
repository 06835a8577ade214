#include "host/nic/inbox.h"

#include "host/nic/port.h"
#include "sched/commons.h"

void inbox_init(struct inbox *inbox)
{
    list_init(&inbox->free_landings);
    list_init(&inbox->free_parcels);
    for (uint32_t i = 0; i < INBOX_LANDINGS; i++)
        list_append(&inbox->free_landings, &inbox->landings[i].link);
}

struct landing *inbox_take_landing(struct inbox *inbox)
{
    struct landing *landing = list_first(&inbox->free_landings, struct landing, link);

    list_remove(&landing->link);
    landing->users = 1;
    inbox->landings_in_use++;
    return landing;
}

void inbox_release_landing(struct inbox *inbox, struct landing *landing)
{
    if (--landing->users)
        return;
    list_prepend(&inbox->free_landings, &landing->link);
    inbox->landings_in_use--;
}

static struct parcel *take_parcel(struct inbox *inbox)
{
    inbox->parcels_in_use++;
    if (list_is_empty(&inbox->free_parcels))
        return &inbox->parcels[inbox->parcels_ever_used++];

    struct parcel *parcel = list_first(&inbox->free_parcels, struct parcel, link);
    list_remove(&parcel->link);
    return parcel;
}

struct parcel *inbox_keep(struct inbox *inbox, struct port_tenant *tenant,
                          const struct arrived *arrived)
{
    if (!commons_admit(tenant->backlog.packets + 1, inbox->parcels_in_use + 1, INBOX_PARCELS))
        return NULL;

    struct parcel *parcel = take_parcel(inbox);
    tenant->backlog.packets++;
    list_init(&parcel->link);
    parcel->tenant = tenant;
    parcel->heading = *arrived->heading;
    parcel->size = arrived->size;
    parcel->packet = arrived->packet;
    parcel->is_opened = false;
    if (likely(arrived->landing && inbox->landings_in_use <= INBOX_LANDINGS - INBOX_BATCH)) {
        parcel->landing = arrived->landing;
        parcel->landing->users++;
        parcel->bytes = arrived->bytes;
    } else {
        parcel->landing = NULL;
        parcel->bytes = memcpy(parcel->copy, arrived->bytes, arrived->size);
        parcel->packet.payload = parcel->copy + (arrived->packet.payload - arrived->bytes);
    }
    return parcel;
}

void inbox_discard(struct inbox *inbox, struct parcel *parcel)
{
    if (parcel->landing)
        inbox_release_landing(inbox, parcel->landing);
    parcel->tenant->backlog.packets--;
    inbox->parcels_in_use--;
    list_remove(&parcel->link);
    list_prepend(&inbox->free_parcels, &parcel->link);
}
