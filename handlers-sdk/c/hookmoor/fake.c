#include "fake.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "arena.h"

static hm_fake *current;
static hm_text body;

static _Noreturn void fail(const char *problem, const char *detail) {
    fprintf(stderr, "%s: %s\n", problem, detail);
    exit(EXIT_FAILURE);
}

static hm_text read_file(const char *path) {
    FILE *file = fopen(path, "rb");
    long size = file && !fseek(file, 0, SEEK_END) ? ftell(file) : -1;
    if (size < 0 || fseek(file, 0, SEEK_SET)) fail("cannot read", path);
    char *data = hm_alloc((size_t)size);
    hm_text text = {data, fread(data, 1, (size_t)size, file)};
    fclose(file);
    return text;
}

hm_outcome hm_fake_run(hm_fake *fake, const char *path) {
    hm_free_all();
    current = fake;
    body = read_file(path);
    const char *refusal = hm_check();
    if (refusal) fail("its check failed", refusal);
    const char *id = hm_json_string(body, "/id").data, *type = hm_json_string(body, "/type").data;
    return hm_handle(&(hm_event){"test", id ? id : "test", type ? type : "", body});
}

hm_value hm_fake_column(const hm_fake *fake, const char *name) {
    for (size_t at = 0; at < fake->row.count; at++) {
        if (!strcmp(fake->row.items[at].name.data, name)) return fake->row.items[at].value;
    }
    fail("the last upsert has no such column", name);
}

hm_text hm_raw_body(void) { return body; }
hm_text hm_settings(void) { return hm_str(current->settings ? current->settings : "{}"); }
const char *hm_attribute(const char *name) { return strcmp(name, "attempt") ? NULL : "1"; }

const char *hm_header(const char *name) {
    return strcmp(name, "content-type") ? NULL : "application/json";
}

void hm_log(hm_level level, const char *message) {
    fprintf(level < HM_WARN ? stdout : stderr, "%s\n", message);
}

// What the handler passes may be on its stack.
static hm_text copy_text(hm_text text) {
    return (hm_text){memcpy(hm_alloc(text.length), text.data, text.length), text.length};
}

static hm_value copy(hm_value value) {
    if (value.kind >= HM_TEXT) value.text = copy_text(value.text);
    return value;
}

void hm_upsert(const char *table, hm_columns key, hm_columns values, hm_conflict conflict,
               hm_names version) {
    (void)conflict, (void)version;
    size_t count = key.count + values.count;
    hm_column *row = hm_alloc(count * sizeof *row);
    for (size_t at = 0; at < count; at++) {
        hm_column column = at < key.count ? key.items[at] : values.items[at - key.count];
        row[at] = (hm_column){copy_text(column.name), copy(column.value)};
    }
    current->upserts++;
    current->table = hm_format("%s", table);
    current->row = (hm_columns){row, count};
}

static void record(const char *sql, hm_values params) {
    hm_value *copies = hm_alloc(params.count * sizeof *copies);
    for (size_t at = 0; at < params.count; at++) copies[at] = copy(params.items[at]);
    current->statements++;
    current->sql = hm_format("%s", sql);
    current->params = (hm_values){copies, params.count};
}

const hm_sql_error *hm_execute(const char *sql, hm_values params, uint64_t *changed) {
    record(sql, params);
    if (changed) *changed = current->changed;
    return NULL;
}

const hm_sql_error *hm_query(const char *sql, hm_values params, hm_rows *rows) {
    record(sql, params);
    *rows = current->rows;
    return NULL;
}
