#include "bench/matrix/husky_file.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "bench/load/load.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:%@"

static const char *const prefixes[SIDE_COUNT] = {"Victim", "Attacker"};

/* These names become arguments of ssh and of fairverbs, so none may look like an option. */
static int read_name(const json_t *value, char name[DEPLOYMENT_TEXT_SIZE], struct reason *reason)
{
    const char *text = json_string_value(value);

    if (!text || *text == '-' || strlen(text) >= DEPLOYMENT_TEXT_SIZE ||
        text[strspn(text, NAME_CHARACTERS)])
        return reason_set(reason, -EINVAL,
                          "give a name or an address, in quotes and with no spaces");
    stpcpy(name, text);
    return 0;
}

static int read_pair(const json_t *value, char names[HOST_COUNT][DEPLOYMENT_TEXT_SIZE],
                     struct reason *reason)
{
    if (json_array_size(value) != HOST_COUNT ||
        read_name(json_array_get(value, 0), names[0], reason) ||
        read_name(json_array_get(value, 1), names[1], reason) || !*names[0] || !*names[1])
        return reason_set(reason, -EINVAL,
                          "give two names or addresses, [\"SENDER\", \"RECEIVER\"]");
    return 0;
}

/* Accepts a JSON number or a string that holds one. Returns NaN for anything else. */
static double number_of(const json_t *value)
{
    const char *text = json_string_value(value);
    char *end;

    if (!text)
        return json_is_number(value) ? json_number_value(value) : NAN;

    double number = strtod(text, &end);
    return *text && !*end ? number : NAN;
}

static int read_integer(const json_t *value, int low, int high, int64_t *whole,
                        struct reason *reason)
{
    double number = number_of(value);

    if (!(number >= low && number <= high) || number != floor(number))
        return reason_set(reason, -EINVAL, "give a whole number from %d to %d", low, high);
    *whole = (int64_t)number;
    return 0;
}

static int read_side_key(struct side_config *config, const char *key, const json_t *value,
                         struct reason *reason)
{
    if (strcasecmp(key, "UserName") == 0)
        return read_name(value, config->user, reason);
    if (strcasecmp(key, "Device") == 0)
        return read_name(value, config->device, reason);
    if (strcasecmp(key, "MgmtIpList") == 0)
        return read_pair(value, config->hosts, reason);
    if (strcasecmp(key, "DataIpList") == 0)
        return read_pair(value, config->addresses, reason);
    if (strcasecmp(key, "Gid") == 0)
        return read_integer(value, 0, UINT8_MAX, &config->gid_index, reason);
    if (strcasecmp(key, "Tos") == 0)
        return read_integer(value, 0, UINT8_MAX, &config->tos, reason);
    return strcasecmp(key, "Port") == 0 ? read_integer(value, 1, UINT16_MAX, &config->port, reason)
                                        : -ENOENT;
}

/* Returns -ENOENT for a key that Husky does not have. */
static int read_key(struct husky_file *file, struct deployment *deployment, const char *key,
                    const json_t *value, struct reason *reason)
{
    for (enum matrix_side side = 0; side < SIDE_COUNT; side++) {
        if (strncasecmp(key, prefixes[side], strlen(prefixes[side])) == 0)
            return read_side_key(&deployment->sides[side], key + strlen(prefixes[side]), value,
                                 reason);
    }
    if (strcasecmp(key, "MonitorKey") == 0)
        return read_name(value, deployment->monitor_key, reason);
    if (strcasecmp(key, "Alpha") == 0) {
        file->alpha = number_of(value);
        return file->alpha > 0 && file->alpha <= 1
                   ? 0
                   : reason_set(reason, -EINVAL,
                                "give a fraction above 0 and up to 1, such as 0.8");
    }
    if (strcasecmp(key, "Verbose") == 0) {
        deployment->is_verbose |= json_is_true(value);
        return json_is_boolean(value) ? 0 : reason_set(reason, -EINVAL, "give true or false");
    }
    if (strcasecmp(key, "Directory") != 0)
        return -ENOENT;
    if (!json_is_string(value) || json_string_length(value) >= PATH_MAX / 2)
        return reason_set(reason, -EINVAL, "give a folder's name, in quotes");
    stpcpy(file->directory, json_string_value(value));
    return 0;
}

static int read_object(const char *path, json_t *object, struct husky_file *file,
                       struct deployment *deployment, struct reason *reason)
{
    struct reason cause;
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value) {
        int error = json_is_null(value) ? 0 : read_key(file, deployment, key, value, &cause);

        if (error == -ENOENT)
            log_line("warning: %.200s: the key '%.60s' is unknown, and is ignored", path, key);
        else if (error)
            return reason_set(reason, error, "%.200s: %s: %s", path, key, cause.text);
    }
    for (enum matrix_side side = 0; side < SIDE_COUNT; side++) {
        struct side_config *config = &deployment->sides[side];

        if (!*config->hosts[0] || !*config->addresses[0])
            return reason_set(reason, -EINVAL, "%.200s: %s%s is missing", path, prefixes[side],
                              *config->hosts[0] ? "DataIpList" : "MgmtIpList");
        if (!*config->user && strstr(deployment->launcher, "{user}"))
            return reason_set(reason, -EINVAL, "%.200s: %sUserName is missing", path,
                              prefixes[side]);
        if (config->port < 0)
            config->port = LOAD_DEFAULT_PORT + side;
    }
    return 0;
}

int husky_file_read(const char *path, struct husky_file *file, struct deployment *deployment,
                    struct reason *reason)
{
    char text[64 * KIB];
    FILE *stream = fopen(path, "re");
    size_t size = stream ? fread(text, 1, sizeof(text), stream) : 0;
    int error = !stream || ferror(stream)
                    ? reason_set(reason, -errno, "cannot read %.200s: %s", path, strerror(errno))
                    : 0;
    json_error_t syntax;

    if (stream)
        fclose(stream);
    if (error || size == sizeof(text))
        return error
                   ? error
                   : reason_set(reason, -EFBIG, "%.200s: a configuration may be 64K at most", path);

    size_t mark = byte_order_mark_size(text, size);
    json_t *object = json_loadb(text + mark, size - mark, JSON_REJECT_DUPLICATES, &syntax);
    if (!object)
        return reason_set(reason, -EINVAL, "%.200s:%d: %s; it must be JSON, in UTF-8", path,
                          syntax.line, syntax.text);
    deployment->is_remote = true;
    error = read_object(path, object, file, deployment, reason);
    json_decref(object);
    return error;
}
