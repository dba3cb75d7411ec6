/*
 * The real daemon as a child process. Use these from the main thread: the daemon is killed when
 * the thread that started it ends, so that it never outlives a crashed test.
 */
#ifndef SUPPORT_DAEMON_H
#define SUPPORT_DAEMON_H

#include <stdbool.h>
#include <sys/types.h>

typedef struct test_daemon {
    pid_t pid;
    char url[160]; /* from its ready line */
    int output;
    int log;
} test_daemon;

/*
 * `arguments` ends with NULL. A leading NAME=VALUE is a variable; the test's own SCATTERD_ ones are
 * not passed on. It listens on 127.0.0.1, port 0, unless told otherwise.
 */
test_daemon daemon_spawn(const char *const *arguments);

/* Waits for the ready line. False if the daemon ended without one. */
bool daemon_ready(test_daemon *daemon);

/* Both of the above. Ends the test program if the daemon does not come up. */
test_daemon daemon_start(const char *const *arguments);

#define DAEMON_SPAWN(...) daemon_spawn((const char *const[]){__VA_ARGS__, NULL})
#define DAEMON_START(...) daemon_start((const char *const[]){__VA_ARGS__, NULL})

/* What it has written to standard error so far. The caller frees it. */
char *daemon_log(const test_daemon *daemon);

/*
 * Sends `signal` unless that is 0, and waits. Returns the exit status, or 128 plus the signal that
 * ended it. The whole log goes to *log, for the caller to free, unless that is NULL.
 */
int daemon_finish(test_daemon *daemon, int signal, char **log);

/*
 * SIGTERM. Any status but 0, as after a sanitizer's report, shows the log and ends the test
 * program: cmocka does not count a failure in a group's teardown.
 */
void daemon_stop(test_daemon *daemon);

#endif
