#include "os/safe_fs.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/magic.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "os/fd.h"
#include "os/paths.h"
#include "os/sysroot.h"

#define MAX_LINKS 40 /* the kernel's own limit */
#define INSTALLED_DIR_MODE 0755

#define DIR_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
/* Parent directories need not be readable. */
#define PATH_FLAGS (O_PATH | O_CLOEXEC)
#define NO_LINK_FLAGS (O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

/* A walk along a path, one name at a time. Each step starts from the descriptor of the last, so
 * nothing can be replaced between its check and its use. */
struct walk {
    const char *top;
    bool is_strict;       /* check every entry, as safe_check_dir() describes */
    bool ends_in_file;    /* and not in a directory */
    unsigned create_mode; /* for missing directories; 0 to create none */

    struct arena arena;
    const char *path; /* of the current entry, below `top` */
    int fd;           /* of that entry; -1 if it does not exist */
    struct stat status;
};

#define WALK(...) ((struct walk){.fd = -1, __VA_ARGS__})
#define INSTALL_WALK WALK(.top = root_dir(), .is_strict = true, .create_mode = INSTALLED_DIR_MODE)

static void walk_free(struct walk *walk)
{
    close_fd(&walk->fd);
    arena_free(&walk->arena);
}

static int fail_to(struct error *error, const char *action, const char *path)
{
    return fail(error, "cannot %s %s: %s", action, path, strerror(errno));
}

/* Many systems give each user a private group, and make new directories writable by it. */
static bool is_private_group(gid_t gid)
{
    const struct passwd *user = getpwuid(geteuid());
    const struct group *group = getgrgid(gid);
    if (!user || !group || user->pw_gid != gid || strcmp(group->gr_name, user->pw_name) != 0)
        return false;
    for (char **member = group->gr_mem; *member; member++)
        if (strcmp(*member, user->pw_name) != 0)
            return false;
    return true;
}

bool safe_others_can_write(const struct stat *status)
{
    return (status->st_mode & S_IWOTH) ||
           ((status->st_mode & S_IWGRP) && !is_private_group(status->st_gid));
}

/* Whoever controls a parent of the home directory controls the account anyway. On NFS, those
 * directories often appear to belong to "nobody". */
static bool leads_to_home(struct walk *walk)
{
    if (geteuid() == 0)
        return false;
    struct str home = env_get("HOME");
    AUTO(free_pointer)
    char *real_home = realpath(arena_printf(&walk->arena, "%s%s", walk->top, home.ptr), NULL);
    const char *real_prefix = arena_printf(&walk->arena, "%s%s/", walk->top, walk->path);
    return str_starts(home, real_prefix + strlen(walk->top)) ||
           (real_home && str_starts(str_of(real_home), real_prefix));
}

static int check_entry(const struct walk *walk, bool is_last, struct error *error)
{
    mode_t mode = walk->status.st_mode;
    if (walk->status.st_uid != 0 && walk->status.st_uid != geteuid())
        return fail(error, "%s belongs to another user, who could replace files in it", walk->path);
    if (S_ISLNK(mode))
        return 0;
    if (walk->ends_in_file && is_last && !S_ISREG(mode))
        return fail(error, "%s is not a regular file", walk->path);

    /* In a sticky directory, others cannot replace the next entry, whose owner is checked too. */
    if (safe_others_can_write(&walk->status) && (is_last || !(mode & S_ISVTX)))
        return fail(error, "other users can write to %s, and could replace files in it%s",
                    walk->path, mode & S_ISVTX ? "" : "; fix that with chmod go-w");
    return 0;
}

/* Only an open with O_DIRECTORY triggers an automount, so that comes first. */
static int open_entry(int dir_fd, const char *name)
{
    int fd = openat(dir_fd, name, PATH_FLAGS | O_NOFOLLOW | O_DIRECTORY);
    return fd >= 0 || errno == ENOENT ? fd : openat(dir_fd, name, PATH_FLAGS | O_NOFOLLOW);
}

/* A new directory survives a power cut only after its parent is synced. */
static bool create_dir(int parent_fd, const char *name, unsigned mode)
{
    if (mkdirat(parent_fd, name, mode) < 0)
        return errno == EEXIST;
    AUTO(close_fd) int fd = openat(parent_fd, name, DIR_FLAGS | O_NOFOLLOW);
    AUTO(close_fd) int readable_parent_fd = openat(parent_fd, ".", DIR_FLAGS);
    fchmod(fd, mode);
    fsync(readable_parent_fd);
    return true;
}

