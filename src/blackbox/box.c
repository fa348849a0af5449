#include "blackbox/box.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "os/file_server.h"
#include "os/safe_fs.h"

#define NOTES_BYTES (2 * MIB)
#define STAGES_BYTES (8 * MIB)
#define HEARD_BYTES (6 * MIB)
#define SIZE_PARTS 32

static const struct {
    const char *file;
    unsigned personal_parts, shared_parts;
} layout[RING_COUNT] = {
    [RING_RECENT] = {"recent", 12, 8},       [RING_SUMMARIES] = {"summaries", 12, 4},
    [RING_INCIDENTS] = {"incidents", 4, 10}, [RING_FAULTS] = {"faults", 2, 4},
    [RING_SHORTAGES] = {"shortages", 2, 2},  [RING_PRIVATE] = {"private", 0, 4},
    [RING_NOTES] = {"notes", 0, 0},          [RING_STAGES] = {"stages", 0, 0},
    [RING_HEARD] = {"heard", 0, 0},          [RING_HEARD_SAVED] = {"heard-saved", 0, 0},
};

static int open_for_reading(struct box *box, const char *dir, bool only_recent, struct error *error)
{
    *box = (struct box){0};
    AUTO(close_fd) int dir_fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir_fd < 0) {
        bool is_absent = errno == ENOENT;
        fail_errno(error, dir);
        return is_absent ? BOX_ABSENT : -1;
    }

    bool has_ring = false;
    for (size_t name = 0; name < RING_COUNT; name++) {
        if (only_recent && name != RING_RECENT && name != RING_PRIVATE)
            continue;
        /* Root may be reading a user's directory, where a name could lead anywhere. */
        int fd = safe_open_regular(dir_fd, layout[name].file);
        struct stat status;
        if (fd >= 0) {
            ring_open(&box->rings[name], fd, 0);
            has_ring = true;
        } else if (errno == EACCES && name == RING_PRIVATE) {
            box->hides_private =
                fstatat(dir_fd, layout[name].file, &status, 0) == 0 && status.st_size > 0;
        } else if (errno == EACCES) {
            box_close(box);
            return fail(error, "%s/%s: %s", dir, layout[name].file, strerror(EACCES));
        } else if (errno != ENOENT && errno != ELOOP && errno != EINVAL) {
            box->rings[name].read_errno = errno; /* such as EIO or ESTALE: it exists */
            has_ring = true;
        }
    }
    fail(error, "%s: there is no black box in it", dir);
    return has_ring ? 0 : BOX_ABSENT;
}

int box_open(struct box *box, const char *dir, struct error *error)
{
    *box = (struct box){0};
    return file_server_check(dir, error) < 0 ? -1 : open_for_reading(box, dir, false, error);
}

int box_open_recent(struct box *box, const char *dir, struct error *error)
{
    return open_for_reading(box, dir, true, error);
}

/* Returns a descriptor. */
static int open_own_dir(const struct box_options *options, struct error *error)
{
    int fd = safe_make_dir(options->dir, options->is_shared ? 0755 : 0700, error);
    if (fd >= 0) {
        /* With copy-on-write, each block written also rewrites metadata, and fails on a full
         * disk. */
        int flags = 0;
        if (ioctl(fd, FS_IOC_GETFLAGS, &flags) == 0 && !(flags & FS_NOCOW_FL))
            ioctl(fd, FS_IOC_SETFLAGS, &(int){flags | FS_NOCOW_FL});
    }
    return fd;
}

static uint64_t limit_bytes_of(enum ring_name name, const struct box_options *options)
{
    if (name == RING_NOTES)
        return NOTES_BYTES;
    if (name == RING_STAGES)
        return STAGES_BYTES;
    if (name >= RING_HEARD)
        return HEARD_BYTES;
    unsigned parts = options->is_shared ? layout[name].shared_parts : layout[name].personal_parts;
    return ((uint64_t)options->size_mib * MIB - NOTES_BYTES) / SIZE_PARTS * parts;
}

static int open_ring(struct ring *ring, int dir_fd, enum ring_name name,
                     const struct box_options *options, struct error *error)
{
    uint64_t limit_bytes = limit_bytes_of(name, options);
    if (limit_bytes == 0)
        return 0;
    int fd = safe_open_own(dir_fd, layout[name].file,
                           options->is_shared && name != RING_PRIVATE ? 0644 : 0600, error);
    if (fd < 0)
        return -1;
    ring_open(ring, fd, limit_bytes);
    return 0;
}

static bool has_file(int dir_fd, enum ring_name name)
{
    return faccessat(dir_fd, layout[name].file, F_OK, 0) == 0;
}

/* If no writer has left its lock file here, a file with a ring's name may be the user's own. */
static int refuse_foreign_files(int dir_fd, const char *lock, enum ring_name first,
                                enum ring_name last, struct error *error)
{
    struct stat status;
    if (fstatat(dir_fd, lock, &status, AT_SYMLINK_NOFOLLOW) == 0 && status.st_size == 0) {
        /* Release 0.1 left a lock file, but did not create these two rings. */
        if (first != RING_RECENT ||
            (has_file(dir_fd, RING_FAULTS) && has_file(dir_fd, RING_SHORTAGES)))
            return 0;
        first = RING_FAULTS;
        last = RING_SHORTAGES;
    }
    for (enum ring_name name = first; name <= last; name++) {
        AUTO(ring_close) struct ring ring = {0};
        int fd = safe_open_regular(dir_fd, layout[name].file);
        if (fd >= 0)
            ring_open(&ring, fd, 0);
        if (ring.file_bytes && !ring.newest.record.type && !ring.damaged)
            return fail(error,
                        "its file '%s' is not a black box file, and would be overwritten; choose "
                        "another directory",
                        layout[name].file);
    }
    return 0;
}

