/* A kernel log names networks, USB devices, disks and users, in more ways than any pattern knows.
 * So only the messages about GPUs and those that gpuwhy knows are kept, and masked. The others keep
 * their place and their time, which a report refers to. */
#include "capture/masker.h"
#include "collect/host/kernel_log.h"
#include "collect/host/kernel_messages.h"

static bool is_needed(const struct prefilter *known, struct str text)
{
    static struct pattern about_gpus = {
        .source = "NVRM|\\b(?:nvidia|nouveau|nvgpu|amdgpu|amdkfd|kfd|radeon|i915|xe \\d|dxg|"
                  "pcieport|AER:)|\\[drm|^\\s*\\?? ?[\\w.]+\\+0x\\w+/0x"};
    if (log_is_sensitive(text))
        return false;
    return pattern_in(&about_gpus, text) || log_is_known(known, text);
}

void mask_kernel_log(struct masker *masker, struct str text, struct buf *out)
{
    AUTO(free_pointer) struct prefilter *known = must_calloc(sizeof *known);
    log_add_known_literals(known);

    for (struct kernel_message message; kernel_log_next(&text, &message); buf_putc(out, '\n')) {
        buf_add(out, str_take(message.record, message.record.len - message.text.len));
        if (is_needed(known, message.text))
            mask_prose(masker, message.text, out);
        else
            buf_putc(out, '-');
    }
    prefilter_free(known);
}
