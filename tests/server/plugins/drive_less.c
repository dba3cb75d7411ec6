/* Calls Less in every way that the C client has, on the daemon at $SCATTERD_URL. */
#include <scatterd/client.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(scd_client *client, bool holds, int line)
{
    if (holds)
        return;
    fprintf(stderr, "%s:%d: %s\n", __FILE__, line, scd_last_reply(client)->message);
    exit(EXIT_FAILURE);
}

#define CHECK(condition) check(client, condition, __LINE__)

int main(void)
{
    scd_client *client;
    scd_status created = scd_client_create(NULL, &client);
    CHECK(created == SCD_OK);
    CHECK(scd_ops(client, "less") == SCD_OK && strstr(scd_last_reply(client)->text, "\"x2\""));

    const int64_t column[] = {2, 1};
    const int64_t row[] = {3};
    CHECK(scd_put(client, "x", scd_host(SC_INT32, 2, column, (int32_t[]){1, 5}), NULL) == SCD_OK);
    scd_input inputs[] = {{"x1", scd_stored("x")},
                          {"x2", scd_host(SC_INT32, 1, row, (int32_t[]){1, 2, 7})}};
    uint8_t y[6];
    scd_buffer buffer = {.data = y, .capacity = sizeof y};
    scd_op_call call = {sizeof call, "Less", inputs, 2, .out = scd_into(&buffer)};
    CHECK(scd_call(client, &call, NULL) == SCD_OK);
    CHECK(buffer.layout.dtype == SC_BOOL && memcmp(y, "\0\1\1\0\0\1", sizeof y) == 0);

    /* Both phases, on a stream, with a strided view, a plain number and a stored workspace. */
    inputs[0].operand = scd_view("x", SC_INT32, 2, (int64_t[]){3, 2}, (int64_t[]){0, 1}, 0);
    inputs[1].operand = scd_scalar(SC_INT32, &(int32_t){3});
    call.out = scd_stored("y");
    uint64_t size;
    scd_executor *executor;
    scd_stream *stream;
    CHECK(scd_call_get_workspace_size(client, &call, NULL, &size, &executor) == SCD_OK);
    CHECK(size >= 1024 && strcmp(scd_executor_describe(executor)->mode, "broadcast") == 0);
    CHECK(scd_put(client, "w", scd_filled(SC_UINT8, 1, &(int64_t){(int64_t)size}, NULL), NULL) ==
          SCD_OK);
    CHECK(scd_stream_create(client, &stream) == SCD_OK);
    CHECK(scd_execute(client, scd_stored("w"), size, executor, stream, NULL) == SCD_OK);
    CHECK(scd_stream_synchronize(client, stream) == SCD_OK);
    CHECK(scd_get(client, "y", &buffer, NULL) == SCD_OK &&
          memcmp(y, "\1\0\1\0\1\0", sizeof y) == 0);

    scd_executor_destroy(NULL, executor);
    CHECK(scd_stream_destroy(client, stream) == SCD_OK);
    scd_client_destroy(client);
    return EXIT_SUCCESS;
}
