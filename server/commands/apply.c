#include "server/commands/apply.h"

#include "server/commands/command.h"
#include "server/persist/replay.h"

typedef struct applying {
    st_command command;
    st_replay replay;
    wire_span items;
    uint64_t file_bytes;
} applying;

/* If it had to wait for a look-up, this may be an I/O thread. */
static st_pool place(st_command *command)
{
    const applying *self = (applying *)command;
    st_command_will_log(command, self->items.size);
    return command->waiting_since ? st_pool_or_inline(self->items.size + self->file_bytes)
                                  : ST_INLINE;
}

static void perform(st_command *command)
{
    applying *self = (applying *)command;
    st_replay_commit(&self->replay, &command->transaction, self->items);
}

static void finish(st_command *command, st_ready_queue *ready)
{
    st_replay_release(&((applying *)command)->replay);
    st_command_finish(command, ready);
}

bool st_record_apply(st_state *state, st_redo *redo, wire_span items, uint64_t file_bytes,
                     wire_fault *fault)
{
    static const st_command_kind kind = {place, perform, finish, .essential = true};
    static const st_caller leader = {0};
    st_result result;
    st_result_begin(state, &leader, &result);
    applying *self = st_command_create(state, &kind, sizeof *self, &result);
    if (self) {
        self->replay = (st_replay){redo, .keeps_keys = true, .fault = &result.fault};
        self->items = items;
        self->file_bytes = file_bytes;
        st_replay_claim(&self->replay, &self->command.transaction, items);
        st_command_start(&self->command);
        st_result_wait(&result);
    }
    if (result.fault.cause != WIRE_OK)
        *fault = result.fault;
    return result.fault.cause == WIRE_OK;
}
