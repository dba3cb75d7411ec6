#include "server/common/log.h"
#include "server/common/outlet.h"
#include "server/server.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_USAGE = 2 };

static outlet standard_output = OUTLET_INITIALIZER(standard_output, STDOUT_FILENO, NULL);

static int complain(const wire_fault *fault, int status)
{
    char line[sizeof fault->message + sizeof "scatterd: \n"];
    log_verbatim(line, (size_t)sprintf(line, "scatterd: %s\n", fault->message));
    log_flush();
    return status;
}

static void announce(const char *url)
{
    char line[256];
    snprintf(line, sizeof line, "listening on %s\n", url);
    outlet_write(&standard_output, line, strlen(line));
}

/* A closed one would otherwise be given to a socket or a data file, and lines be written there. */
static void open_standard_descriptors(void)
{
    int file;
    do
        file = open("/dev/null", O_RDWR);
    while (file >= 0 && file <= STDERR_FILENO);
    close(file);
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
    open_standard_descriptors();

    wire_fault fault;
    server *daemon = server_start(options, &fault);
    if (!daemon)
        return complain(&fault, EXIT_FAILURE);
    announce(server_url(daemon));

    int received;
    while (sigwait(&signals, &received) == 0 && received == SIGHUP)
        server_reload(daemon);
    bool clean = server_stop(daemon);
    log_flush();
    return clean ? EXIT_SUCCESS : EXIT_FAILURE;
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
