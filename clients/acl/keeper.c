#include "keeper.h"

#include "registry.h"

#include <jansson.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { DEFAULT_TTL = 60, RENEWALS_PER_TTL = 4 };

static struct {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    pthread_t thread;
    _Atomic pid_t process; /* the one in which the thread runs, or 0 */
    atomic_bool stopping;
    double ttl;
} keeper = {.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};

static bool may_go_on(void *context, const scd_progress *progress)
{
    (void)context, (void)progress;
    return !keeper.stopping;
}

/* Executors and streams expire after a time of the daemon's choosing. */
static double shortest_life(scd_client *client)
{
    json_t *info = scd_info(client) ? NULL : json_loads(scd_last_reply(client)->text, 0, NULL);
    double expiry = json_number_value(json_object_get(json_object_get(info, "limits"), "expiry"));
    json_decref(info);
    return expiry > 0 && expiry < keeper.ttl ? expiry : keeper.ttl;
}

static bool rest(double seconds)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    int64_t nanoseconds = until.tv_nsec + (int64_t)(seconds * 1e9);
    until.tv_sec += nanoseconds / 1000000000;
    until.tv_nsec = nanoseconds % 1000000000;

    pthread_mutex_lock(&keeper.lock);
    while (!keeper.stopping &&
           pthread_cond_clockwait(&keeper.wake, &keeper.lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
    pthread_mutex_unlock(&keeper.lock);
    return !keeper.stopping;
}

static void renew(acl_object *object, void *client)
{
    if (!keeper.stopping)
        object->kind->renew(object, client);
}

static void *keep(void *client)
{
    double period = shortest_life(client) / RENEWALS_PER_TTL;
    while (rest(period))
        acl_each_remote(renew, client);
    scd_client_destroy(client);
    return NULL;
}

static aclnnStatus read_ttl(void)
{
    const char *text = getenv("SCATTERD_ACL_TTL");
    char *end = "";
    long seconds = text && *text ? strtol(text, &end, 10) : DEFAULT_TTL;
    if (*end || seconds < 1 || seconds > INT32_MAX)
        return ACL_FAIL(
            ACLNN_ERR_PARAM_INVALID,
            "SCATTERD_ACL_TTL is \"%s\", but must be a whole number of seconds from 1 on", text);
    keeper.ttl = (double)seconds;
    return ACLNN_SUCCESS;
}

static aclnnStatus launch(void)
{
    aclnnStatus code = read_ttl();
    if (code != ACLNN_SUCCESS)
        return code;
    scd_client_options options = {
        .size = sizeof options, .timeout = keeper.ttl / 2, .progress = may_go_on};
    scd_client *client;
    scd_status status = scd_client_create(&options, &client);
    if (status != SCD_OK)
        return acl_client_return(client, status);

    /* Signals must go to the program's own threads. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    keeper.stopping = false;
    int error = pthread_create(&keeper.thread, NULL, keep, client);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        scd_client_destroy(client);
        return ACL_FAIL(ACLNN_ERR_RUNTIME_ERROR, "cannot start a thread: %s", strerror(error));
    }
    keeper.process = getpid();
    return ACLNN_SUCCESS;
}

aclnnStatus acl_keeper_start(double *ttl)
{
    pthread_mutex_lock(&keeper.lock);
    aclnnStatus code = keeper.process ? ACLNN_SUCCESS : launch();
    if (ttl)
        *ttl = keeper.ttl;
    pthread_mutex_unlock(&keeper.lock);
    return code;
}

/* Also at exit, before the libraries that the thread uses are taken down. */
__attribute__((destructor)) void acl_keeper_stop(void)
{
    if (keeper.process != getpid())
        return;
    pthread_mutex_lock(&keeper.lock);
    keeper.stopping = true;
    pthread_cond_signal(&keeper.wake);
    pthread_mutex_unlock(&keeper.lock);
    pthread_join(keeper.thread, NULL);
    keeper.process = 0;
}
