/*
 * The operations of `fairverbs swap` on an export: starting, configuring, attaching and printing
 * it. The caller is single-threaded. A function that fails logs the cause, and returns a negative
 * errno.
 */
#pragma once

#include "services/swap/export/control.h"
#include "services/swap/store/state.h"
#include "tools/common/json_fields.h"

/*
 * Runs nbdkit with our plugin, and restarts it whenever it dies. Returns the exit status. With
 * `starts_empty`, it frees the pages of an export that died at the socket, and does not resume
 * them.
 */
int swap_launch(struct export_settings *settings, bool starts_empty);

/* Maps the state of the export that died at the settings' socket, or else a new state. */
int swap_take_state(const struct export_settings *settings, bool starts_empty,
                    struct swap_state *state);
void swap_drop_state(const struct export_settings *settings, struct swap_state *state);

/* Reads RemoteSwap's ProcConfig.txt and SchedulerConfig.txt into a request. One may be missing. */
int swap_read_files(const char *folder, struct control_request *request);

struct attach_options {
    const char *name;     /* The export. NULL: the only export, or else the shared export. */
    int priority;         /* Negative: the kernel's choice. */
    bool overwrites;      /* Attach even if the export holds data. */
    bool unless_attached; /* Succeed if the export is attached already. */
};

/*
 * These take the status of the export's process. If a step of attaching fails, the earlier steps
 * are undone.
 */
int swap_attach(json_t *status, const struct attach_options *options);
int swap_detach(json_t *status, const char *name);

/* Detaches a device by its path, which works even if its export has died. */
int swap_detach_device(const char *device);

int swap_print_status(json_t *status);
