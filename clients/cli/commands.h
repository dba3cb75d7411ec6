/* The commands. main.c has checked their options and the number of their arguments. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "session.h"

/* Prints the last reply, as it came for --json and otherwise as an outline without `omitted`. */
void print_reply(session *s, const char *omitted);

exit_status command_put(session *s);
exit_status command_get(session *s);
exit_status command_import(session *s);
exit_status command_export(session *s);
exit_status command_resize(session *s);
exit_status command_rename(session *s);
exit_status command_ls(session *s);
exit_status command_rm(session *s);
exit_status command_info(session *s);
exit_status command_promote(session *s);
exit_status command_standby(session *s);
exit_status command_ops(session *s);
exit_status command_plan(session *s);
exit_status command_run(session *s);
exit_status command_batch(session *s);
exit_status command_compare(session *s);
exit_status command_test(session *s);

#endif
