/* The clock of the C drivers. Times are in windows since the harness released the driver. */
#pragma once

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

struct pace {
    double window;
    double released;
};

static inline double pace_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

/* Says that the driver is ready, and waits for the line that releases it. */
static inline struct pace pace_ready(void)
{
    const char *window = getenv("FIELD_WINDOW");
    if (!window)
        errx(1, "FIELD_WINDOW is not set");
    puts("ready");
    fflush(stdout);
    if (getchar() == EOF)
        errx(1, "never released");
    return (struct pace){.window = atof(window), .released = pace_seconds()};
}

/* Waits until `time`. A driver that is over an eighth of a window late no longer plays its scene, so it fails. */
static inline void pace_until(struct pace pace, double time)
{
    double due = pace.released + time * pace.window;
    double wait = due - pace_seconds();
    if (wait > 0)
        usleep(wait * 1e6);
    double late = pace_seconds() - due;
    if (late > pace.window / 8)
        errx(1, "%.1f s behind its schedule", late);
}
