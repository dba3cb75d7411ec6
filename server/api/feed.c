/* What a leader serves to its followers: see follow/protocol.h. */
#include "base/alloc.h"
#include "base/checked.h"
#include "server/api/common.h"
#include "server/api/download.h"
#include "server/api/routes.h"
#include "server/common/clock.h"
#include "server/follow/protocol.h"
#include "server/persist/standby.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#define PATIENCE (ST_SECOND / 2) /* for records to come */

enum { RECENT = 32 << 20 }; /* so much of the log's end is in the page cache */

/* Replies */

typedef struct excerpt {
    const sc_allocator *allocator;
    int file;
    uint64_t offset, left;
} excerpt;

static int64_t pull(void *context, void *out, size_t capacity)
{
    excerpt *self = context;
    int64_t size = sc_min((int64_t)capacity, (int64_t)self->left);
    if (pread(self->file, out, (size_t)size, (off_t)self->offset) != size)
        return -1;
    self->offset += (uint64_t)size;
    self->left -= (uint64_t)size;
    return size;
}

static void close_excerpt(void *context)
{
    excerpt *self = context;
    close(self->file);
    sc_release(self->allocator, self);
}

static bool answer_bytes(http_request *request)
{
    request->reply.status = 200;
    request->reply.media_type = wire_format_media_type(WIRE_FORMAT_RAW);
    return true;
}

/* What may have to come from the disk is read in a pool. With WIRE_UNKNOWN_SIZE it is all. */
static bool answer_with(http_request *request, const char *path, st_stretch part, bool is_cached)
{
    uint64_t size = part.size;
    const st_folder *folder = &request->service->redo->folder;
    struct stat status = {.st_size = (off_t)size};
    int file = openat(folder->root, path, O_RDONLY | O_CLOEXEC);
    if (file < 0 && errno == ENOENT)
        return WIRE_FAIL(&request->fault, WIRE_NOT_FOUND, NULL, "%s has gone", path);
    if (file < 0)
        return st_folder_fail(folder, path, "be opened", &request->fault);
    if (size == WIRE_UNKNOWN_SIZE)
        fstat(file, &status);
    size = (uint64_t)status.st_size;
    excerpt *source = sc_allocate(&request->output.allocator, sizeof *source);
    if (!source) {
        close(file);
        return WIRE_FAIL_MEMORY(&request->fault, "the reply");
    }
    *source = (excerpt){&request->output.allocator, file, part.offset, size};
    request->reply.source =
        (reply_source){pull, close_excerpt, source, size, !is_cached, .is_urgent = true};
    return download_buffer_if_small(request, size)
               ? answer_bytes(request)
               : st_folder_fail(folder, path, "be read", &request->fault);
}

/* It goes on while the daemon drains, so that followers get the last records. */
static bool check_feed(http_request *request, bool writes)
{
    reply_header(&request->reply, FOLLOW_FORMAT, ST_FORMAT);
    if (!st_caller_may_use_all(&request->caller, writes, writes ? "--follow-as" : "a follower",
                               &request->fault) ||
        !api_check_leads(request, "be followed"))
        return false;
    request_leave(request);
    return true;
}

/* Files */

static bool open_file(http_request *request)
{
    st_redo *redo = request->service->redo;
    const char *name = request->subject;
    const st_stretch whole = {.size = WIRE_UNKNOWN_SIZE};
    st_file_name file;
    if ((st_file_name_parse(ST_TENSORS, name, &file) || st_file_name_parse(ST_LOG, name, &file)) &&
        file.kind <= ST_FILE_BODY)
        return answer_with(request, st_file_path_of(file.kind, file.name, file.number).text, whole,
                           false);
    if (strcmp(name, ST_MANIFEST) != 0)
        return WIRE_FAIL(&request->fault, WIRE_NOT_FOUND, NULL, "there is no file \"%s\"",
                         wire_shown(name).text);
    if (!answer_with(request, ST_MANIFEST, whole, false))
        return false;
    reply_number(&request->reply, FOLLOW_END, st_wal_end(redo->wal));
    reply_number(&request->reply, FOLLOW_BYTES, st_store_stats_of(redo->store).durable_bytes);
    return true;
}

