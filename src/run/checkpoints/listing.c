#include "run/checkpoints/listing.h"

#include <dirent.h>
#include <fnmatch.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "os/sysroot.h"

static int compare_names(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

struct listing listing_read(const char *path, struct arena *arena)
{
    struct listing listing = {.path = arena_copy(arena, str_of(path)), .arena = arena};
    AUTO(close_dir) DIR *dir = opendir(path);
    const char *name;
    while ((name = next_name(dir)) && listing.names.count < LISTING_MAX_NAMES)
        LIST_APPEND(arena, &listing.names, arena_copy(arena, str_of(name)));
    listing.is_partial = name != NULL;
    LIST_SORT(listing.names, compare_names);
    return listing;
}

const char *listing_path(const struct listing *listing, const char *name)
{
    const char *slash = str_ends(str_of(listing->path), "/") ? "" : "/";
    return arena_printf(listing->arena, "%s%s%s", listing->path, slash, name);
}

bool listing_has(const struct listing *listing, const char *name)
{
    return listing->names.count &&
           bsearch(&name, listing->names.items, listing->names.count, sizeof name, compare_names);
}

bool name_matches(const char *name, const char *patterns)
{
    for (struct str rest = str_of(patterns); rest.len;) {
        char pattern[64];
        STR_COPY(pattern, str_split(&rest, '|'));
        if (fnmatch(pattern, name, FNM_PERIOD) == 0)
            return true;
    }
    return false;
}

size_t listing_count(const struct listing *listing, const char *patterns)
{
    size_t count = 0;
    LIST_EACH(name, listing->names)
        count += name_matches(name, patterns);
    return count;
}

bool is_real_directory(const char *path)
{
    struct stat status;
    char target;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode) && readlink(path, &target, 1) < 0;
}

static double modified_s(const char *path, mode_t type)
{
    struct stat status;
    if (stat(path, &status) < 0 || (status.st_mode & S_IFMT) != type)
        return NAN;
    return clock_seconds(status.st_mtim);
}

double file_modified_s(const char *path)
{
    return modified_s(path, S_IFREG);
}

double listing_modified_s(const struct listing *listing)
{
    double newest_s = NAN;
    LIST_EACH(name, listing->names)
        newest_s = fmax(newest_s, file_modified_s(listing_path(listing, name)));
    return isnan(newest_s) ? modified_s(listing->path, S_IFDIR) : newest_s;
}
