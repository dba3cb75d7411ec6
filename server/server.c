#include "server/server.h"

#include "base/checked.h"
#include "server/api/routes.h"
#include "server/http/clock.h"
#include "server/memory/spill.h"
#include "server/net/acceptor.h"
#include "server/plugins/plugins.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    LAST_REPLIES_MS = 500,  /* past the grace period, for the refusals to reach their clients */
    LAST_RECORDS_MS = 2000, /* for the followers to fetch them */
    OLD_COPY_MS = 5000,     /* for the requests that use it, while all others get 503 */
    SPARE_DESCRIPTORS = 64,
};

struct server {
    server_options options;
    http_service service;
    http_listener listener;
    http_transport *transport;
    http_acceptor acceptor;
    plugin_set plugins;
    st_durability durability;
};

/* Raises the limit on descriptors as far as needed, or else lowers the one on connections. */
static void fit_descriptors(server *daemon)
{
    server_options *options = &daemon->options;
    uint64_t overhead = TRANSPORT_SURPLUS + SPARE_DESCRIPTORS + 2 * options->io_threads;
    uint64_t needed = options->max_connections + overhead;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= needed)
        return;
    limit.rlim_cur = needed < limit.rlim_max ? needed : limit.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur == needed)
        return;
    options->max_connections =
        limit.rlim_cur > 2 * overhead ? limit.rlim_cur - overhead : limit.rlim_cur / 2;
    log_line(&daemon->service.log, LOG_WARNING,
             "only %" PRIu64 " files may be open, so --max-connections is %" PRIu64,
             (uint64_t)limit.rlim_cur, options->max_connections);
}

static bool create_state(server *daemon, wire_fault *fault)
{
    const server_options *options = &daemon->options;
    http_service *service = &daemon->service;
    st_limits limits = {
        .memory = options->max_memory,
        .tensors = options->max_tensors,
        .executors = options->max_executors,
        .streams = options->max_streams,
        .queued = options->max_queued,
        .work = options->max_work,
        .idle_seconds = (double)options->expiry_ms / 1000,
        .key_bytes = options->idempotency_memory,
        .key_ttl_ms = options->idempotency_ttl_ms,
    };
    service->state = st_state_create(&limits, (unsigned)options->workers, fault);
    if (!service->state)
        return false;
    const char *folder = options->data_dir ? options->data_dir : st_spill_temporary_folder();
    st_spill_configure(st_memory_spill(st_state_memory(service->state)), folder,
                       2 * options->max_memory);
    if (!folder)
        log_line(&service->log, LOG_WARNING,
                 "neither $TMPDIR nor /var/tmp is a disk that can be written to, so a download "
                 "is cut off if writers leave no memory for its old contents");
    return true;
}

static bool parse_durability(const char *text, st_durability *durability, wire_fault *fault)
{
    static const char *const names[] = {[ST_DURABILITY_SNAPSHOT] = "snapshot",
                                        [ST_DURABILITY_LAZY] = "lazy",
                                        [ST_DURABILITY_SYNC] = "sync"};
    for (*durability = 0; *durability < SC_COUNT_OF(names); ++*durability)
        if (strcmp(text, names[*durability]) == 0)
            return true;
    return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                     "--durability is \"%s\", but must be sync, lazy or snapshot", text);
}

static bool configure(server *daemon, wire_fault *fault)
{
    const server_options *options = &daemon->options;
    http_service *service = &daemon->service;
    service->options = options;
    service->routes = api_routes;
    if (!listener_resolve(&daemon->listener, options->listen, fault) ||
        !parse_durability(options->durability, &daemon->durability, fault) ||
        !follower_check_options(options, fault))
        return false;
    if (!log_level_parse(options->log_level, &service->log.level))
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "--log-level is \"%s\", but must be error, warning, info or debug",
                         options->log_level);
    service->log.json = strcasecmp(options->log_format, "json") == 0;
    if (!service->log.json && strcasecmp(options->log_format, "text") != 0)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL,
                         "--log-format is \"%s\", but must be text or json", options->log_format);
    if (options->tls_cert && daemon->listener.reach == REACH_UNIX)
        return WIRE_FAIL(fault, WIRE_INVALID, NULL, "TLS is for TCP, not for a Unix socket");
    fit_descriptors(daemon);
    return access_init(&service->access, options, daemon->listener.reach, fault);
}

