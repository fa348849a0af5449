#include "diagnose/classify/stack_lines.h"

#include "diagnose/classify/stack_waits.h"

#define MAX_FRAMES 6
#define MAX_THREADS 3
#define MAX_NAMED 8

static void add_name(const struct stack *stack, struct buf *out)
{
    if (stack->rank >= 0)
        buf_printf(out, "rank %d (pid %d)", stack->rank, stack->pid);
    else if (stack->worker >= 0)
        buf_printf(out, "worker %d (pid %d)", stack->worker, stack->pid);
    else
        buf_printf(out, "pid %d", stack->pid);
}

static void add_frame(const char *prefix, const struct frame *frame, struct buf *out)
{
    buf_printf(out, "  %s%s:%d in %s\n", prefix, frame->file, frame->line, frame->function);
}

/* Loggers, progress bars and queues each keep such a thread. */
static bool is_idle_thread(const struct frame *frame)
{
    return frame->is_library &&
           (strcmp(frame->function, "wait") == 0 || strcmp(frame->function, "accept") == 0);
}

static void add_group(const struct stack_list *list, const struct stack *first, struct buf *out)
{
    size_t named = 0;
    LIST_EACH(stack, list->stacks) {
        if (stacks_are_alike(stack, first) && named++ < MAX_NAMED) {
            buf_puts(out, named > 1 ? ", " : "");
            add_name(stack, out);
        }
    }
    if (named > MAX_NAMED)
        buf_printf(out, " and %zu more", named - MAX_NAMED);
    if (first->worker >= 0 && !stack_is_of_busy_worker(first)) {
        buf_puts(out, ": idle\n");
        return;
    }
    if (stack_is_of_launcher(list, first)) {
        buf_puts(out, ": the launcher, which waits for its ranks\n");
        return;
    }
    if (first->frames[FRAME_MAIN].count)
        buf_puts(out, ":\n");
    else
        buf_puts(out, first->is_blocked ? ": blocked in the kernel\n" : ": gave no stack\n");

    for (size_t i = 0; i < first->frames[FRAME_MAIN].count; i++) {
        const struct frame *frame = first->frames[FRAME_MAIN].items[i];
        if (i < MAX_FRAMES || frame == stack_own_frame(first))
            add_frame(i > MAX_FRAMES ? "... " : "", frame, out);
    }
    size_t threads = 0;
    LIST_EACH(frame, first->frames[FRAME_OTHER_THREAD])
        if (!is_idle_thread(frame) && threads++ < MAX_THREADS)
            add_frame("another thread: ", frame, out);
}

/* Leaves out a frame that has only an address, and the arguments of C++ templates. */
static void add_native_frame(const char *text, struct buf *out)
{
    if (str_starts(str_of(text), "0x"))
        return;
    buf_puts(out, "  ");
    size_t depth = 0;
    for (const char *next = text; *next; next++) {
        bool opens = *next == '<' &&
                     (depth || (next > text && (is_alnum(next[-1]) || next[-1] == '_') &&
                                !str_ends((struct str){text, (size_t)(next - text)}, "operator")));
        if (opens)
            depth++;
        else if (depth)
            depth -= *next == '>';
        else
            buf_putc(out, *next);
    }
    buf_putc(out, '\n');
}

void stack_lines_add(const struct stack_list *list, struct buf *out)
{
    for (int is_peer = 1; is_peer >= 0; is_peer--)
        LIST_EACH(stack, list->stacks)
            if (stack->is_peer == is_peer &&
                stack == LIST_FIND(first, list->stacks, stacks_are_alike(first, stack)))
                add_group(list, stack, out);

    LIST_EACH(stack, list->stacks) {
        if (!stack->frames[FRAME_NATIVE].count || stack_is_of_launcher(list, stack))
            continue;
        add_name(stack, out);
        buf_puts(out, ", as py-spy sees it:\n");
        LIST_EACH(frame, stack->frames[FRAME_NATIVE])
            add_native_frame(frame->function, out);
    }
}
