/* The start and end of a program's use of the daemon. */
#include "keeper.h"
#include "memory.h"
#include "streams.h"

#include <inttypes.h>

static atomic_bool initialized;

static aclError check_daemon(void)
{
    scd_client *client = acl_client_take();
    aclError code = acl_client_return(client, scd_info(client));
    if (code != ACL_SUCCESS)
        acl_clients_close();
    return code;
}

aclError aclInit(const char *configPath)
{
    (void)configPath;
    aclError code = check_daemon();
    if (code == ACL_SUCCESS && atomic_exchange(&initialized, true))
        return ACL_FAIL(ACL_ERROR_REPEAT_INITIALIZE, "aclInit has been called before");
    return code;
}

static void unregister(acl_object *object, void *context)
{
    (void)context;
    acl_unregister(object);
}

aclError aclFinalize(void)
{
    aclError code = acl_drain_all_streams();
    acl_keeper_stop();
    acl_memory_forget();
    if (!acl_each_remote(unregister, NULL))
        code = ACL_ERROR_BAD_ALLOC;
    acl_clients_close();
    initialized = false;
    return code;
}

static bool is_device(int32_t number)
{
    return number >= 0 ||
           ACL_FAIL(false, "deviceId is %" PRId32 ", but must not be negative", number);
}

aclError aclrtSetDevice(int32_t deviceId)
{
    return is_device(deviceId) ? check_daemon() : ACL_ERROR_INVALID_PARAM;
}

aclError aclrtResetDevice(int32_t deviceId)
{
    return is_device(deviceId) ? acl_drain_all_streams() : ACL_ERROR_INVALID_PARAM;
}

aclError aclrtCtxSetSysParamOpt(aclSysParamOpt opt, int64_t value)
{
    (void)opt, (void)value;
    return ACL_SUCCESS;
}