static bool start_listening(server *daemon, wire_fault *fault)
{
    http_service *service = &daemon->service;
    service->metrics = metrics_create(service->routes, st_state_runtime(service->state));
    if (!service->metrics)
        return WIRE_FAIL_MEMORY(fault, "the metrics");
    daemon->transport = transport_create(service, fault);
    return daemon->transport &&
           listener_open(&daemon->listener, daemon->options.tls_cert != NULL, fault) &&
           acceptor_start(&daemon->acceptor, &daemon->service, &daemon->listener, daemon->transport,
                          fault);
}

static bool load_plugins(server *daemon, wire_fault *fault)
{
    const char *folder = daemon->options.plugin_dir;
    if (!folder)
        return true;
    if (!plugins_load(&daemon->plugins, st_state_runtime(daemon->service.state), folder, fault))
        return false;
    log_line(&daemon->service.log, LOG_INFO, "operators loaded from %s: %zu", folder,
             daemon->plugins.count);
    return true;
}

static void log_snapshot(void *log, const st_snapshot_info *info, const wire_fault *fault)
{
    if (fault)
        log_line(log, LOG_ERROR, "the snapshot failed, and the last one stands: %s",
                 fault->message);
    else
        log_line(log, LOG_DEBUG, "snapshot of %" PRIu64 " tensors, %" PRIu64 " written in %.3f s",
                 info->tensors, info->written, info->seconds);
}

/*
 * The tensors are now ahead of the disk, so nothing may be answered or saved from them. Those who
 * wait lose their connections, which tells them rightly that their calls are in doubt.
 */
static void exit_for_log(void *log, const wire_fault *fault)
{
    log_line(log, LOG_ERROR, "the log failed, so the daemon stops: %s", fault->message);
    log_flush();
    _exit(EXIT_FAILURE);
}

/* A download goes on from its readers, but a slow upload has yet to look at the tensors. */
static void leave_old_copy(server *daemon)
{
    http_service *service = &daemon->service;
    service->phase = SERVICE_LOADING;
    for (uint64_t deadline_ms = clock_ms() + OLD_COPY_MS;; st_nap()) {
        size_t admitted = service->admitted; /* first, so that a request that ends is no mistake */
        if (admitted <= service->sending && st_state_drain(service->state, 0))
            return;
        if (clock_ms() >= deadline_ms)
            transport_cut(daemon->transport);
    }
}

/* On the follower's thread. */
static bool load_copy(void *context, const st_copy *copy, wire_fault *fault)
{
    server *daemon = context;
    http_service *service = &daemon->service;
    if (service->redo)
        leave_old_copy(daemon);
    bool is_loaded = st_snapshots_load_copy(service->snapshots, copy, fault);
    service->redo = st_snapshots_redo(service->snapshots);
    service->phase = service->redo ? SERVICE_READY : SERVICE_COPYING;
    return is_loaded;
}

static bool start_serving(server *daemon, wire_fault *fault)
{
    http_service *service = &daemon->service;
    const server_options *options = &daemon->options;
    bool follows = service->redo ? service->redo->follows : options->follow != NULL;
    if (options->follow && !follows)
        log_line(&service->log, LOG_WARNING,
                 "this folder has been promoted, so it leads in spite of --follow");
    follower_setup setup = {options,   &service->log, service->state, service->snapshots,
                            load_copy, daemon};
    if (follows && !(service->follower = follower_create(&setup, fault)))
        return false;
    service->phase = follows && !service->redo ? SERVICE_COPYING : SERVICE_READY;
    return !follows || follower_start(service->follower, fault);
}

/* The daemon already listens, so that a probe can tell a daemon that is loading from a dead one. */
static bool load_tensors(server *daemon, wire_fault *fault)
{
    http_service *service = &daemon->service;
    st_snapshot_options options = {.folder = daemon->options.data_dir,
                                   .interval = (double)daemon->options.snapshot_interval_ms / 1000,
                                   .report = log_snapshot,
                                   .durability = daemon->durability,
                                   .new_id = strtoull(st_state_instance(service->state), NULL, 16),
                                   .failed = exit_for_log,
                                   .context = &service->log,
                                   .follows = daemon->options.follow != NULL,
                                   .is_named = daemon->options.follow_as != NULL,
                                   .standby = daemon->options.standby};
    if (!options.folder && options.durability != ST_DURABILITY_SNAPSHOT)
        log_line(&service->log, LOG_WARNING, "--durability keeps nothing without --data-dir");
    if (!options.folder)
        return true;
    service->snapshots = st_snapshots_open(st_state_store(service->state), &options, fault);
    if (!service->snapshots)
        return false;
    service->redo = st_snapshots_redo(service->snapshots);
    const char *standby = daemon->options.standby;
    if (standby && service->redo && !service->redo->follows &&
        strcmp(standby, st_lineage_role(&service->redo->lineage).standby) != 0)
        log_line(&service->log, LOG_WARNING,
                 "the standby is not \"%s\": --standby acts only on a new folder, so use PUT "
                 "/v1/standby",
                 standby);
    log_line(&service->log, LOG_INFO, "tensors loaded from %s: %" PRIu64, options.folder,
             st_state_stats(service->state).tensors);
    return true;
}

