#include <stdio.h>

#include "hookmoor/hookmoor.h"

hm_outcome hm_handle(const hm_event *event) {
    printf("got %s\n", event->type);
    // hm_execute("INSERT INTO events VALUES ($1)", HM_VALUES(hm_string(hm_str(event->id))), NULL);
    return hm_done();
}
