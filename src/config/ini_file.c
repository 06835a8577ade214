/*
 * inih splits the lines into keys and values. On its own it would silently truncate or skip some
 * malformed input, and it does not report a section that has no keys. So read_line() checks and
 * normalizes each line before inih sees the line, and inserts a dummy key after each section
 * header, which handle_line() reports as the start of the section.
 */
#include "config/ini_file.h"

#include <errno.h>
#include <ini.h>

/* inih would silently truncate a longer section name. */
#define LONGEST_SECTION 49
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct ini_reader {
    FILE *file;
    ini_line_handler *handle;
    void *target;
    struct reason *reason;
    int line_number, error;
    bool began_section; /* The last line was a section header, so the dummy key is due. */
    /* If it is still set at the next line, inih could not parse the last line. */
    bool awaits_handler;
};

static char *refuse(struct ini_reader *reader, const char *cause)
{
    reader->error = reason_set(reader->reason, -EINVAL, "%s", cause);
    return NULL;
}

/* Removes a byte order mark, a comment, and indentation, which inih takes for a continuation. */
static void trim(char *line)
{
    const char *start = line + byte_order_mark_size(line, strlen(line));

    start += strspn(start, " \t");
    memmove(line, start, strlen(start) + 1);
    for (char *each = line; *each; each++) {
        if (strchr("#;", *each) && (each == line || strchr(" \t", each[-1])))
            each[0] = each[1] = '\0';
    }
}

/* inih would take a file with CR line endings for one line, and ignore most of the file. */
static bool has_lone_carriage_return(const char *line)
{
    const char *first = strchr(line, '\r');

    return first && first[strspn(first, "\r\n \t")];
}

/* Returns what is wrong with a section header, or NULL. */
static const char *check_section_line(const char *line)
{
    const char *end = strchr(line, ']');

    if (!end)
        return "the section's name lacks its ]";
    if (end - line > LONGEST_SECTION + 1)
        return "the section's name is too long; keep it within 49 characters";
    end += 1 + strspn(end + 1, " \t\r\n");
    return strchr("#;", *end) ? NULL : "put what follows the ] on a line of its own";
}

/* The line reader that inih calls in place of fgets(). */
static char *read_line(char *line, int size, void *argument)
{
    struct ini_reader *reader = argument;

    if (reader->began_section)
        return memcpy(line, "=", sizeof("="));
    if (reader->awaits_handler)
        return refuse(reader, "write KEY = VALUE, or [SECTION]");
    if (reader->error || !fgets(line, size - 1, reader->file))
        return NULL;
    reader->line_number++;

    bool is_whole = strchr(line, '\n') || feof(reader->file);
    if (!is_whole && (int)strlen(line) < size - 2)
        return refuse(reader, "this is not text; save the file as UTF-8");
    if (has_lone_carriage_return(line))
        return refuse(reader, "a line ends in CR alone; save the file with LF or CR LF");
    trim(line);
    if (!is_whole && *line)
        return refuse(reader, "the line is too long; keep it within 190 characters");
    /* Only a comment may exceed the buffer. Skip the rest of it. */
    for (int each = 0; !is_whole && each != '\n' && each != EOF;)
        each = fgetc(reader->file);
    reader->awaits_handler = line[strspn(line, "\r\n")];
    reader->began_section = *line == '[';

    const char *problem = reader->began_section ? check_section_line(line) : NULL;
    return problem ? refuse(reader, problem) : line;
}

static int handle_line(void *argument, const char *section, const char *key, const char *value)
{
    struct ini_reader *reader = argument;
    struct ini_line line = {reader->line_number, section, reader->began_section ? NULL : key,
                            value};

    reader->began_section = reader->awaits_handler = false;
    reader->error = reader->handle(reader->target, &line, reader->reason);
    return true;
}

int ini_file_add_location(const char *path, int line_number, struct reason *reason)
{
    struct reason cause = *reason;

    return reason_set(reason, -EINVAL, "%.150s:%d: %s", path, line_number, cause.text);
}

int ini_file_read(const char *path, ini_line_handler *handle, void *target, struct reason *reason)
{
    struct ini_reader reader = {
        .file = fopen(path, "re"), .handle = handle, .target = target, .reason = reason};

    if (reader.file)
        ini_parse_stream(read_line, &reader, handle_line, &reader);

    int error = !reader.file || ferror(reader.file)
                    ? reason_set(reason, -errno, "cannot read %.200s: %s", path, strerror(errno))
                : reader.error ? ini_file_add_location(path, reader.line_number, reason)
                               : 0;
    if (reader.file)
        fclose(reader.file);
    return error;
}