static void destroy(server *daemon)
{
    acceptor_stop(&daemon->acceptor);
    listener_close(&daemon->listener);
    transport_destroy(daemon->transport);
    follower_destroy(daemon->service.follower);
    metrics_destroy(daemon->service.metrics);
    st_snapshots_close(daemon->service.snapshots);
    st_state_destroy(daemon->service.state);
    plugins_unload(&daemon->plugins);
    access_release(&daemon->service.access);
    free(daemon);
}

/*
 * jansson 2.14 ignores a failed allocation while it reads a token: it drops that byte, which may
 * change a name or lose a closing quote. So it waits instead. --max-envelope bounds what it asks.
 */
static void *allocate_patiently(size_t size)
{
    void *block;
    while (!(block = malloc(size)))
        st_nap();
    return block;
}

server *server_start(const server_options *options, wire_fault *fault)
{
    server *daemon = calloc(1, sizeof *daemon);
    if (!daemon) {
        wire_fault_set(fault, WIRE_NO_SPACE, NULL, "the system is out of memory");
        return NULL;
    }
    daemon->options = *options;
    json_set_alloc_funcs(allocate_patiently, free);
    if (!configure(daemon, fault) || !create_state(daemon, fault) || !load_plugins(daemon, fault) ||
        !start_listening(daemon, fault) || !load_tensors(daemon, fault) ||
        !start_serving(daemon, fault)) {
        destroy(daemon);
        return NULL;
    }
    sc_runtime *runtime = st_state_runtime(daemon->service.state);
    log_line(&daemon->service.log, LOG_INFO,
             "scatterd %s is %s: %u workers (%s), %" PRIu64 " MiB of memory", sc_version(),
             daemon->service.phase == SERVICE_READY ? "ready" : "copying its leader",
             sc_runtime_workers(runtime), sc_runtime_isa(runtime), options->max_memory >> 20);
    return daemon;
}

const char *server_url(const server *daemon)
{
    return daemon->listener.url;
}

st_state *server_state(const server *daemon)
{
    return daemon->service.state;
}

void server_reload(server *daemon)
{
    http_service *service = &daemon->service;
    size_t count;
    wire_fault fault;
    if (access_reload(&service->access, &count, &fault))
        log_line(&service->log, LOG_INFO, "tokens read again: %zu", count);
    else
        log_line(&service->log, LOG_ERROR, "the old tokens stay: %s", fault.message);
}

/* Waits until every admitted request is answered and every stream is empty. */
static bool settle(server *daemon, uint64_t milliseconds)
{
    uint64_t deadline_ms = clock_ms() + milliseconds;
    while (daemon->service.admitted > 0 || !st_state_drain(daemon->service.state, 0)) {
        if (clock_ms() >= deadline_ms)
            return false;
        st_nap();
    }
    return true;
}

static bool drain(server *daemon)
{
    http_service *service = &daemon->service;
    follower_stop(service->follower);
    if (service->phase == SERVICE_COPYING)
        return true;
    service->phase = SERVICE_DRAINING;
    log_line(&service->log, LOG_INFO, "draining");
    if (settle(daemon, daemon->options.grace_ms))
        return true;
    log_line(&service->log, LOG_WARNING, "the grace period is over: dropping the work that waits");
    st_state_cancel(service->state);
    while (!st_state_drain(service->state, 1)) /* a kernel cannot be stopped half-way */
        log_line(&service->log, LOG_INFO, "waiting for running calls");
    settle(daemon, LAST_REPLIES_MS);
    return false;
}

/* The next start sweeps the log that they would need. */
static void await_followers(st_redo *redo)
{
    uint64_t deadline_ms = clock_ms() + LAST_RECORDS_MS;
    while (redo && st_followers_oldest(&redo->followers) < st_wal_end(redo->wal) &&
           clock_ms() < deadline_ms)
        st_nap();
}

bool server_stop(server *daemon)
{
    bool clean = drain(daemon);
    bool saved = st_snapshots_stop(daemon->service.snapshots);
    if (!clean && daemon->service.snapshots)
        settle(daemon, LAST_REPLIES_MS); /* a request for a snapshot is answered only now */
    await_followers(daemon->service.redo);
    destroy(daemon);
    return clean && saved;
}
