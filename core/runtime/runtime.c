#include "runtime/runtime.h"

#include "base/alloc.h"
#include "base/cgroup.h"
#include "base/checked.h"
#include "base/sized.h"

const char *sc_version(void)
{
    return SCATTERD_VERSION;
}

static sc_status check_options(const sc_runtime_options *options, sc_error *error)
{
    sc_status status = sc_check_size(options, sizeof *options, "sc_runtime_options", error);
    if (status == SC_OK && options->workers > SC_MAX_WORKERS)
        return SC_FAIL(error, SC_ERR_INVALID, "workers", "workers is %u, but the most is %d",
                       options->workers, SC_MAX_WORKERS);
    return status;
}

static sc_runtime *new_runtime(const sc_runtime_options *options, const sc_machine *machine)
{
    sc_runtime *runtime = sc_allocate_zeroed(options->allocator, sizeof *runtime);
    if (!runtime)
        return NULL;
    if (options->allocator) {
        runtime->allocator_copy = *options->allocator;
        runtime->allocator = &runtime->allocator_copy;
    }
    runtime->machine = *machine;
    runtime->workers =
        options->workers ? options->workers : (unsigned)sc_min(sc_usable_cpus(), SC_MAX_WORKERS);
    runtime->pool = sc_pool_create(runtime->workers, options->background, runtime->allocator);
    if (runtime->pool)
        return runtime;
    sc_runtime_destroy(runtime);
    return NULL;
}

sc_status sc_runtime_create(const sc_runtime_options *options, sc_runtime **runtime,
                            sc_error *error)
{
    if (!runtime)
        return SC_FAIL(error, SC_ERR_MISSING, NULL, "the place for the runtime is NULL");
    *runtime = NULL;

    static const sc_runtime_options defaults = {.size = sizeof defaults};
    options = options ? options : &defaults;
    sc_machine machine;
    sc_status status = check_options(options, error);
    if (status == SC_OK)
        status = sc_machine_detect(&machine, options->isa, error);
    if (status != SC_OK)
        return status;

    *runtime = new_runtime(options, &machine);
    if (!*runtime)
        return SC_FAIL(error, SC_ERR_RESOURCE, NULL, "out of memory or threads for the workers");
    return SC_OK;
}

void sc_runtime_destroy(sc_runtime *runtime)
{
    if (!runtime)
        return;
    sc_pool_destroy(runtime->pool);
    while (runtime->registered) {
        sc_registration *first = runtime->registered;
        runtime->registered = first->next;
        sc_release(runtime->allocator, first);
    }
    sc_release(runtime->allocator, runtime);
}

unsigned sc_runtime_workers(const sc_runtime *runtime)
{
    return runtime->workers;
}

const char *sc_runtime_isa(const sc_runtime *runtime)
{
    return runtime->machine.kernels->isa;
}

void sc_runtime_submit(sc_runtime *runtime, sc_job *job)
{
    sc_pool_submit(runtime->pool, job);
}

void sc_runtime_parallel_for(sc_runtime *runtime, size_t count, sc_task_fn *task, void *argument)
{
    sc_pool_for(runtime->pool, runtime->workers, count, task, argument);
}

size_t sc_runtime_queued(const sc_runtime *runtime)
{
    return sc_pool_queued(runtime->pool);
}

double sc_runtime_busy_seconds(const sc_runtime *runtime)
{
    return sc_pool_busy_seconds(runtime->pool);
}
