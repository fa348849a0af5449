#include "collect/reset_times.h"

#include "os/sysroot.h"
#include "os/this_host.h"
#include "os/timestamp_file.h"

static struct path reset_time_path(struct pci gpu)
{
    char address[PCI_TEXT_BYTES];
    return root_path("/run/gpuwhy.reset-%s", pci_print(gpu, address));
}

int reset_time_save(struct pci address, struct error *error)
{
    return timestamp_file_write(reset_time_path(address).text, host_time_now().uptime_s, error);
}

void reset_times_collect(struct evidence *evidence)
{
    LIST_EACH(gpu, evidence->gpus) {
        if (!gpu->id.pci.known)
            continue;
        struct path path = reset_time_path(gpu->id.pci);
        gpu->reset_s = fmax(
            capture_number(path_name(str_of(path.text)).ptr, timestamp_file_read_s(path.text, 0)),
            0);
    }
}
