/* The helpers that query the GPU drivers. Each GPU has its own thread, so that one that does not
 * respond hides no other. */
#pragma once

#include <signal.h>

/* HELPER_WATCH sends these to its parent, to ask for an early sample. */
#define SAMPLER_STEP_SIGNAL SIGURG /* the power has stepped up */
#define SAMPLER_FAULT_SIGNAL SIGIO /* an Xid, or a lost GPU */

/* As the argument of HELPER_QUERY, it reads only the use and the holders of each GPU. As that of
 * HELPER_WATCH, it samples only once a second. */
#define DRIVER_HELPER_BRIEF "brief"

/* HELPER_WATCH tells this often which processes have used each GPU. */
#define DRIVER_SPAN_S 5.0
/* A span can include the load of a process that exited this long before its end. */
#define LOAD_LASTS_S (2 * DRIVER_SPAN_S)

void driver_query_serve(char **args);
void driver_watch_serve(char **args);
/* The arguments are a GPU's UUID, and the two times of collect_gpu_usage(). */
void driver_usage_serve(char **args);