/* Moves to an entry of the current directory. A strict walk stops at a link, for its caller. */
static int walk_into(struct walk *walk, const char *name, struct error *error)
{
    const char *path = walk->path = arena_printf(&walk->arena, "%s/%s", walk->path, name);
    if (walk->fd < 0)
        return 0;
    AUTO(close_fd) int parent_fd = walk->fd;
    uid_t parent_owner = walk->status.st_uid;

    walk->fd = open_entry(parent_fd, name);
    if (walk->fd < 0 && errno == ENOENT && !walk->ends_in_file) {
        if (!walk->create_mode)
            return 0;
        if (!create_dir(parent_fd, name, walk->create_mode))
            return fail_to(error, "create", path);
        walk->fd = open_entry(parent_fd, name);
    }
    if (walk->fd < 0 || fstat(walk->fd, &walk->status) < 0)
        return fail_to(error, "open", path);

    bool is_link = S_ISLNK(walk->status.st_mode);
    if (!is_link && !walk->ends_in_file && !S_ISDIR(walk->status.st_mode))
        return fail(error, "%s is not a directory", path);
    if (walk->is_strict)
        return leads_to_home(walk) ? 0 : check_entry(walk, false, error);
    if (!is_link)
        return 0;

    if (geteuid() == 0 && (walk->status.st_uid != 0 || parent_owner != 0))
        return fail(error, "%s is a link that another user controls; use its target instead", path);
    close(walk->fd);
    walk->fd = openat(parent_fd, name, PATH_FLAGS | O_DIRECTORY);
    return walk->fd < 0 || fstat(walk->fd, &walk->status) < 0 ? fail_to(error, "open", path) : 0;
}

static int walk_start(struct walk *walk, bool is_absolute, struct error *error)
{
    const char *start = is_absolute ? arena_printf(&walk->arena, "%s/", walk->top) : ".";
    close_fd(&walk->fd);
    walk->fd = open(start, PATH_FLAGS | O_DIRECTORY);
    walk->path = is_absolute ? "" : ".";
    return walk->fd < 0 || fstat(walk->fd, &walk->status) < 0 ? fail_to(error, "open", start) : 0;
}

/* Returns the path that the current link points to, or NULL. */
static const char *read_link(struct walk *walk)
{
    struct path target;
    ssize_t len = readlinkat(walk->fd, "", target.text, sizeof target.text);
    if (len <= 0)
        return NULL;
    const char *dir = target.text[0] == '/' ? "" : path_parent(&walk->arena, walk->path);
    return arena_printf(&walk->arena, "%s/%.*s", dir, (int)len, target.text);
}

/* A strict walk resolves links and ".." itself, and then starts again from the top, so that it
 * checks every directory on the real path. */
static int walk_path(struct walk *walk, const char *path, struct error *error)
{
    struct arena *arena = &walk->arena;
    if (walk->is_strict && path[0] != '/' && !walk->top[0]) {
        AUTO(free_pointer) char *current = getcwd(NULL, 0);
        if (!current)
            return fail_to(error, "resolve", path);
        path = arena_printf(arena, "%s/%s", current, path);
    }
    if (walk_start(walk, walk->is_strict || path[0] == '/', error) < 0)
        return -1;

    int links = 0;
    for (struct str rest = str_of(path); rest.len;) {
        struct str name = str_split(&rest, '/');
        if (name.len == 0 || str_is(name, "."))
            continue;
        bool goes_up = walk->is_strict && str_is(name, "..");
        if (!goes_up && walk_into(walk, arena_copy(arena, name), error) < 0)
            return -1;
        bool is_link = walk->fd >= 0 && S_ISLNK(walk->status.st_mode);
        if (!goes_up && !is_link)
            continue;

        if (is_link && ++links > MAX_LINKS)
            return fail(error, "the links at %s form a loop", walk->path);
        const char *resolved = is_link ? read_link(walk) : path_parent(arena, walk->path);
        if (!resolved)
            return fail_to(error, "read the link", walk->path);
        rest = str_of(arena_printf(arena, "%s/%.*s", resolved, STR_ARG(rest)));
        if (walk_start(walk, true, error) < 0)
            return -1;
    }
    walk->path = walk->path[0] ? walk->path : "/";
    return walk->is_strict && walk->fd >= 0 ? check_entry(walk, true, error) : 0;
}

int safe_check_dir(struct arena *arena, const char *top, const char *dir, const char **resolved,
                   struct error *error)
{
    AUTO(walk_free) struct walk walk = WALK(.top = top, .is_strict = true);
    if (walk_path(&walk, dir, error) < 0)
        return -1;
    if (resolved)
        *resolved = arena_copy(arena, str_of(walk.path));
    return 0;
}

int safe_check_file(const char *path, struct error *error)
{
    AUTO(walk_free)
    struct walk walk = WALK(.top = root_dir(), .is_strict = true, .ends_in_file = true);
    return walk_path(&walk, path, error);
}

static int open_walked_dir(const struct walk *walk, struct error *error)
{
    int fd = openat(walk->fd, ".", DIR_FLAGS);
    return fd < 0 ? fail_to(error, "open", walk->path) : fd;
}

int safe_make_dir(const char *path, unsigned mode, struct error *error)
{
    AUTO(walk_free) struct walk walk = WALK(.top = "", .create_mode = mode);
    if (walk_path(&walk, path, error) < 0)
        return -1;
    if (walk.status.st_uid != geteuid())
        return fail(error, "%s: it belongs to another user", path);
    if (walk.status.st_mode & S_IWOTH)
        return fail(error, "%s: anyone can write to it", path);
    return open_walked_dir(&walk, error);
}

