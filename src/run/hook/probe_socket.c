#include "run/hook/probe_socket.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int probe_socket_open(struct arena *arena, const char **name)
{
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = {AF_UNIX};
    socklen_t size = sizeof address;
    /* Given no name, the kernel chooses a free one. */
    if (setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address.sun_family) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0) {
        close_fd(&fd);
        return -1;
    }
    *name = arena_copy(arena, str_of(address.sun_path + 1));
    return fd;
}

bool probe_socket_receive(int fd, unsigned uid, struct str *message, int *pid)
{
    static char bytes[PROBE_MESSAGE_MAX_BYTES];
    /* There is no room for descriptors, so the kernel closes any that were sent. */
    union {
        char bytes[CMSG_SPACE(sizeof(struct ucred))];
        struct cmsghdr header;
    } control = {0};
    struct msghdr header = {.msg_iov = &(struct iovec){bytes, sizeof bytes},
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof control};
    ssize_t len = recvmsg(fd, &header, 0);
    if (len < 0)
        return false;

    struct ucred sender;
    memcpy(&sender, CMSG_DATA(&control.header), sizeof sender);
    bool is_whole = control.header.cmsg_type == SCM_CREDENTIALS && !(header.msg_flags & MSG_TRUNC);
    *message = is_whole && sender.uid == uid ? (struct str){bytes, (size_t)len} : STR_EMPTY;
    *pid = sender.pid;
    return true;
}
