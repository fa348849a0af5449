#include "os/own_memory.h"

#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "os/fd.h"

#define ON_FAULT 4 /* MCL_ONFAULT, which old headers lack */

/* From this program's dynamic section; 0 if it has no such entry. */
static uintptr_t dynamic_value(ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = _DYNAMIC; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* A page that the range only touches may hold data that is in use. */
static void release_whole_pages(uintptr_t start, uintptr_t end)
{
    uintptr_t page = (uintptr_t)getpagesize();
    start = (start + page - 1) / page * page;
    end = end / page * page;
    if (start < end)
        madvise((void *)start, end - start, MADV_DONTNEED); /* NOLINT(performance-no-int-to-ptr) */
}

void memory_lock(void)
{
    /* Only the loader reads the relocations. Those for the pointers in knowledge/ take 0.7 MiB. */
    uintptr_t relocations = dynamic_value(DT_RELA);
    if (relocations > getauxval(AT_PHDR)) /* some loaders leave it as an offset */
        release_whole_pages(relocations, relocations + dynamic_value(DT_RELASZ));

    /* Without ON_FAULT, every stack would be loaded in full. Only root locks future pages: for
     * other users, allocations would then fail at the lock limit. */
    mlockall(MCL_CURRENT | ON_FAULT | (geteuid() == 0 ? MCL_FUTURE : 0));
}

void oom_score_set(const char *adjustment)
{
    AUTO(close_fd) int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    fd_write(fd, str_of(adjustment));
}