int safe_open_own(int dir_fd, const char *name, unsigned mode, struct error *error)
{
    struct stat status;
    int fd = openat(dir_fd, name, O_RDWR | O_CREAT | NO_LINK_FLAGS, mode);
    if (fd < 0 && errno != ELOOP)
        return fail_errno(error, name);
    if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1 &&
        status.st_uid == geteuid()) {
        fchmod(fd, mode);
        return fd;
    }
    close_fd(&fd);
    return fail(error, "%s is a link, or not a regular file that you own", name);
}

int safe_open_regular(int dir_fd, const char *name)
{
    struct stat status;
    int fd = openat(dir_fd, name, O_RDONLY | NO_LINK_FLAGS);
    if (fd < 0 || (fstat(fd, &status) == 0 && S_ISREG(status.st_mode)))
        return fd;
    close(fd);
    errno = EINVAL;
    return -1;
}

int safe_open_target(const char *path, int flags, uid_t owner)
{
    AUTO(close_fd) int handle = open(path, PATH_FLAGS);
    struct stat status;
    struct statfs system;
    if (handle < 0 || fstat(handle, &status) < 0)
        return -1;
    bool is_kernel_file = fstatfs(handle, &system) == 0 &&
                          (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC);
    if (is_kernel_file || (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode)) ||
        (owner != ANY_OWNER && status.st_uid != owner)) {
        errno = EPERM;
        return -1;
    }
    char same_file[32];
    snprintf(same_file, sizeof same_file, "/proc/self/fd/%d", handle);
    return open(same_file, flags | O_CLOEXEC);
}

/* An ACL lets that user read the file but not change it. Without ACLs, they must own it. */
static bool allow_reader(int fd, uid_t reader)
{
    enum {
        VERSION = 2,
        OWNER = 1,
        NAMED_USER = 2,
        GROUP = 4,
        MASK = 16,
        OTHERS = 32
    };
    const struct {
        uint32_t version;
        struct {
            uint16_t tag, permissions;
            uint32_t id;
        } entries[5];
    } acl = {htole32(VERSION),
             {{htole16(OWNER), htole16(R_OK | W_OK), UINT32_MAX},
              {htole16(NAMED_USER), htole16(R_OK), htole32(reader)},
              {htole16(GROUP), 0, UINT32_MAX},
              {htole16(MASK), htole16(R_OK), UINT32_MAX},
              {htole16(OTHERS), 0, UINT32_MAX}}};
    return reader == geteuid() ||
           fsetxattr(fd, "system.posix_acl_access", &acl, sizeof acl, 0) == 0 ||
           (fchmod(fd, 0400) == 0 && fchown(fd, reader, (gid_t)-1) == 0);
}

int safe_replace(int dir_fd, const char *name, struct str content, struct file_options options,
                 struct error *error)
{
    char temp[NAME_MAX + sizeof TEMP_SUFFIX];
    snprintf(temp, sizeof temp, "%s" TEMP_SUFFIX, name);
    unlinkat(dir_fd, temp, 0);
    AUTO(close_fd) int fd = openat(dir_fd, temp, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0)
        fchmod(fd, options.mode); /* some file systems have no modes */
    if (fd < 0 || !fd_write(fd, content) ||
        (options.reader && !allow_reader(fd, *options.reader)) ||
        (options.is_durable && fsync(fd) < 0) || renameat(dir_fd, temp, dir_fd, name) < 0) {
        fail_to(error, "write", name);
        unlinkat(dir_fd, temp, 0);
        return -1;
    }
    if (options.is_durable)
        fsync(dir_fd);
    return 0;
}

int safe_install_dir(const char *dir, struct error *error)
{
    AUTO(walk_free) struct walk walk = INSTALL_WALK;
    return walk_path(&walk, dir, error);
}

int safe_install_file(const char *path, struct str content, unsigned mode, struct error *error)
{
    AUTO(walk_free) struct walk walk = INSTALL_WALK;
    if (walk_path(&walk, path_parent(&walk.arena, path), error) < 0)
        return -1;
    AUTO(close_fd) int dir_fd = open_walked_dir(&walk, error);
    if (dir_fd < 0)
        return -1;
    struct file_options options = {.mode = mode, .is_durable = true};
    if (safe_replace(dir_fd, path_name(str_of(path)).ptr, content, options, error) < 0)
        return fail_within(error, walk.path);
    return 0;
}

int safe_uninstall(const char *path, struct error *error)
{
    AUTO(arena_free) struct arena scratch = {0};
    const char *dir = path_parent(&scratch, path);
    if (safe_check_dir(&scratch, root_dir(), dir, &dir, error) < 0)
        return -1;
    if (remove(root_path("%s/%s", dir, path_name(str_of(path)).ptr).text) < 0 && errno != ENOENT &&
        errno != ENOTEMPTY && errno != EEXIST)
        return fail_to(error, "remove", path);
    return 0;
}
