/* export. */
#include "cli/tensors/archive.h"
#include "cli/tensors/output.h"
#include "commands.h"

#include <inttypes.h>
#include <unistd.h>

enum { EXPORT_RESTARTS = 2 }; /* unless --retries is 0 */

/* The library cannot take back what it has written, so a reply that is cut is fetched anew here. */
static bool start_over(session *s, const output *file)
{
    const scd_reply *reply = session_reply(s);
    int descriptor = fileno(file->stream);
    return reply->status == SCD_ERR_INTERRUPTED && reply->http == 200 && file->partial &&
           ftruncate(descriptor, 0) == 0 && lseek(descriptor, 0, SEEK_SET) == 0;
}

static exit_status download(session *s, const output *file)
{
    scd_status outcome;
    bool is_once =
        session_option(s, OPTION_RETRIES) && !option_number(&s->line, OPTION_RETRIES, true);
    int restarts = is_once ? 0 : EXPORT_RESTARTS;
    do
        outcome = scd_export(s->client, session_option(s, OPTION_PREFIX), fileno(file->stream));
    while (restarts-- > 0 && start_over(s, file));
    bool is_local = outcome == SCD_ERR_RESOURCE && session_reply(s)->http == 200;
    exit_status status = session_check(s, outcome);
    return is_local ? EXIT_BAD_INPUT : status;
}

static void confirm_export(const session *s, off_t bytes)
{
    if (session_option(s, OPTION_JSON))
        printf("{\"bytes\":%jd}\n", (intmax_t)bytes);
    else if (!session_option(s, OPTION_QUIET))
        printf("wrote %s: %s\n", s->arguments[0], size_phrase((uint64_t)bytes).text);
}

/* What is to replace a backup must import, whatever happened to it on its way. */
static bool check_export(const char *path, wire_fault *fault)
{
    archive file;
    bool ok = archive_open(&file, path, (file_hints){0}, fault) &&
              (file.count > 0 || WIRE_FAIL(fault, WIRE_INVALID, NULL, "the export has no tensors"));
    archive_close(&file);
    return ok;
}

static exit_status export_to(session *s, const char *path)
{
    output file;
    wire_fault fault;
    if (!output_open(&file, path, &fault))
        return session_fail(s, &fault);
    exit_status status = download(s, &file);
    off_t bytes = lseek(fileno(file.stream), 0, SEEK_CUR);
    bool is_whole = status == EXIT_FINE && (!file.partial || check_export(file.partial, &fault));
    if (!output_close(&file, is_whole, &fault))
        return status == EXIT_FINE ? session_fail(s, &fault) : status;
    if (file.partial)
        confirm_export(s, bytes);
    return EXIT_FINE;
}

exit_status command_export(session *s)
{
    const char *path = s->arguments[0];
    file_kind kind = file_kind_of(path);
    if ((kind != FILE_SAFETENSORS && kind != FILE_UNKNOWN && kind != FILE_LINES &&
         kind != FILE_VECTORS) ||
        (strcmp(path, "-") == 0 && isatty(STDOUT_FILENO)))
        REFUSE("%s: an export is a safetensors file; name one, such as backup.safetensors", path);
    return export_to(s, path);
}
