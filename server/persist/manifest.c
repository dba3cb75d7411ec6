#include "server/persist/manifest.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#define TITLE "scatterd-snapshot "
#define END "end "
#define SUFFIX ".safetensors"

enum { DIGITS = 16, LINE_SIZE = DIGITS + 2 + sizeof(st_file_name) };

st_file_name st_file_name_of(const st_listing *listing)
{
    st_file_name name;
    snprintf(name.text, sizeof name.text, "%s.%016" PRIx64 SUFFIX, listing->name, listing->serial);
    return name;
}

bool st_hex_parse(const char *text, uint64_t *value)
{
    if (strspn(text, "0123456789abcdef") != DIGITS)
        return false;
    *value = 0;
    for (int i = 0; i < DIGITS; i++)
        *value = *value << 4 | (uint64_t)(text[i] <= '9' ? text[i] - '0' : text[i] - 'a' + 10);
    return true;
}

bool st_file_name_parse(const char *text, st_listing *listing)
{
    size_t tail = 1 + DIGITS + strlen(SUFFIX);
    size_t length = strlen(text);
    if (length <= tail || length - tail > WIRE_NAME_MAX)
        return false;
    length -= tail;
    memcpy(listing->name, text, length);
    listing->name[length] = '\0';
    wire_fault ignored;
    return text[length] == '.' && st_hex_parse(text + length + 1, &listing->serial) &&
           strcmp(text + length + 1 + DIGITS, SUFFIX) == 0 &&
           wire_name_check(listing->name, NULL, &ignored);
}

/* Each line's hash seeds the next one's. */
static uint64_t chain(uint64_t checksum, const char *line)
{
    return XXH3_64bits_withSeed(line, strlen(line), checksum);
}

static void write_line(st_manifest_writer *writer, const char *line)
{
    writer->checksum = chain(writer->checksum, line);
    wire_text_printf(&writer->text, "%s\n", line);
}

void st_manifest_begin(st_manifest_writer *writer, bool has_log)
{
    write_line(writer, has_log ? TITLE ST_LOGGED_FORMAT : TITLE ST_SNAPSHOT_FORMAT);
}

void st_manifest_add(st_manifest_writer *writer, const st_listing *listing)
{
    char line[LINE_SIZE];
    snprintf(line, sizeof line, "%016" PRIx64 " %s", listing->checksum,
             st_file_name_of(listing).text);
    write_line(writer, line);
}

void st_manifest_end(st_manifest_writer *writer)
{
    wire_text_printf(&writer->text, END "%016" PRIx64 "\n", writer->checksum);
}

/* Without its end, which may have become CRLF on the way through a backup. */
static bool read_line(FILE *file, char line[LINE_SIZE + 2])
{
    char *end = fgets(line, LINE_SIZE + 2, file) ? strchr(line, '\n') : NULL;
    if (end)
        end[end > line && end[-1] == '\r' ? -1 : 0] = '\0';
    return end != NULL;
}

static bool read_title(FILE *file, char line[LINE_SIZE + 2], bool *has_log, wire_fault *fault)
{
    if (!read_line(file, line) || strncmp(line, TITLE, strlen(TITLE)) != 0)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "damaged: it does not start as a manifest does");
    const char *format = line + strlen(TITLE);
    *has_log = strcmp(format, ST_LOGGED_FORMAT) == 0;
    return *has_log || strcmp(format, ST_SNAPSHOT_FORMAT) == 0 ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL,
                     "it has format %s, but this version reads only formats " ST_SNAPSHOT_FORMAT
                     " and " ST_LOGGED_FORMAT,
                     wire_excerpt_of(format, strlen(format)).text);
}

bool st_manifest_read(FILE *file, st_listing_fn *visit, void *context, st_manifest_info *info,
                      wire_fault *fault)
{
    char line[LINE_SIZE + 2];
    *info = (st_manifest_info){0};
    if (!read_title(file, line, &info->has_log, fault))
        return false;

    uint64_t checksum = 0;
    for (size_t number = 2;; number++) {
        checksum = chain(checksum, line);
        if (!read_line(file, line))
            return WIRE_FAIL(fault, WIRE_INVALID, NULL, "damaged: line %zu is missing or cut short",
                             number);
        if (strncmp(line, END, strlen(END)) == 0)
            break;
        st_listing listing;
        if (!st_hex_parse(line, &listing.checksum) || line[DIGITS] != ' ' ||
            !st_file_name_parse(line + DIGITS + 1, &listing))
            return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                             "damaged: line %zu is not a checksum and a file name", number);
        if (visit && !visit(context, &listing))
            return false;
        info->count++;
    }

    return (st_hex_parse(line + strlen(END), &info->checksum) && info->checksum == checksum &&
            line[strlen(END) + DIGITS] == '\0' && fgetc(file) == EOF) ||
           WIRE_FAIL(fault, WIRE_INVALID, NULL, "damaged: it does not match its checksum");
}
