#include "remote.h"

#include <pthread.h>
#include <stdarg.h>

enum { MOST_IDLE = 32 };

static _Thread_local acl_message recent;

/* The interface has no context argument, so what it remembers belongs to the process. */
static struct {
    pthread_mutex_t lock;
    scd_client *idle[MOST_IDLE];
    size_t count;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

void acl_set_message(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(recent.text, sizeof recent.text, format, arguments);
    va_end(arguments);
}

const char *aclGetRecentErrMsg(void)
{
    return recent.text;
}

static scd_client *take_idle(void)
{
    pthread_mutex_lock(&pool.lock);
    scd_client *client = pool.count > 0 ? pool.idle[--pool.count] : NULL;
    pthread_mutex_unlock(&pool.lock);
    return client;
}

scd_client *acl_client_take(void)
{
    scd_client *client = take_idle();
    if (!client)
        scd_client_create(NULL, &client);
    return client;
}

aclnnStatus acl_client_return(scd_client *client, scd_status status)
{
    const scd_reply *reply = scd_last_reply(client);
    aclnnStatus code = status;
    if (status != SCD_OK) {
        acl_set_message("%s", reply->message);
        if (!client || status < SCD_ERR_MISSING)
            code = ACLNN_ERR_RUNTIME_ERROR;
    }

    pthread_mutex_lock(&pool.lock);
    bool kept = reply->http != 0 && pool.count < MOST_IDLE;
    if (kept)
        pool.idle[pool.count++] = client;
    pthread_mutex_unlock(&pool.lock);
    if (!kept)
        scd_client_destroy(client);
    return code;
}

void acl_clients_close(void)
{
    for (scd_client *client = take_idle(); client; client = take_idle())
        scd_client_destroy(client);
}
