/* import and export. */
#include "cli/tensors/archive.h"
#include "commands.h"

#include "base/layout.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* import */

typedef struct stored_name {
    char text[WIRE_NAME_MAX + 2]; /* one too long is still seen to be */
    bool is_altered;
} stored_name;

/* The prefix and the entry's name, with '_' for each character that a name cannot hold. */
static stored_name name_for(const session *s, const archive_entry *entry)
{
    const char *prefix = session_option(s, OPTION_PREFIX);
    stored_name name = {.is_altered = false};
    snprintf(name.text, sizeof name.text, "%s", prefix ? prefix : "");
    size_t length = strlen(name.text);
    for (const char *at = entry->name; *at && length < sizeof name.text - 1; at++) {
        bool fits = isalnum((unsigned char)*at) || *at == '_' || (length > 0 && strchr(".-", *at));
        name.is_altered |= !fits;
        if ((*at & 0xc0) != 0x80) /* one '_' for all the bytes of a character */
            name.text[length++] = (char)(fits ? *at : '_');
    }
    return name;
}

/* `taken` maps each name so far to the entry that gets it. */
static bool check_entry(const session *s, const archive_entry *entry, json_t *taken,
                        wire_fault *fault)
{
    stored_name name = name_for(s, entry);
    const char *other = json_string_value(json_object_get(taken, name.text));
    if (other)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "it and \"%.100s\" would both be stored as \"%s\"", other, name.text);
    if (!*name.text || strlen(name.text) > WIRE_NAME_MAX)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "a name, with its prefix, must have 1 to %d characters", WIRE_NAME_MAX);
    if (json_object_size(entry->metadata) > MOST_METADATA)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "it has over %d metadata keys", MOST_METADATA);
    return json_object_set_new(taken, name.text, json_string_nocheck(entry->name)) == 0 ||
           WIRE_FAIL_MEMORY(fault, "the names");
}

static bool check_entries(const session *s, const archive *file, wire_fault *fault)
{
    const char *prefix = session_option(s, OPTION_PREFIX);
    if (prefix && *prefix && !wire_name_check(prefix, "--prefix", fault))
        return false;
    json_t *taken = json_object();
    bool ok = true;
    for (const archive_entry *at = file->entries; ok && at < file->entries + file->count; at++)
        ok = check_entry(s, at, taken, fault) || archive_fail_within(file, at, fault);
    json_decref(taken);
    return ok;
}

/* `listed` is NULL, or the array that --json prints at the end. */
static exit_status store_entry(session *s, archive *file, size_t position, json_t *listed)
{
    const archive_entry *entry = &file->entries[position];
    const sc_layout *layout = &entry->array.layout;
    stored_name name = name_for(s, entry);
    wire_fault fault;
    const void *data = archive_read(file, entry, &fault);
    if (!data)
        return session_fail(s, &fault);
    scd_operand tensor = scd_host(layout->dtype, layout->rank, layout->shape, data);
    exit_status status = session_put(s, name.text, tensor, entry->metadata);
    if (status != EXIT_FINE)
        return status;

    if (name.is_altered)
        complain("renamed \"%s\" to \"%s\", since a name cannot hold all its characters",
                 entry->name, name.text);
    if (listed) {
        json_array_append_new(listed, json_of(session_reply(s)->tensor));
    } else if (!session_option(s, OPTION_QUIET)) {
        printf("[%zu/%zu] ", position + 1, file->count);
        session_confirm(s, "stored");
        fflush(stdout);
    }
    return EXIT_FINE;
}

static exit_status store_entries(session *s, archive *file)
{
    json_t *all = session_option(s, OPTION_JSON) ? json_pack("{s:[]}", "tensors") : NULL;
    exit_status status = EXIT_FINE;
    uint64_t bytes = 0;
    for (size_t i = 0; i < file->count && status == EXIT_FINE; i++) {
        status = store_entry(s, file, i, json_object_get(all, "tensors"));
        bytes += (uint64_t)sc_layout_bytes(&file->entries[i].array.layout);
        if (status != EXIT_FINE)
            complain("%s: stopped at tensor \"%s\", with %zu of %zu stored", file->path,
                     file->entries[i].name, i, file->count);
    }
    if (status == EXIT_FINE && all && json_dumpf(all, stdout, JSON_COMPACT) == 0)
        putchar('\n');
    if (status == EXIT_FINE && !all && !session_option(s, OPTION_QUIET))
        printf("imported %zu tensor%s, %s\n", file->count, file->count == 1 ? "" : "s",
               size_phrase(bytes).text);
    json_decref(all);
    return status;
}

