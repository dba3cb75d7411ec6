#include "server/server.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { EXIT_USAGE = 2 };

static int complain(const wire_fault *fault, int status)
{
    fprintf(stderr, "scatterd: %s\n", fault->message);
    return status;
}

static int serve(const server_options *options)
{
    /* Blocked before any thread starts, so that only sigwait sees them. */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    wire_fault fault;
    server *daemon = server_start(options, &fault);
    if (!daemon)
        return complain(&fault, EXIT_FAILURE);
    printf("listening on %s\n", server_url(daemon));
    fflush(stdout);

    int received;
    while (sigwait(&signals, &received) == 0 && received == SIGHUP)
        server_reload(daemon);
    return server_stop(daemon) ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    server_options options;
    wire_fault fault;
    if (!options_parse(&options, (const char *const *)argv + (argc > 0),
                       (const char *const *)environ, &fault))
        return complain(&fault, EXIT_USAGE);
    if (options.help)
        options_print_help(stdout);
    else if (options.version)
        puts("scatterd " SCATTERD_VERSION);
    else
        return serve(&options);
    return EXIT_SUCCESS;
}