/* Opens the directory, the named lock file, and the rings from `first` to `last`. Returns as
 * box_create(). Other users cannot open the lock file, or they could hold a read lock forever. */
static int open_for_writing(struct box *box, const struct box_options *options, const char *lock,
                            enum ring_name first, enum ring_name last, struct error *error)
{
    *box = (struct box){0};
    AUTO(close_fd) int dir_fd = open_own_dir(options, error);
    if (dir_fd < 0)
        return -1;
    if (refuse_foreign_files(dir_fd, lock, first, last, error) < 0)
        return fail_within(error, options->dir);

    box->lock_fd = safe_open_own(dir_fd, lock, 0600, error);
    box->has_lock = box->lock_fd >= 0;
    int result = box->has_lock ? 0 : -1;
    int command = first == RING_NOTES ? F_SETLKW : F_SETLK; /* writing a note is quick, so wait */
    if (result == 0 &&
        TEMP_FAILURE_RETRY(fcntl(box->lock_fd, command, &(struct flock){.l_type = F_WRLCK})) < 0)
        result =
            errno == EAGAIN || errno == EACCES ? BOX_BUSY : fail_errno(error, "cannot lock it");
    for (enum ring_name name = first; name <= last && result == 0; name++)
        result = open_ring(&box->rings[name], dir_fd, name, options, error);
    if (result == 0)
        fsync(dir_fd);
    else
        box_close(box);
    return result < 0 ? fail_within(error, options->dir) : result;
}

int box_create(struct box *box, const struct box_options *options, struct error *error)
{
    return open_for_writing(box, options, "lock", RING_RECENT, RING_PRIVATE, error);
}

void box_close(struct box *box)
{
    ARRAY_EACH(ring, box->rings)
        ring_close(ring);
    if (box->has_lock)
        close(box->lock_fd);
    box->has_lock = false;
}

int box_add_note(const struct box_options *options, struct boot_time now, const char *text,
                 struct error *error)
{
    AUTO(box_close) struct box box = {0};
    if (open_for_writing(&box, options, "notes.lock", RING_NOTES, RING_NOTES, error) != 0)
        return -1;
    struct entry entry;
    ENTRY_MAKE(&entry, now, note_entry, .text = str_or_empty(text));
    ring_append(&box.rings[RING_NOTES], &entry);
    return ring_commit(&box.rings[RING_NOTES], error) < 0 ? fail_within(error, options->dir) : 0;
}

int box_create_for_stages(struct box *box, const struct box_options *options, struct error *error)
{
    return open_for_writing(box, options, "stages.lock", RING_STAGES, RING_STAGES, error);
}

int box_create_for_witness(struct box *box, const struct box_options *options, struct error *error)
{
    return open_for_writing(box, options, "heard.lock", RING_HEARD, RING_HEARD_SAVED, error);
}

bool box_unsummarized(const struct box *box, struct window *window)
{
    const struct entry *recent = &box->rings[RING_RECENT].newest;
    const struct entry *summary = &box->rings[RING_SUMMARIES].newest;
    *window = WINDOW_ALL;
    window->boot = recent->at.boot;
    if (summary->record.type && summary->at.boot == recent->at.boot)
        window->from_s = summary->at.uptime_s + ENTRY_NUDGE_S;
    return recent->record.type && window->from_s <= recent->at.uptime_s;
}

double box_recent_from_s(struct box *box, uint64_t boot)
{
    struct ring_reader reader;
    struct entry first;
    ring_read(&reader, &box->rings[RING_RECENT], (struct window){boot, .to_s = INFINITY});
    return ring_next(&reader, &first) ? first.at.uptime_s : INFINITY;
}

/* Merges the incident rings by time. They may overlap, so each moment is taken from only one. */
static void play_incident_rings(struct box *box, struct window window, struct sink sink)
{
    struct input {
        struct ring_reader reader;
        struct entry next;
        bool has_next;
    } inputs[RING_SHORTAGES - RING_INCIDENTS + 1];
    ARRAY_EACH(input, inputs) {
        ring_read(&input->reader, &box->rings[RING_INCIDENTS + (input - inputs)], window);
        input->has_next = ring_next(&input->reader, &input->next);
    }

    double played_s = -INFINITY;
    for (struct input *playing = inputs;;) {
        struct input *earliest = playing->has_next ? playing : NULL;
        ARRAY_EACH(input, inputs)
            if (input->has_next &&
                (!earliest || input->next.at.uptime_s < earliest->next.at.uptime_s))
                earliest = input;
        if (!earliest)
            return;
        if (earliest == playing || earliest->next.at.uptime_s > played_s) {
            playing = earliest;
            played_s = playing->next.at.uptime_s;
            sink_give(sink, &playing->next);
        }
        earliest->has_next = ring_next(&earliest->reader, &earliest->next);
    }
}

void box_play(struct box *box, struct window window, struct sink sink)
{
    struct window older = window;
    older.to_s = fmin(window.to_s, box_recent_from_s(box, window.boot) - ENTRY_NUDGE_S);
    if (older.from_s <= older.to_s)
        play_incident_rings(box, older, sink);
    ring_play(&box->rings[RING_RECENT], window, sink);
    ring_play(&box->rings[RING_PRIVATE], window, sink);
}

bool box_is_being_written(const char *dir)
{
    AUTO(arena_free) struct arena scratch = {0};
    struct stat status;
    return file_server_check(dir, &(struct error){0}) == 0 &&
           stat(arena_printf(&scratch, "%s/%s", dir, layout[RING_RECENT].file), &status) == 0 &&
           fabs(clock_read_s(CLOCK_REALTIME) - (double)status.st_mtime) < BOX_HEARTBEAT_S;
}
