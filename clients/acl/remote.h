/* The calling thread's last failure, and connections to the daemon. Thread-safe. */
#ifndef ACL_REMOTE_H
#define ACL_REMOTE_H

#include "acl/acl.h"

#include <scatterd/client.h>

typedef struct acl_message {
    char text[1024];
} acl_message;

__attribute__((format(printf, 1, 2))) void acl_set_message(const char *format, ...);

/* Sets the message and yields `code`. */
#define ACL_FAIL(code, ...) (acl_set_message(__VA_ARGS__), (code))

/* Lends a client. If none could be made, calls on it fail and say why. */
scd_client *acl_client_take(void);

/* Takes it back. Returns the aclnn code for `status`, and sets the message if that is a failure. */
aclnnStatus acl_client_return(scd_client *client, scd_status status);

/* Closes the idle clients, so that the environment is read anew. */
void acl_clients_close(void);

#endif
