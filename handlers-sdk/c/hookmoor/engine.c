// The real host: wit/handler.wit in the component model's canonical ABI.

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "arena.h"
#include "hookmoor.h"

#define IMPORT(from, name)                                                                         \
    __attribute__((import_module("hookmoor:handler/" from "@1.0.0"), import_name(name)))
#define EXPORT(prefix, name)                                                                       \
    __attribute__((export_name(prefix "hookmoor:handler/handler@1.0.0#" name)))
// An argument that is text or a list travels as two.
#define SPAN const void *, size_t

_Static_assert(sizeof(hm_value) == 16 && sizeof(hm_column) == 24, "this file is for wasm32");

typedef struct {
    bool present;
    hm_text text;
} maybe_text;

typedef struct {
    const struct { hm_text name, value; } * items;
    size_t count;
} header_list;

typedef struct {
    hm_text code, message;
    maybe_text constraint;
} sql_error;

typedef struct {
    bool failed;
    union {
        uint64_t changed;
        sql_error error;
    };
} executed;

typedef struct {
    bool failed;
    union {
        hm_rows rows;
        sql_error error;
    };
} queried;

IMPORT("context", "raw-body") void context_raw_body(hm_text *);
IMPORT("context", "headers") void context_headers(header_list *);
IMPORT("context", "attribute") void context_attribute(SPAN, maybe_text *);
IMPORT("context", "settings") void context_settings(hm_text *);
IMPORT("context", "log") void context_log(hm_level, SPAN);
IMPORT("db", "upsert") void db_upsert(SPAN, SPAN, SPAN, hm_conflict, SPAN);
IMPORT("db", "execute") void db_execute(SPAN, SPAN, executed *);
IMPORT("db", "query") void db_query(SPAN, SPAN, queried *);

hm_text hm_raw_body(void) {
    hm_text body;
    context_raw_body(&body);
    return body;
}

hm_text hm_settings(void) {
    hm_text settings;
    context_settings(&settings);
    return settings;
}

const char *hm_header(const char *name) {
    header_list headers;
    context_headers(&headers);
    for (size_t at = 0; at < headers.count; at++) {
        if (!strcasecmp(headers.items[at].name.data, name)) return headers.items[at].value.data;
    }
    return NULL;
}

const char *hm_attribute(const char *name) {
    maybe_text found;
    context_attribute(name, strlen(name), &found);
    return found.present ? found.text.data : NULL;
}

void hm_log(hm_level level, const char *message) { context_log(level, message, strlen(message)); }

void hm_upsert(const char *table, hm_columns key, hm_columns values, hm_conflict conflict,
               hm_names version) {
    db_upsert(table, strlen(table), key.items, key.count, values.items, values.count, conflict,
              version.items, version.count);
}

static const hm_sql_error *failure(sql_error from) {
    hm_sql_error *error = hm_alloc(sizeof *error);
    *error = (hm_sql_error){from.code.data, from.message.data,
                            from.constraint.present ? from.constraint.text.data : NULL};
    return error;
}

const hm_sql_error *hm_execute(const char *sql, hm_values params, uint64_t *changed) {
    executed result;
    db_execute(sql, strlen(sql), params.items, params.count, &result);
    if (changed) *changed = result.failed ? 0 : result.changed;
    return result.failed ? failure(result.error) : NULL;
}

const hm_sql_error *hm_query(const char *sql, hm_values params, hm_rows *rows) {
    queried result;
    db_query(sql, strlen(sql), params.items, params.count, &result);
    *rows = result.failed ? (hm_rows){0} : result.rows;
    return result.failed ? failure(result.error) : NULL;
}

// The engine asks for memory here, for whatever it hands over.
__attribute__((export_name("cabi_realloc"))) void *
hookmoor_export_realloc(const void *old, size_t old_size, size_t alignment, size_t size) {
    (void)alignment;
    void *fresh = hm_alloc(size);
    return old_size ? memcpy(fresh, old, old_size < size ? old_size : size) : fresh;
}

__attribute__((constructor)) static void start(void) {
    // So does the WASI adapter, at its first call, and it keeps what it gets.
    (void)isatty(STDOUT_FILENO);
    hm_keep_all();
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
}

EXPORT("", "check") maybe_text *hookmoor_export_check(void) {
    static maybe_text refusal;
    const char *reason = hm_check();
    fflush(stdout);
    refusal = (maybe_text){reason != NULL, hm_str(reason)};
    return &refusal;
}

EXPORT("", "handle")
hm_outcome *hookmoor_export_handle(const char *source, size_t source_length, const char *id,
                                   size_t id_length, const char *type, size_t type_length,
                                   bool is_json, const char *json, size_t json_length) {
    (void)source_length, (void)id_length, (void)type_length;
    static hm_outcome outcome;
    outcome = hm_handle(&(hm_event){source, id, type, {is_json ? json : NULL, json_length}});
    fflush(stdout);
    return &outcome;
}

EXPORT("cabi_post_", "handle") void hookmoor_export_after_handle(const hm_outcome *outcome) {
    (void)outcome;
    hm_free_all();
}
