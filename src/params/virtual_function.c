#include "params/virtual_function.h"

#include <errno.h>
#include <net/if.h>

#include "base/units.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:"

static bool is_parent(const char *text)
{
    size_t first = strspn(text, NAME_CHARACTERS);

    if (text[first] != '/')
        return first && first < IF_NAMESIZE && !text[first];

    const char *device = text + first + 1;
    return first && *device && !device[strspn(device, NAME_CHARACTERS)];
}

int virtual_function_parse(const char *text, size_t length, struct virtual_function *function,
                           struct reason *reason)
{
    uint64_t index;

    for (; length && strchr(" \t", *text); length--)
        text++;
    while (length && strchr(" \t", text[length - 1]))
        length--;
    *function = (struct virtual_function){0};
    if (length < sizeof(function->parent))
        memcpy(function->parent, text, length);

    char *slash = strrchr(function->parent, '/');
    if (slash)
        *slash = '\0';
    if (!slash || !is_parent(function->parent) ||
        units_parse_count(slash + 1, 0, UINT32_MAX, &index))
        return reason_set(reason, -EINVAL,
                          "give a devlink port such as pci/0000:03:00.0/1, or an interface and a "
                          "VF's number such as ens1f0/3");
    function->index = index;
    return 0;
}