exit_status command_import(session *s)
{
    archive file;
    wire_fault fault;
    bool ok = archive_open(&file, s->arguments[0], session_option(s, OPTION_DTYPE), &fault) &&
              check_entries(s, &file, &fault);
    exit_status status = ok ? store_entries(s, &file) : session_fail(s, &fault);
    archive_close(&file);
    return status;
}

/* export */

static exit_status fail_on(const session *s, const char *path)
{
    wire_fault fault;
    file_fail(path, &fault);
    return session_fail(s, &fault);
}

static exit_status download(session *s, int descriptor)
{
    scd_status outcome = scd_export(s->client, session_option(s, OPTION_PREFIX), descriptor);
    bool is_local = outcome == SCD_ERR_RESOURCE && session_reply(s)->http == 200;
    exit_status status = session_check(s, outcome);
    return is_local ? EXIT_BAD_INPUT : status;
}

static bool flush_folder_of(const char *path)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = folder >= 0 && fsync(folder) == 0;
    if (folder >= 0)
        close(folder);
    return ok;
}

static void confirm_export(const session *s, off_t bytes)
{
    if (session_option(s, OPTION_JSON))
        printf("{\"bytes\":%jd}\n", (intmax_t)bytes);
    else if (!session_option(s, OPTION_QUIET))
        printf("wrote %s: %s\n", s->arguments[0], size_phrase((uint64_t)bytes).text);
}

static char partial[PATH_MAX + sizeof ".XXXXXX"]; /* the file that is being written */

static void remove_partial(int number)
{
    unlink(partial);
    signal(number, SIG_DFL);
    raise(number);
}

/* A signal that is ignored, as under nohup, stays so. */
static void remove_partial_on(int number)
{
    if (signal(number, remove_partial) == SIG_IGN)
        signal(number, SIG_IGN);
}

/* The file may be the only backup, so it is replaced only by one that is whole and on the disk. */
static exit_status export_replacing(session *s, const char *path, mode_t mode)
{
    snprintf(partial, sizeof partial, "%s.XXXXXX", path);
    int descriptor = mkostemp(partial, O_CLOEXEC);
    if (descriptor < 0)
        return fail_on(s, path);
    remove_partial_on(SIGHUP);
    remove_partial_on(SIGINT);
    remove_partial_on(SIGTERM);
    exit_status status = download(s, descriptor);
    if (status == EXIT_FINE && (fchmod(descriptor, mode) != 0 || fsync(descriptor) != 0 ||
                                rename(partial, path) != 0 || !flush_folder_of(path)))
        status = fail_on(s, path);
    if (status == EXIT_FINE)
        confirm_export(s, lseek(descriptor, 0, SEEK_CUR));
    else
        unlink(partial);
    close(descriptor);
    return status;
}

static exit_status export_to_device(session *s, const char *path)
{
    int descriptor = open(path, O_WRONLY | O_CLOEXEC);
    if (descriptor < 0)
        return fail_on(s, path);
    exit_status status = download(s, descriptor);
    close(descriptor);
    return status;
}

exit_status command_export(session *s)
{
    const char *path = s->arguments[0];
    bool to_output = strcmp(path, "-") == 0;
    file_kind kind = file_kind_of(path);
    if ((kind != FILE_SAFETENSORS && kind != FILE_UNKNOWN) ||
        (to_output && isatty(STDOUT_FILENO))) {
        complain("%s: an export is a safetensors file; name one, such as backup.safetensors", path);
        return EXIT_BAD_INPUT;
    }
    if (to_output)
        return download(s, STDOUT_FILENO);

    struct stat old;
    char target[PATH_MAX]; /* a symbolic link stays one */
    if (stat(path, &old) != 0) {
        mode_t mask = umask(0);
        umask(mask);
        return export_replacing(s, path, 0666 & ~mask);
    }
    return S_ISREG(old.st_mode) && realpath(path, target)
               ? export_replacing(s, target, old.st_mode & 0777)
               : export_to_device(s, path);
}
