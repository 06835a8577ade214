/*
 * `fairverbs-cni` is a plugin of the Container Network Interface. A container runtime passes a
 * command in the environment and a configuration on standard input, and reads JSON from standard
 * output. ADD does what `fairverbs net attach` does. docs/services/ip.md describes the
 * configuration.
 */
#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/json_text.h"
#include "ipc/document.h"
#include "ipc/folder.h"
#include "params/network.h"
#include "roce/ethernet.h"
#include "tools/netns/attachment.h"

#define MAX_CONFIGURATION_BYTES MIB
#define MAX_JSON_CONTAINERS 10000

/* The specification's error codes. */
enum cni_code {
    CNI_INCOMPATIBLE_VERSION = 1,
    CNI_INVALID_ENVIRONMENT = 4,
    CNI_UNDECODABLE = 6,
    CNI_INVALID_CONFIGURATION = 7,
    CNI_TRY_AGAIN = 11,
    CNI_FAILED = 100,
};

static const char *const versions[] = {"0.3.0", "0.3.1", "0.4.0", "1.0.0"};
#define LATEST_VERSION versions[ARRAY_SIZE(versions) - 1]

struct cni_call {
    const char *command, *version;
    json_t *configuration;
    struct attachment attachment;
    char argument[LIMIT_NAME_SIZE + 1]; /* One byte too many, so that a long name is refused. */
    struct reason reason;
};

static void print(json_t *answer)
{
    json_dumpf(answer, stdout, JSON_INDENT(2));
    putchar('\n');
    json_decref(answer);
}

static const char *setting(const struct cni_call *call, const char *key)
{
    return json_string_value(json_object_get(call->configuration, key));
}

/* CNI_ARGS has the form KEY=VALUE;KEY=VALUE. Returns NULL if the key has no value. */
static const char *find_argument(struct cni_call *call, const char *key)
{
    size_t length = strlen(key);

    for (const char *each = getenv("CNI_ARGS"); each; each = strchr(each, ';')) {
        each += *each == ';';
        if (strncmp(each, key, length) == 0 && each[length] == '=') {
            each += length + 1;
            snprintf(call->argument, sizeof(call->argument), "%.*s", (int)strcspn(each, ";"), each);
            return *call->argument ? call->argument : NULL;
        }
    }
    return NULL;
}

/* Each function that takes a call returns 0, or an enum cni_code with the call's reason. */

static int read_configuration(struct cni_call *call)
{
    size_t size;
    char *text = document_read(STDIN_FILENO, MAX_CONFIGURATION_BYTES, &size, &call->reason);

    call->configuration =
        text ? json_text_parse(text, size, MAX_JSON_CONTAINERS, &call->reason) : NULL;
    free(text);
    if (!call->configuration)
        return CNI_UNDECODABLE;

    const char *version = setting(call, "cniVersion");
    for (size_t i = 0; version && i < ARRAY_SIZE(versions); i++) {
        if (strcmp(version, versions[i]) == 0) {
            call->version = versions[i];
            return 0;
        }
    }
    return reason_set(&call->reason, CNI_INCOMPATIBLE_VERSION, "cniVersion: give %s to %s",
                      versions[0], LATEST_VERSION);
}

/* A container's author chooses the arguments, so the configuration must then name the account. */
static int choose_endpoint(struct cni_call *call)
{
    struct attachment *attachment = &call->attachment;

    attachment->account = setting(call, "account");
    if ((attachment->endpoint = setting(call, "endpoint")))
        return 0;
    if (!attachment->account || !*attachment->account)
        return reason_set(
            &call->reason, CNI_INVALID_CONFIGURATION,
            "give an \"endpoint\", or the \"account\" whose endpoints containers may choose");
    if ((attachment->endpoint = find_argument(call, "FAIRVERBS_ENDPOINT")) ||
        (attachment->endpoint = find_argument(call, "K8S_POD_NAME")))
        return 0;
    return reason_set(&call->reason, CNI_INVALID_ENVIRONMENT,
                      "CNI_ARGS has neither FAIRVERBS_ENDPOINT nor K8S_POD_NAME");
}

/* Appends to one of the result's arrays, and returns the new element's index. */
static json_int_t append(json_t *result, const char *key, json_t *element)
{
    if (!json_is_array(json_object_get(result, key)))
        json_object_set_new(result, key, json_array());
    json_array_append_new(json_object_get(result, key), element);
    return (json_int_t)json_array_size(json_object_get(result, key)) - 1;
}

