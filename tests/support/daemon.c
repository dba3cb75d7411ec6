#include "support/daemon.h"

#include "support/testing.h"

#include <ctype.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_WORDS = 512 };

typedef struct word_list {
    const char *words[MAX_WORDS];
    size_t count;
} word_list;

static void append(word_list *list, const char *word)
{
    REQUIRE(list->count + 1 < MAX_WORDS);
    list->words[list->count++] = word;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void compose(const char *const *arguments, word_list *command, word_list *variables)
{
    bool has_address = false;
    for (const char *const *word = arguments; *word; word++)
        has_address |= starts_with(*word, "--listen") || starts_with(*word, "SCATTERD_LISTEN=");

    for (; *arguments && isupper((unsigned char)**arguments); arguments++)
        append(variables, *arguments);
    for (char **variable = environ; *variable; variable++) {
        if (!starts_with(*variable, "SCATTERD_"))
            append(variables, *variable);
    }

    append(command, SCATTERD_PROGRAM);
    if (!has_address) {
        append(command, "--listen");
        append(command, "127.0.0.1:0");
    }
    for (; *arguments; arguments++)
        append(command, *arguments);
}

test_daemon daemon_spawn(const char *const *arguments)
{
    word_list command = {0};
    word_list variables = {0};
    compose(arguments, &command, &variables);

    int output[2];
    REQUIRE(pipe2(output, O_CLOEXEC) == 0);
    test_daemon daemon = {.output = output[0], .log = memfd_create("log", MFD_CLOEXEC)};
    REQUIRE(daemon.log >= 0 && fcntl(daemon.log, F_SETFL, O_APPEND) == 0);

    pid_t parent = getpid();
    daemon.pid = fork();
    REQUIRE(daemon.pid >= 0);
    if (daemon.pid == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
            dup2(output[1], STDOUT_FILENO) >= 0 && dup2(daemon.log, STDERR_FILENO) >= 0)
            execve(SCATTERD_PROGRAM, (char *const *)command.words, (char *const *)variables.words);
        _exit(127);
    }
    close(output[1]);
    return daemon;
}

bool daemon_ready(test_daemon *daemon)
{
    static const char greeting[] = "listening on ";
    char line[sizeof greeting - 1 + sizeof daemon->url];
    for (size_t used = 0; used < sizeof line; used++) {
        struct pollfd output = {.fd = daemon->output, .events = POLLIN};
        REQUIRE(poll(&output, 1, PATIENCE_SECONDS * 1000) == 1);
        if (read(daemon->output, &line[used], 1) != 1)
            return false;
        if (line[used] == '\n') {
            line[used] = '\0';
            REQUIRE(starts_with(line, greeting));
            memcpy(daemon->url, line + strlen(greeting), used + 1 - strlen(greeting));
            return true;
        }
    }
    return false;
}

static _Noreturn void give_up(const char *what, int status, char *log)
{
    fprintf(stderr, "scatterd %s, with status %d. Its log:\n%s", what, status, log);
    free(log);
    exit(EXIT_FAILURE);
}

test_daemon daemon_start(const char *const *arguments)
{
    test_daemon daemon = daemon_spawn(arguments);
    if (!daemon_ready(&daemon)) {
        char *log;
        int status = daemon_finish(&daemon, 0, &log);
        give_up("ended before it was ready", status, log);
    }
    return daemon;
}

char *daemon_log(const test_daemon *daemon)
{
    struct stat file;
    REQUIRE(fstat(daemon->log, &file) == 0);
    char *text = calloc((size_t)file.st_size + 1, 1);
    REQUIRE(text && pread(daemon->log, text, (size_t)file.st_size, 0) == file.st_size);
    return text;
}

int daemon_finish(test_daemon *daemon, int signal, char **log)
{
    REQUIRE(daemon->pid > 0 && kill(daemon->pid, signal) == 0);
    int status;
    for (double deadline = now() + PATIENCE_SECONDS; !waitpid(daemon->pid, &status, WNOHANG);) {
        if (now() > deadline)
            kill(daemon->pid, SIGKILL);
        pause_for(0.002);
    }
    if (log)
        *log = daemon_log(daemon);
    close(daemon->output);
    close(daemon->log);
    daemon->pid = 0;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void daemon_stop(test_daemon *daemon)
{
    char *log;
    int status = daemon_finish(daemon, SIGTERM, &log);
    if (status != 0)
        give_up("did not stop cleanly", status, log);
    free(log);
}
