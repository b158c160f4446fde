// Runs a handler in a unit test, with no engine and no Postgres. Link fake.c in place of engine.c.

#ifndef HOOKMOOR_FAKE_H
#define HOOKMOOR_FAKE_H

#include "hookmoor.h"

typedef struct {
    // Yours to set. Every query finds `rows`, and every hm_execute changes `changed` rows.
    const char *settings;
    hm_rows rows;
    uint64_t changed;
    // What the handler did: how often, and the last of each.
    size_t upserts, statements;
    const char *table, *sql;
    hm_columns row;
    hm_values params;
} hm_fake;

// Runs hm_handle on a JSON file, whose own id and type are the event's.
hm_outcome hm_fake_run(hm_fake *fake, const char *path);
// A column of the last upsert, which must have it.
hm_value hm_fake_column(const hm_fake *fake, const char *name);

#endif
