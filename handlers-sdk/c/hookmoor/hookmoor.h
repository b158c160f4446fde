// Write Hookmoor handlers in C: define hm_handle, and hm_check if you like.
//
// The engine owns the transaction: writes last only if the outcome is done, and then exactly once.
// Whatever these functions return is freed when the handler returns.

#ifndef HOOKMOOR_H
#define HOOKMOOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// On wasm32 these types have the contract's own layout, so they cross to the engine as they are.

// `data` is NULL where there is none. Text from the engine also ends in NUL, but a piece of JSON
// from hm_json_at does not.
typedef struct {
    const char *data;
    size_t length;
} hm_text;

enum { HM_NULL, HM_BOOLEAN, HM_INTEGER, HM_REAL, HM_TEXT, HM_BYTES, HM_JSON };

// Any other type (numeric, uuid, timestamptz) travels as HM_TEXT, in Postgres's syntax.
typedef struct {
    uint8_t kind;
    union {
        bool boolean;
        int64_t integer;
        double real;
        hm_text text;
    };
} hm_value;

typedef struct {
    hm_text name;
    hm_value value;
} hm_column;

typedef struct {
    const hm_value *items;
    size_t count;
} hm_values;

typedef struct {
    const hm_column *items;
    size_t count;
} hm_columns;

typedef struct {
    const hm_text *items;
    size_t count;
} hm_names;

typedef struct {
    hm_names columns;
    const hm_values *items;
    size_t count;
} hm_rows;

typedef struct {
    const char *source, *id, *type;
    hm_text json;
} hm_event;

enum { HM_DONE, HM_SKIP, HM_RETRY, HM_REJECT };

typedef struct {
    uint8_t kind;
    hm_text reason;
    bool delayed;
    uint32_t after_seconds;
} hm_outcome;

// `constraint` may be NULL.
typedef struct {
    const char *code, *message, *constraint;
} hm_sql_error;

typedef enum { HM_KEEP, HM_REPLACE, HM_REPLACE_UNLESS_OLDER } hm_conflict;
typedef enum { HM_DEBUG, HM_INFO, HM_WARN, HM_ERROR } hm_level;

#define HM_LIST(list, item, ...)                                                                   \
    ((list){(const item[]){__VA_ARGS__}, sizeof((const item[]){__VA_ARGS__}) / sizeof(item)})
#define HM_VALUES(...) HM_LIST(hm_values, hm_value, __VA_ARGS__)
#define HM_COLUMNS(...) HM_LIST(hm_columns, hm_column, __VA_ARGS__)
#define HM_NAMES(...) HM_LIST(hm_names, hm_text, __VA_ARGS__)
#define HM_NO_VALUES ((hm_values){0})
#define HM_NO_COLUMNS ((hm_columns){0})
#define HM_NO_NAMES ((hm_names){0})
#define HM_PRINTF(at) __attribute__((format(printf, (at), (at) + 1)))

// Yours to define. hm_check runs before the module or its settings go live, and returns NULL or
// its reason for refusing them.
hm_outcome hm_handle(const hm_event *event);
const char *hm_check(void);

// Outcomes. Only hm_done commits. hm_reject goes to the dead letters at once.
hm_outcome hm_done(void);
hm_outcome hm_skip(const char *reason);
hm_outcome hm_retry(const char *reason);
hm_outcome hm_retry_after(uint32_t seconds, const char *reason);
hm_outcome hm_reject(const char *reason);

// Text and values. NULL text makes a NULL value.
hm_text hm_str(const char *text);
HM_PRINTF(1) const char *hm_format(const char *format, ...);
hm_value hm_boolean(bool flag);
hm_value hm_integer(int64_t number);
hm_value hm_real(double number);
hm_value hm_string(hm_text text);
hm_value hm_bytes(const void *data, size_t length);
hm_value hm_json(hm_text json);
hm_value hm_unix_time(int64_t seconds);
hm_column hm_col(const char *name, hm_value value);

// The JSON at a pointer such as "/data/items/0/id". A number's text keeps every digit, so
// hm_string(hm_json_at(json, "/price")) is exact in a numeric column.
hm_text hm_json_at(hm_text json, const char *pointer);
// The string there, without its escapes, or none if it is not a string.
hm_text hm_json_string(hm_text json, const char *pointer);
// False if it is not an integer that fits.
bool hm_json_integer(hm_text json, const char *pointer, int64_t *number);

// The event's surroundings. Settings are a JSON object. The last two may give NULL.
hm_text hm_raw_body(void);
hm_text hm_settings(void);
const char *hm_header(const char *name);
const char *hm_attribute(const char *name);
void hm_log(hm_level level, const char *message);

// Writes a row, which is the fast way: the engine merges many into one statement. Under
// HM_REPLACE_UNLESS_OLDER, a stored row stays if it is greater in the `version` columns.
void hm_upsert(const char *table, hm_columns key, hm_columns values, hm_conflict conflict,
               hm_names version);
// Each runs one data statement now, and returns NULL or its error. After an error nothing commits.
// `changed` may be NULL.
const hm_sql_error *hm_execute(const char *sql, hm_values params, uint64_t *changed);
const hm_sql_error *hm_query(const char *sql, hm_values params, hm_rows *rows);

// Zeroed memory, with a NUL after it, that lasts until the handler returns.
void *hm_alloc(size_t size);

#endif
