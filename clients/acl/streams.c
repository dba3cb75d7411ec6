#include "streams.h"

#include "keeper.h"

#include <stdlib.h>

static struct {
    pthread_mutex_t lock;
    aclrtStream handle; /* NULL or stale until it is needed */
} default_stream = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void renew_stream(acl_object *object, scd_client *client)
{
    scd_stream_stat(client, ((acl_stream *)object)->remote);
}

static void clear_stream(acl_object *object)
{
    acl_stream *stream = (acl_stream *)object;
    scd_client *client = acl_client_take();
    scd_stream_destroy(client, stream->remote);
    acl_client_return(client, SCD_OK);
    pthread_mutex_destroy(&stream->lock);
}

static const acl_kind streams = {renew_stream, clear_stream};

aclError aclrtCreateStream(aclrtStream *stream)
{
    if (!stream)
        return ACL_FAIL(ACL_ERROR_INVALID_PARAM, "stream is NULL");
    *stream = NULL;
    aclnnStatus code = acl_keeper_start(NULL);
    if (code != ACLNN_SUCCESS)
        return code;
    acl_stream *made = calloc(1, sizeof *made);
    if (!made)
        return ACL_FAIL(ACL_ERROR_BAD_ALLOC, "out of host memory");
    scd_client *client = acl_client_take();
    code = acl_client_return(client, scd_stream_create(client, &made->remote));
    if (code != ACLNN_SUCCESS) {
        free(made);
        return code;
    }
    made->object.kind = &streams;
    pthread_mutex_init(&made->lock, NULL);
    *stream = acl_register(&made->object);
    return *stream ? ACL_SUCCESS : ACL_ERROR_BAD_ALLOC;
}

/* NULL if it does not exist yet, or could not be made. */
static acl_stream *find_default(bool create)
{
    pthread_mutex_lock(&default_stream.lock);
    acl_object *object = acl_find(&streams, default_stream.handle);
    if (!object && create && aclrtCreateStream(&default_stream.handle) == ACL_SUCCESS)
        object = acl_find(&streams, default_stream.handle);
    pthread_mutex_unlock(&default_stream.lock);
    return (acl_stream *)object;
}

static aclnnStatus no_such_stream(aclrtStream handle)
{
    return ACL_FAIL(ACLNN_ERR_PARAM_INVALID, "stream is %p, which was destroyed or never created",
                    handle);
}

aclnnStatus acl_stream_enter(aclrtStream handle, acl_stream **stream)
{
    *stream = handle ? (acl_stream *)acl_find(&streams, handle) : find_default(true);
    if (!*stream)
        return handle ? no_such_stream(handle) : ACLNN_ERR_RUNTIME_ERROR;
    pthread_mutex_lock(&(*stream)->lock);
    return ACLNN_SUCCESS;
}

void acl_stream_leave(acl_stream *stream)
{
    pthread_mutex_unlock(&stream->lock);
    acl_release(&stream->object);
}

void acl_stream_drain(acl_stream *stream)
{
    if (!stream->busy)
        return;
    scd_client *client = acl_client_take();
    scd_status status = scd_stream_synchronize(client, stream->remote);
    snprintf(stream->message.text, sizeof stream->message.text, "%s",
             scd_last_reply(client)->message);
    stream->failure = acl_client_return(client, status);
    stream->busy = false;
}

void acl_drain_default_stream(void)
{
    acl_stream *stream = find_default(false);
    if (!stream)
        return;
    pthread_mutex_lock(&stream->lock);
    acl_stream_drain(stream);
    acl_stream_leave(stream);
}

aclError aclrtSynchronizeStream(aclrtStream stream)
{
    acl_stream *entered;
    aclnnStatus code = acl_stream_enter(stream, &entered);
    if (code != ACLNN_SUCCESS)
        return code;
    acl_stream_drain(entered);
    if (entered->failure != ACLNN_SUCCESS)
        code = ACL_FAIL(entered->failure, "%s", entered->message.text);
    entered->failure = ACLNN_SUCCESS;
    acl_stream_leave(entered);
    return code;
}

/* Moves the stream's failure into `context`, unless that is NULL or has one already. */
static void wait_for(acl_object *object, void *context)
{
    if (object->kind != &streams)
        return;
    acl_stream *stream = (acl_stream *)object;
    aclError *first_failure = context;
    pthread_mutex_lock(&stream->lock);
    acl_stream_drain(stream);
    if (first_failure && *first_failure == ACL_SUCCESS && stream->failure != ACLNN_SUCCESS) {
        *first_failure = ACL_FAIL(stream->failure, "%s", stream->message.text);
        stream->failure = ACLNN_SUCCESS;
    }
    pthread_mutex_unlock(&stream->lock);
}

aclError aclrtSynchronizeDevice(void)
{
    aclError code = ACL_SUCCESS;
    return acl_each_remote(wait_for, &code) ? code : ACL_ERROR_BAD_ALLOC;
}

aclError acl_drain_all_streams(void)
{
    return acl_each_remote(wait_for, NULL) ? ACL_SUCCESS : ACL_ERROR_BAD_ALLOC;
}

aclError aclrtDestroyStream(aclrtStream stream)
{
    acl_stream *entered;
    aclnnStatus code = stream ? acl_stream_enter(stream, &entered) : no_such_stream(stream);
    if (code != ACLNN_SUCCESS)
        return code;
    acl_stream_drain(entered);
    acl_unregister(&entered->object);
    acl_stream_leave(entered);
    return ACL_SUCCESS;
}
