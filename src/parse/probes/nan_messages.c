#include "parse/probes/nan_messages.h"

void read_nan_loss(struct evidence *evidence, int rank, json_t *message)
{
    struct probes *probes = &evidence->probes;
    if (!(member_number(message, "step") > 0)) /* the loss is finite again */
        return;
    struct nan_loss *loss = LIST_NEW(&probes->arena, &probes->nan_losses);
    *loss =
        (struct nan_loss){rank, member_number(message, "step"), member_is_true(message, "is_nan"),
                          probe_place(probes, json_object_get(message, "place"))};
    size_t i;
    json_t *pair;
    json_array_foreach(json_object_get(message, "earlier"), i, pair)
    {
        struct loss_sample sample;
        if (json_unpack(pair, "[FF]", &sample.step, &sample.value) == 0)
            *LIST_NEW(&probes->arena, &loss->earlier) = sample;
    }
}

void read_nan_origin(struct evidence *evidence, int rank, json_t *message)
{
    (void)rank;
    struct probes *probes = &evidence->probes;
    *LIST_NEW(&probes->arena, &probes->nan_origins) = (struct nan_origin){
        .operation = probe_text(probes, json_object_get(message, "operation")),
        .place = probe_place(probes, json_object_get(message, "place")),
        .step = member_number(message, "step"),
        .is_in_backward = member_is_true(message, "in_backward"),
        .is_float16 = member_is_true(message, "is_float16"),
        .had_nan = member_is_true(message, "had_nan"),
        .had_infinity = member_is_true(message, "had_infinity"),
    };
}
