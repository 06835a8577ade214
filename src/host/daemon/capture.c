#include "host/daemon/capture.h"

#include <errno.h>

#include "sysfs/devices.h"

struct tap_attachment {
    struct capture *capture;
    struct reason *reason;
    int error;
};

static void attach_tap(void *argument)
{
    struct tap_attachment *attachment = argument;
    struct capture *capture = attachment->capture;
    const struct nic *nic = capture->nic;
    const char *device = capture->tap.wanted.device;

    attachment->error = nic->port_count ? reason_set(attachment->reason, -ENODEV,
                                                     "there is no software device '%s'", device)
                                        : reason_set(attachment->reason, -ENODEV, DEVICE_NONE_TEXT);
    for (uint32_t i = 0; i < nic->port_count; i++) {
        if (*device && strcmp(device, nic->ports[i].description.name) != 0)
            continue;
        if (capture->account->ports[i].taps.count == LIMIT_CAPTURES) {
            attachment->error = reason_set(attachment->reason, -EBUSY,
                                           "you already have %d captures on %s; end one",
                                           LIMIT_CAPTURES, nic->ports[i].description.name);
            return;
        }
        tap_attach(&capture->tap, &capture->account->ports[i].taps);
        attachment->error = 0;
    }
}

int capture_open(struct capture *capture, struct nic *nic, const struct caller *caller,
                 const struct command *command)
{
    const struct capture_request *wanted = &command->request->capture;
    struct share_request range = {.size = sizeof(struct capture_ring)};
    struct tap_attachment attachment = {.capture = capture, .reason = &command->reply->reason};

    if (capture->account || command->received->count != 1 ||
        !memchr(wanted->tenant, 0, LIMIT_NAME_SIZE) || !memchr(wanted->device, 0, LIMIT_NAME_SIZE))
        return -EINVAL;
    capture->nic = nic;
    capture->account = caller->account;
    attachment.error = segment_map(command->received->fds[0], &range, 0, &capture->segment);
    if (!attachment.error) {
        capture->tap = (struct tap){.ring = (struct capture_ring *)capture->segment->base,
                                    .wanted = *wanted,
                                    .owner = caller->owner};
        engine_call(nic->engine, attach_tap, &attachment);
    }
    if (attachment.error)
        capture_close(capture);
    return attachment.error;
}

static void detach_tap(void *argument)
{
    struct capture *capture = argument;

    for (uint32_t i = 0; i < capture->nic->port_count; i++)
        tap_detach(&capture->tap, &capture->account->ports[i].taps);
}

void capture_close(struct capture *capture)
{
    if (!capture->account)
        return;
    engine_call(capture->nic->engine, detach_tap, capture);
    segment_unmap(capture->segment);
    *capture = (struct capture){0};
}
