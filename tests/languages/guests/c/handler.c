// The conformance cases. An event's type names one.

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "hookmoor/hookmoor.h"

static hm_value text(const char *words) { return hm_string(hm_str(words)); }

static hm_outcome see(const hm_event *event, const char *value) {
    hm_columns row = HM_COLUMNS(hm_col("id", text(event->id)), hm_col("value", text(value)));
    hm_upsert("seen", HM_NO_COLUMNS, row, HM_KEEP, HM_NO_NAMES);
    return hm_done();
}

static hm_outcome exact(const hm_event *event) {
    int64_t big = 0;
    if (!hm_json_integer(event->json, "/big", &big)) return hm_reject("`big` is not an integer");
    hm_upsert("exact", HM_COLUMNS(hm_col("id", text(event->id))),
              HM_COLUMNS(hm_col("big", hm_integer(big)),
                         hm_col("price", hm_string(hm_json_at(event->json, "/price"))),
                         hm_col("note", hm_string(hm_json_string(event->json, "/note"))),
                         hm_col("document", hm_json(hm_json_at(event->json, "/document")))),
              HM_REPLACE, HM_NO_NAMES);
    hm_rows rows;
    if (hm_query("SELECT * FROM exact WHERE id = $1", HM_VALUES(text(event->id)), &rows)) {
        return hm_retry("the query failed");
    }
    const hm_value *row = rows.items[0].items;
    uint64_t changed = 0;
    hm_execute("INSERT INTO exact VALUES ($1, $2, $3, $4, $5)",
               HM_VALUES(text(hm_format("%s again", event->id)), hm_integer(row[1].integer - 1),
                         row[2], row[3], row[4]),
               &changed);
    return see(event, hm_format("%" PRIu64, changed));
}

static hm_outcome values(void) {
    hm_rows rows;
    hm_query("SELECT flag, ratio, bytes, absent, at FROM kinds", HM_NO_VALUES, &rows);
    hm_execute("INSERT INTO kinds VALUES ($1, $2, $3, $4, $5)", rows.items[0], NULL);
    return hm_done();
}

static hm_outcome versioned(const hm_event *event) {
    int64_t version = 0;
    if (!hm_json_integer(event->json, "/version", &version)) return hm_reject("no `version`");
    const char *rules[] = {"keep", "replace", "unless older"};
    for (hm_conflict rule = HM_KEEP; rule <= HM_REPLACE_UNLESS_OLDER; rule++) {
        hm_upsert("versions", HM_COLUMNS(hm_col("rule", text(rules[rule]))),
                  HM_COLUMNS(hm_col("version", hm_integer(version))), rule,
                  HM_NAMES(hm_str("version")));
    }
    return hm_done();
}

static hm_outcome context(const hm_event *event) {
    const char *greeting = hm_json_string(hm_settings(), "/greeting").data;
    return see(event, hm_format("%s %s %s %s %zu", event->source, greeting, hm_header("X-Note"),
                                hm_attribute("attempt"), hm_raw_body().length));
}

static hm_outcome fresh(const hm_event *event) {
    uint64_t random = 0;
    getentropy(&random, sizeof random);
    return see(event, hm_format("%" PRIu64 " %lld", random, (long long)time(NULL)));
}

static hm_outcome print(void) {
    printf("printed %d\n", 1);
    hm_log(HM_WARN, "logged");
    printf("unfinished");
    return hm_done();
}

static hm_outcome violation(void) {
    const char *sql = "INSERT INTO versions VALUES ('twice', 1), ('twice', 2)";
    const hm_sql_error *error = hm_execute(sql, HM_NO_VALUES, NULL);
    return hm_reject(hm_format("class %.2s on %s", error->code, error->constraint));
}

static void explode(const char *id) {
    assert(!*id && "no customer for panic"); // the failing line
}

const char *hm_check(void) {
    return hm_json_string(hm_settings(), "/greeting").length ? NULL : "the greeting is empty";
}

hm_outcome hm_handle(const hm_event *event) {
    const char *name = event->type;
    hm_upsert("effects", HM_NO_COLUMNS, HM_COLUMNS(hm_col("id", text(event->id))), HM_KEEP,
              HM_NO_NAMES);
    if (!strcmp(name, "exact")) return exact(event);
    if (!strcmp(name, "values")) return values();
    if (!strcmp(name, "versioned")) return versioned(event);
    if (!strcmp(name, "context")) return context(event);
    if (!strcmp(name, "fresh")) return fresh(event);
    if (!strcmp(name, "print")) return print();
    if (!strcmp(name, "skip")) return hm_skip("not ours");
    if (!strcmp(name, "retry")) return hm_retry("not yet");
    if (!strcmp(name, "later")) return hm_retry_after(3600, "in an hour");
    if (!strcmp(name, "reject")) return hm_reject("never");
    if (!strcmp(name, "violation")) return violation();
    if (!strcmp(name, "panic")) explode(event->id);
    return hm_done();
}
