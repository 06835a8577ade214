#include "tools/control/net_attach.h"

#include <stdio.h>
#include <stdlib.h>

#include "config/options.h"
#include "params/network.h"
#include "tools/common/operands.h"
#include "tools/netns/attachment.h"
#include "tools/netns/relay_start.h"

OPTION_TEXT(set_netns, struct attachment, netns_path)
OPTION_TEXT(set_interface, struct attachment, interface)

static const struct command_spec attach_command = {
    .name = "fairverbs net attach",
    .operands = "ENDPOINT",
    .summary = "Gives a container's network namespace an interface with the endpoint's address. A\n"
               "relay stays in the background until the namespace is gone.",
    .example = "fairverbs net attach red-a --netns /run/netns/web",
    .options =
        (const struct option_spec[]){
            {"netns", "PATH", "the namespace, such as /proc/PID/ns/net (required)", set_netns},
            {"interface", "NAME", "the new interface's name (default: " RELAY_DEFAULT_INTERFACE ")",
             set_interface},
            {0},
        },
};

int net_attach(int argc, char **argv)
{
    struct attachment attachment = {.interface = RELAY_DEFAULT_INTERFACE};
    struct ip_settings settings;
    struct reason reason;

    enum options_outcome outcome =
        operands_parse(&attach_command, argc, argv, &attachment, &attachment.endpoint, 1);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);
    if (!attachment.netns_path) {
        log_line("--netns is missing; see 'fairverbs net attach --help'");
        return EXIT_USAGE;
    }
    if (attachment_add(&attachment, &settings, &reason)) {
        log_line("%s", reason.text);
        return EXIT_FAILURE;
    }
    printf("%s is attached, with the address %s\n", attachment.endpoint,
           subnet_format(&settings.address).text);
    return 0;
}

static const struct command_spec detach_command = {
    .name = "fairverbs net detach",
    .operands = "ENDPOINT",
    .summary = "Removes the endpoint's interface from its network namespace.",
    .example = "fairverbs net detach red-a",
    .options = (const struct option_spec[]){{0}},
};

int net_detach(int argc, char **argv)
{
    struct attachment attachment = {0};
    struct reason reason;

    enum options_outcome outcome =
        operands_parse(&detach_command, argc, argv, &attachment, &attachment.endpoint, 1);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);
    if (attachment_remove(&attachment, &reason)) {
        log_line("%s", reason.text);
        return EXIT_FAILURE;
    }
    return 0;
}
