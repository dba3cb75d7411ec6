#include "source.h"

#include <unistd.h>

static void show_reading(uint64_t done, uint64_t total)
{
    static const double DELAY = 0.25, INTERVAL = 0.1;
    static double due;
    static bool is_drawn;
    if (done == total) {
        fputs(is_drawn ? "\r\033[K" : "", stderr);
        due = 0;
        is_drawn = false;
    } else if (due == 0) {
        due = seconds_now() + DELAY;
    } else if (seconds_now() >= due) {
        bool is_known = total != WIRE_UNKNOWN_SIZE;
        fprintf(stderr, "\rreading: %s%s%s\033[K", size_phrase(done).text, is_known ? " of " : "",
                is_known ? size_phrase(total).text : "");
        due = seconds_now() + INTERVAL;
        is_drawn = true;
    }
}

file_hints source_hints(const session *s)
{
    bool has_header = session_option(s, OPTION_HEADER);
    bool lacks_header = session_option(s, OPTION_NO_HEADER);
    if (has_header && lacks_header)
        REFUSE("give either --header or --no-header");
    bool shows_progress = isatty(STDERR_FILENO) && !session_option(s, OPTION_QUIET);
    file_hints hints = session_hints(s);
    hints.text = (text_options){
        .columns = session_option(s, OPTION_COLUMNS),
        .ids = session_option(s, OPTION_IDS),
        .header = has_header     ? HEADER_PRESENT
                  : lacks_header ? HEADER_ABSENT
                                 : HEADER_UNSAID,
        .rounds = session_option(s, OPTION_ROUND),
        .note = complain,
        .progress = shows_progress ? show_reading : NULL,
    };
    return hints;
}