/* Adds to the result of the plugins that have come earlier in a chain. */
static json_t *describe(const struct cni_call *call, const struct ip_settings *settings)
{
    json_t *earlier = json_object_get(call->configuration, "prevResult");
    json_t *result = json_is_object(earlier) ? json_incref(earlier) : json_object();
    struct mac_address mac = ethernet_address_of(&settings->address.ip);
    struct ip_text router = ip_format(&settings->router);
    const char *gateway = gid_is_unicast(&settings->router) ? router.text : NULL;
    bool is_ipv4 = gid_is_ipv4(&settings->address.ip);
    const char *family = call->version == LATEST_VERSION ? NULL : is_ipv4 ? "4" : "6";
    json_t *mac_text = json_sprintf("%02x:%02x:%02x:%02x:%02x:%02x", mac.bytes[0], mac.bytes[1],
                                    mac.bytes[2], mac.bytes[3], mac.bytes[4], mac.bytes[5]);
    json_int_t index = append(result, "interfaces",
                              json_pack("{s:s, s:o, s:s}", "name", call->attachment.interface,
                                        "mac", mac_text, "sandbox", call->attachment.netns_path));

    json_object_set_new(result, "cniVersion", json_string(call->version));
    append(result, "ips",
           json_pack("{s:s*, s:s, s:s*, s:I}", "version", family, "address",
                     subnet_format(&settings->address).text, "gateway", gateway, "interface",
                     index));
    append(result, "routes",
           json_pack("{s:s, s:s*}", "dst", is_ipv4 ? "0.0.0.0/0" : "::/0", "gw", gateway));
    return result;
}

static int code_of(int error)
{
    return !error ? 0 : error == -ECONNREFUSED || error == -ETIMEDOUT ? CNI_TRY_AGAIN : CNI_FAILED;
}

/*
 * A runtime repeats a DEL until the DEL succeeds, also after a failed ADD. So it is no error if
 * nothing is attached, or nothing can be. A relay exits by itself once its namespace is gone.
 */
static int delete (struct cni_call *call)
{
    const char *path = call->attachment.netns_path;

    if (!path || !*path || choose_endpoint(call))
        return 0;
    return attachment_remove(&call->attachment, &call->reason) == -ETIMEDOUT ? CNI_TRY_AGAIN : 0;
}

static int execute(struct cni_call *call)
{
    struct attachment *attachment = &call->attachment;
    struct ip_settings settings;
    int code = read_configuration(call);

    if (code)
        return code;
    if (setting(call, "folder"))
        setenv(FOLDER_VARIABLE, setting(call, "folder"), 1);
    attachment->netns_path = getenv("CNI_NETNS");
    attachment->interface = getenv("CNI_IFNAME");
    if (strcmp(call->command, "DEL") == 0)
        return delete (call);
    if (!attachment->netns_path || !attachment->interface)
        return reason_set(&call->reason, CNI_INVALID_ENVIRONMENT,
                          "CNI_NETNS or CNI_IFNAME is missing");
    if ((code = choose_endpoint(call)))
        return code;
    if (strcmp(call->command, "CHECK") == 0)
        return code_of(attachment_check(attachment, &call->reason));
    if (strcmp(call->command, "ADD") != 0)
        return reason_set(&call->reason, CNI_INVALID_ENVIRONMENT,
                          "CNI_COMMAND: give ADD, CHECK, DEL or VERSION");
    if (!(code = code_of(attachment_add(attachment, &settings, &call->reason))))
        print(describe(call, &settings));
    return code;
}

int main(void)
{
    struct cni_call call = {.command = getenv("CNI_COMMAND"), .version = LATEST_VERSION};

    log_set_name("fairverbs-cni");
    if (!call.command) {
        log_line("CNI_COMMAND is not set; a container runtime runs this plugin");
        return EXIT_FAILURE;
    }
    if (strcmp(call.command, "VERSION") == 0) {
        json_t *answer = json_pack("{s:s}", "cniVersion", LATEST_VERSION);

        for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
            append(answer, "supportedVersions", json_string(versions[i]));
        print(answer);
        return 0;
    }

    int code = execute(&call);
    if (code)
        print(json_pack("{s:s, s:i, s:o?}", "cniVersion", call.version, "code", code, "msg",
                        json_string(call.reason.text)));
    json_decref(call.configuration);
    return code ? EXIT_FAILURE : 0;
}
