/* What `fairverbs swap` does around an export. Each that fails has said why, and returns an errno.
 */
#pragma once

#include "services/swap/control.h"
#include "tools/common/json_fields.h"

/* Becomes nbdkit, with our plugin. It returns only on failure. */
int swap_launch(struct export_settings *settings);

/* Fills in a request from RemoteSwap's files, of which one may be missing. */
int swap_read_files(const char *folder, struct control_request *request);

struct attach_options {
    const char *name; /* NULL: the only one, or else the shared one. */
    int priority;     /* Negative: the kernel's choice. */
    bool overwrites;
};

/* These take an export's status. A step that fails undoes those before it. */
int swap_attach(json_t *status, const struct attach_options *options);
int swap_detach(json_t *status, const char *name);

/* For when the export has gone. */
int swap_detach_device(const char *device);

int swap_print_status(json_t *status);
