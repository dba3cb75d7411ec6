/* GET /metrics: the counts of requests, and the daemon's state at this moment. */
#include "server/api/role.h"
#include "server/api/routes.h"
#include "server/http/request.h"

#include <inttypes.h>

static void write_work(wire_text *text, const http_service *service, const st_stats *stats)
{
    const sc_runtime *runtime = st_state_runtime(service->state);
    metrics_write_one(text, "requests_in_flight", "Admitted requests, this one included.",
                      (double)service->admitted);
    metrics_write_one(text, "queue_depth", "Calls that wait or run on a worker or a stream.",
                      (double)stats->queued);
    metrics_write_one(text, "stderr_lines_dropped_total", "Lines that standard error did not take.",
                      (double)log_dropped());
    metrics_write_one(text, "workers", "Threads that compute.", sc_runtime_workers(runtime));
    metrics_write_one(text, "worker_busy_seconds_total", "Time that the workers spent working.",
                      stats->busy_seconds);
    metrics_write_one(text, "kernels_total", "Calls that reached their kernel.",
                      (double)stats->calls);
    metrics_write_one(text, "inline_kernels_total", "Kernels too small to need a worker.",
                      (double)stats->inline_calls);
    metrics_write_one(text, "index_cache_hits_total", "Kernels that reused a prepared index.",
                      (double)stats->cache_hits);
}

static void write_store(wire_text *text, const st_stats *stats)
{
    metrics_write_one(text, "memory_used_bytes", "Tensors, workspaces and bodies in flight.",
                      (double)stats->memory.used);
    metrics_write_one(text, "memory_warm_bytes", "Freed pages that are kept for reuse.",
                      (double)stats->memory.warm);
    metrics_write_one(text, "memory_limit_bytes", "The value of --max-memory.",
                      (double)stats->memory.limit);
    metrics_write_one(text, "spill_bytes", "Old contents that are kept on disk for downloads.",
                      (double)stats->memory.spilled);
    metrics_write_one(text, "tensors", "Stored tensors.", (double)stats->tensors);
    metrics_write_one(text, "tensor_bytes", "The size of the stored tensors.",
                      (double)stats->tensor_bytes);
    metrics_write_one(text, "inserted_rows_total", "Rows that keyed tables have gained.",
                      (double)stats->inserted_rows);
    metrics_write_one(text, "evicted_rows_total", "Rows that they have lost to their max_rows.",
                      (double)stats->evicted_rows);
    metrics_write_one(text, "executors", "Executors that can still run.", (double)stats->executors);
    metrics_write_one(text, "streams", "Open streams.", (double)stats->streams);
    metrics_write_one(text, "expired_total", "Tensors, executors and streams that expired.",
                      (double)stats->expired);
    metrics_write_one(text, "downloads_cut_total",
                      "Downloads that neither memory nor disk had room for.",
                      (double)stats->downloads_cut);
}

static void write_snapshots(wire_text *text, st_snapshots *snapshots)
{
    st_snapshot_stats stats = st_snapshots_stats(snapshots);
    metrics_write_one(text, "snapshot_age_seconds", "Time since the last snapshot was finished.",
                      stats.age);
    metrics_write_one(text, "snapshot_stale", "1 if a tensor has changed since then.",
                      stats.changed);
    metrics_write_one(text, "snapshot_duration_seconds", "The time that it took.", stats.seconds);
    metrics_write_one(text, "snapshots_total", "Snapshots written.", (double)stats.succeeded);
    metrics_write_one(text, "snapshot_failures_total", "Snapshots that failed.",
                      (double)stats.failed);
}

static void write_log(wire_text *text, const http_service *service)
{
    st_wal_stats stats = st_wal_stats_of(service->redo->wal);
    st_snapshot_stats folder = st_snapshots_stats(service->snapshots);
    metrics_write_one(text, "log_bytes", "The log since the last checkpoint.",
                      (double)folder.log_bytes);
    metrics_write_one(text, "log_unflushed_bytes", "The part of it that is not yet on disk.",
                      (double)(stats.end - stats.flushed));
    metrics_write_one(text, "log_refusals_total", "Writes that the disk had no room for.",
                      (double)folder.refusals);
    metrics_write_one(text, "log_waits_total", "Writes that had to wait for a checkpoint.",
                      (double)folder.held_back);
    wire_text_add(text, "# HELP scatterd_log_flush_seconds The time of each flush of the log.\n"
                        "# TYPE scatterd_log_flush_seconds histogram\n");
    for (size_t i = 0; i < ST_FLUSH_BUCKETS; i++)
        wire_text_printf(text, "scatterd_log_flush_seconds_bucket{le=\"%g\"} %" PRIu64 "\n",
                         st_flush_bounds[i], stats.flushes_within[i]);
    wire_text_printf(text,
                     "scatterd_log_flush_seconds_bucket{le=\"+Inf\"} %" PRIu64 "\n"
                     "scatterd_log_flush_seconds_sum %.6f\n"
                     "scatterd_log_flush_seconds_count %" PRIu64 "\n",
                     stats.flushes, stats.flush_seconds, stats.flushes);
}

static void write_state(wire_text *text, const http_service *service)
{
    st_stats stats = st_state_stats(service->state);
    metrics_describe(text, "build_info", "The version, and the instruction set in use.");
    wire_text_printf(text, "scatterd_build_info{version=\"%s\",isa=\"%s\"} 1\n", sc_version(),
                     sc_runtime_isa(st_state_runtime(service->state)));
    write_work(text, service, &stats);
    write_store(text, &stats);
    if (service->snapshots)
        write_snapshots(text, service->snapshots);
    if (service->redo) {
        write_log(text, service);
        role_write_metrics(text, service);
    }
}

bool api_metrics(http_request *request)
{
    wire_text *text = &request->text;
    write_state(text, request->service);
    metrics_write(request->service->metrics, text);
    if (text->failed) { /* the gauges alone fit the arena, and show why memory is short */
        wire_text_release(text);
        write_state(text, request->service);
    }
    if (!request_answer(request, 200))
        return false;
    request->reply.media_type = "text/plain; version=0.0.4; charset=utf-8";
    return true;
}
