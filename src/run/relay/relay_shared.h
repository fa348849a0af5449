/* The memory and the messages that the processes of `gpuwhy run` share.
 *
 * The relay is the job's parent. It forwards signals and the exit status, and does nothing that
 * could block on the driver or a disk. The copiers forward the output. The supervisor does
 * everything else, and may be stopped or killed at any time. So the others never wait for it
 * without a timeout, and pass it the output through shared memory. */
#pragma once

#include <pthread.h>
#include <signal.h>

#include "base/buf.h"
#include "model/evidence.h"

#define OUTPUT_TAIL_BYTES MIB
#define OUTPUT_MAX_SWITCHES 16384
/* The job waits this long for the guard of --guard-memory. */
#define GUARD_START_TIMEOUT_S 30.0

/* When one signal arrived, by the monotonic clock. */
struct signal_times {
    int64_t got_ms;     /* when the supervisor last got it from a process */
    int64_t matched_ms; /* the last of those that the relay has matched with one of its own */
};

/* How a run ended, for the decision to start it again. */
struct attempt_end {
    bool was_asked_to_end; /* by a signal to the relay, or to the job from the terminal */
    bool lost_supervisor;  /* while the job ran, so the rest is not known */
    /* The rest is from the supervisor. */
    char verdict[48];           /* a finding's id, or empty */
    bool was_stopped;           /* by gpuwhy, so it has failed even if it exits with 0 */
    bool was_asked_to_save;     /* for a fault of the machine, with --checkpoint-signal */
    bool quit_when_asked;       /* it then exited, so it has not finished even if its status is 0 */
    bool has_hung, is_diverged; /* and was stopped for that */
    bool saw_sigkill;           /* to the job, or to one of its ranks */
    struct gpu_id gpus[EVIDENCE_MAX_GPUS];
    size_t gpu_count;
    struct {
        int pid;
        double start_ticks;
    } survivors[256]; /* the job's processes that still run, parents first */
    size_t survivor_count;
};

struct relay_shared {
    bool announces_end; /* set by the supervisor, which then needs longer after a success */
    bool saw_saving; /* set by the supervisor while a job that it is stopping writes; see relay.c */
    pid_t relay_pid, job_pid;
    uint64_t output_bytes; /* in total; the last of them are in the ring buffer `tail` */
    int is_blocked[2];     /* for each stream: its reader is not taking what the job wrote */
    bool output_is_shared; /* other users may write to it, so its text must never end the job */
    pthread_mutex_t output_lock; /* between the copiers */
    struct signal_times signals[NSIG];
    struct attempt_end end;
    /* A ring buffer of the offsets at which the output switched between the two streams. */
    uint64_t switch_count, switches[OUTPUT_MAX_SWITCHES];
    char tail[OUTPUT_TAIL_BYTES];
};

/* Maps it as shared memory, for munmap() to release. NULL on failure. */
struct relay_shared *relay_shared_new(void);
/* Either copier may add, up to the size of the tail at a time. */
void relay_shared_add_output(struct relay_shared *shared, bool is_stderr, struct str bytes);
uint64_t relay_shared_output_bytes(const struct relay_shared *shared);
/* Replaces the contents of `out` with the end of the output, and returns it. A line that the other
 * stream interrupted is joined again, at the position of its last piece. */
struct str relay_shared_tail(const struct relay_shared *shared, size_t max_bytes, struct buf *out);

/* The messages on the sockets between them: a letter, then text. */
enum message_kind {
    MESSAGE_NONE,           /* the other side has gone */
    MESSAGE_VARIABLE = 'v', /* NAME=value, for the job; or NAME, to remove it */
    MESSAGE_LEASE = 'c',    /* with a descriptor, for the job to keep open */
    MESSAGE_LOCK = 'k',     /* with a descriptor, for the relay to keep open */
    MESSAGE_GUARDED = 'w',  /* the guard of --guard-memory is watching, or has failed to start */
    MESSAGE_SAVED = 's',    /* the run's record is on disk */
    MESSAGE_GO = 'g',       /* with the names of the leased GPUs */
    MESSAGE_PRINT = 't',    /* for standard error */
    MESSAGE_DONE = 'd',     /* the relay can stop waiting */
    MESSAGE_ENDED = 'e',    /* to the supervisor, with the job's status; or from a copier */
    MESSAGE_DRAIN = 'f',    /* to a copier */
};

#define MESSAGE_MAX_BYTES (32 * KIB)

struct message {
    enum message_kind kind;
    int fd; /* or -1 */
    char text[MESSAGE_MAX_BYTES + 1];
};

/* Longer text goes as several messages. `fd` may be -1. A closed socket is ignored. */
void message_send(int socket_fd, enum message_kind kind, struct str text, int fd);
void message_receive(int socket_fd, struct message *message);
