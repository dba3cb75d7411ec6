#include "support/testing.h"

#include <errno.h>
#include <ftw.h>
#include <time.h>

void unmet(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: required %s (errno: %s)\n", file, line, condition, strerror(errno));
    abort();
}

void assert_contains_at(const char *text, const char *part, const char *file, int line)
{
    if (text && strstr(text, part))
        return;
    print_error("expected \"%s\" in: %.2000s\n", part, text ? text : "(nothing)");
    _fail(file, line);
}

double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

void pause_for(double seconds)
{
    struct timespec time = {.tv_sec = (time_t)seconds};
    time.tv_nsec = (long)((seconds - (double)time.tv_sec) * 1e9);
    nanosleep(&time, NULL);
}

short_text short_format(const char *format, ...)
{
    short_text result;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    REQUIRE((size_t)length < sizeof result.text);
    return result;
}

short_text scratch_create(void)
{
    short_text folder = {"/tmp/scatterd-test-XXXXXX"};
    REQUIRE(mkdtemp(folder.text));
    return folder;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

void scratch_remove(const char *folder)
{
    REQUIRE(nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

void write_file(const char *path, const void *data, size_t size)
{
    FILE *file = fopen(path, "wb");
    REQUIRE(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}
