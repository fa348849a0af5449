/* File operations that another user cannot redirect, with a link or by replacing a directory. */
#pragma once

#include <sys/stat.h>

#include "base/arena.h"
#include "base/error.h"

/* Fails if anyone but this user and root could change the directory, or any directory or link in
 * its path. It need not exist yet. `top` takes the place of "/": it is root_dir() for a path on the
 * machine, and "" for a real path, which may be relative. `resolved`, unless NULL, receives the
 * path without links, "." or "..". */
int safe_check_dir(struct arena *arena, const char *top, const char *dir, const char **resolved,
                   struct error *error);
/* The same for a regular file on the machine, which must exist. */
int safe_check_file(const char *path, struct error *error);

/* Whether its mode lets other users write to it. It may look up the group, and so block. */
bool safe_others_can_write(const struct stat *status);

/* Creates the directory and its parents where they are missing, durably, and returns a descriptor.
 * Its checks are weaker than safe_check_dir()'s. It fails if the directory itself belongs to
 * another user or anyone can write to it; and for root, if the path has a link that a user could
 * have placed. */
int safe_make_dir(const char *path, unsigned mode, struct error *error);

/* Opens or creates a file for reading and writing, with exactly that mode, and returns a
 * descriptor. Fails for a symbolic or hard link, and for anything but this user's regular file. */
int safe_open_own(int dir_fd, const char *name, unsigned mode, struct error *error);

/* These two open a file that another user may have placed, and return a descriptor, or -1 with
 * errno set. The first opens only a regular file, for reading, and follows no link. */
int safe_open_regular(int dir_fd, const char *name);
/* The second follows links, to a regular file or a pipe that belongs to `owner`. It never opens a
 * device or a file in /proc or /sys: merely opening the watchdog, for example, does harm. */
int safe_open_target(const char *path, int flags, uid_t owner);
#define ANY_OWNER ((uid_t)-1)

struct file_options {
    unsigned mode;
    bool is_durable;     /* it must survive a power cut, which makes the write slow */
    const uid_t *reader; /* one more user who may read it, or NULL */
};

/* Added to the name until the file is complete. A writer that is killed leaves that file behind. */
#define TEMP_SUFFIX ".draft"

/* Writes a file atomically. A link of that name is replaced, not followed. On failure the old file
 * stays. */
int safe_replace(int dir_fd, const char *name, struct str content, struct file_options options,
                 struct error *error);

/* These three change the machine's files, and only in directories that pass safe_check_dir().
 * Paths are absolute; GPUWHY_ROOT is added here. Changes are on disk when the first two return. */
int safe_install_dir(const char *dir, struct error *error);
int safe_install_file(const char *path, struct str content, unsigned mode, struct error *error);
/* Removes a file or an empty directory. A missing file or a directory in use is not a failure. */
int safe_uninstall(const char *path, struct error *error);
