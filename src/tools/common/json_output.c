#include "tools/common/json_output.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"

int json_output_print(json_t *document)
{
    char *text = json_dumps(document, JSON_INDENT(2) | JSON_REAL_PRECISION(15));

    json_decref(document);
    if (!text) {
        log_line("out of memory");
        return -ENOMEM;
    }
    puts(text);
    free(text);
    return 0;
}
