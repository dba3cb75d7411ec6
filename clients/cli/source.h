/* Reading the files that a command names, with the options for text and a line of progress. */
#ifndef CLI_SOURCE_H
#define CLI_SOURCE_H

#include "session.h"

/* session_hints, and what the options say of text. Quits if they contradict each other. */
file_hints source_hints(const session *s);

#endif