bool api_log_file(http_request *request)
{
    return check_feed(request, false) && request_offload(request, ST_POOL_SHORT, open_file);
}

/* Records */

typedef struct reporting {
    st_follower follower;
    st_level level; /* as far as it may have the log */
} reporting;

static bool read_id(http_request *request, const char *name, uint64_t *id)
{
    const char *text = request_parameter(request, name);
    return (text && strlen(text) == 16 && st_hex_parse(text, id)) ||
           WIRE_FAIL(&request->fault, WIRE_INVALID, name, "%s must be 16 hexadecimal digits", name);
}

static bool read_follower(http_request *request, st_follower *sender)
{
    const char *name = request_parameter(request, "name");
    const char *phase = request_parameter(request, "phase");
    sender->has_flushed = !request_parameter(request, "records");
    while (phase && sender->phase < ST_FOLLOWER_PHASES &&
           strcmp(phase, st_follower_phases[sender->phase]) != 0)
        sender->phase++;
    if (sender->phase == ST_FOLLOWER_PHASES)
        return wire_fail_unknown(&request->fault, "phase", phase, st_follower_phases,
                                 ST_FOLLOWER_PHASES);
    if (name && st_follower_name_check(name, "name", &request->fault))
        stpcpy(sender->name, name);
    return (!name || sender->name[0]) && read_id(request, "follower", &sender->id) &&
           (sender->id || WIRE_FAIL(&request->fault, WIRE_INVALID, "follower", "follower is 0")) &&
           read_id(request, "history", &sender->history) &&
           api_read_count(request, "position", &sender->position);
}

static bool check_history(http_request *request, const st_follower *sender)
{
    st_redo *redo = request->service->redo;
    return (sender->phase == ST_COPYING && sender->position == 0) ||
           st_lineage_includes(&redo->lineage, st_wal_reached(redo->wal, ST_FLUSHED),
                               sender->history, sender->position) ||
           WIRE_FAIL(&request->fault, WIRE_CONFLICT, "history",
                     "the follower has changes that this leader lacks (history %016" PRIx64
                     " up to %" PRIu64 "): the leader was wiped, restored or replaced, or the "
                     "follower once led. It keeps its tensors; to give them up, empty its folder",
                     sender->history, sender->position);
}

static bool answer_records(http_request *request)
{
    const reporting *self = request->work;
    st_wal *wal = request->service->redo->wal;
    uint64_t from = self->follower.position, end = st_wal_reached(wal, self->level);
    reply_number(&request->reply, FOLLOW_END, end);
    st_stretch found;
    if (end <= from || self->follower.has_flushed)
        return answer_bytes(request);
    if (!st_wal_find(wal, from, end, &found))
        return WIRE_FAIL(&request->fault, WIRE_NOT_FOUND, NULL,
                         "the log at position %" PRIu64 " has gone", from);
    return answer_with(request, st_segment_path(found.number).text, found, end - from <= RECENT);
}

static bool hear(http_request *request)
{
    reporting *self = request->work;
    st_redo *redo = request->service->redo;
    self->level = st_standby_hear(redo, &self->follower) ? ST_FLUSHED : ST_SHARED;
    uint64_t deadline = self->follower.has_flushed ? 0 : st_now() + PATIENCE;
    return st_followers_note(&redo->followers, &self->follower, &request->fault) &&
           request_wait(request, self->level, self->follower.position + 1, deadline,
                        answer_records);
}

static bool bind_standby(http_request *request)
{
    const reporting *self = request->work;
    return st_standby_bind(request->service->redo, &self->follower, &request->fault) &&
           hear(request);
}

bool api_log(http_request *request)
{
    reporting *self = request_attach(request, sizeof *self, NULL);
    if (!self || !check_feed(request, request_parameter(request, "name") != NULL) ||
        !api_check_no_fields(request) || !read_follower(request, &self->follower) ||
        !check_history(request, &self->follower))
        return false;
    request->effect = EFFECT_NONE;
    return st_standby_awaits(request->service->redo, &self->follower)
               ? request_offload(request, ST_POOL_SHORT, bind_standby)
               : hear(request);
}
