#include "os/cgroup.h"

#include "base/util.h"

void cgroup_walk(struct str membership, const char *controller, cgroup_walker *visit, void *context)
{
    while (membership.len) {
        struct str group = str_split(&membership, '\n');
        str_split(&group, ':');
        struct str controllers = str_split(&group, ':');
        bool is_v1 = controllers.len > 0;
        bool applies = !is_v1;
        while (controllers.len)
            applies |= str_is(str_split(&controllers, ','), controller);
        for (; applies; group.len -= MIN(group.len, path_name(group).len + 1)) {
            visit(context, is_v1, group);
            applies = group.len > 0;
        }
    }
}
