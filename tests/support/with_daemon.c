/*
 * with_daemon [NAME=VALUE]... PROGRAM [ARGUMENT]...
 *
 * Runs a program with SCATTERD_URL set to a fresh daemon, which alone gets the variables.
 */
#include "support/daemon.h"
#include "support/testing.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **words)
{
    const char *variables[16] = {0};
    int first = 1;
    for (; first < count && first < 16 && strncmp(words[first], "SCATTERD_", 9) == 0; first++)
        variables[first - 1] = words[first];
    REQUIRE(first < count);

    test_daemon daemon = daemon_start(variables);
    setenv("SCATTERD_URL", daemon.url, 1);
    pid_t program;
    int status;
    REQUIRE(posix_spawnp(&program, words[first], NULL, NULL, words + first, environ) == 0);
    REQUIRE(waitpid(program, &status, 0) == program);
    daemon_stop(&daemon);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
