// Memory, values and outcomes: the part that is the same in a module and in a test.

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "arena.h"
#include "hookmoor.h"

typedef struct block {
    struct block *next;
    _Alignas(max_align_t) char bytes[];
} block;

static block *blocks;

void *hm_alloc(size_t size) {
    block *fresh = size < SIZE_MAX - sizeof(block) ? calloc(1, sizeof(block) + size + 1) : NULL;
    if (!fresh) abort();
    fresh->next = blocks;
    blocks = fresh;
    return fresh->bytes;
}

void hm_free_all(void) {
    while (blocks) {
        block *next = blocks->next;
        free(blocks);
        blocks = next;
    }
}

void hm_keep_all(void) { blocks = NULL; }

hm_text hm_str(const char *text) { return (hm_text){text, text ? strlen(text) : 0}; }

const char *hm_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0) abort();

    char *text = hm_alloc((size_t)length);
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

static hm_value textual(uint8_t kind, hm_text text) {
    return (hm_value){.kind = text.data ? kind : HM_NULL, .text = text};
}

hm_value hm_boolean(bool flag) { return (hm_value){.kind = HM_BOOLEAN, .boolean = flag}; }
hm_value hm_integer(int64_t number) { return (hm_value){.kind = HM_INTEGER, .integer = number}; }
hm_value hm_real(double number) { return (hm_value){.kind = HM_REAL, .real = number}; }
hm_value hm_string(hm_text text) { return textual(HM_TEXT, text); }
hm_value hm_json(hm_text json) { return textual(HM_JSON, json); }

hm_value hm_bytes(const void *data, size_t length) {
    return textual(HM_BYTES, (hm_text){data, length});
}

hm_value hm_unix_time(int64_t seconds) {
    time_t time = seconds;
    const struct tm *parts = gmtime(&time);
    char text[64] = "out of range";
    if (parts) strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", parts);
    return hm_string(hm_str(hm_format("%s", text)));
}

hm_column hm_col(const char *name, hm_value value) { return (hm_column){hm_str(name), value}; }

// The reason is copied, since it may be on the handler's stack.
static hm_outcome ending(uint8_t kind, const char *reason) {
    return (hm_outcome){.kind = kind, .reason = hm_str(hm_format("%s", reason))};
}

hm_outcome hm_done(void) { return (hm_outcome){.kind = HM_DONE}; }
hm_outcome hm_skip(const char *reason) { return ending(HM_SKIP, reason); }
hm_outcome hm_retry(const char *reason) { return ending(HM_RETRY, reason); }
hm_outcome hm_reject(const char *reason) { return ending(HM_REJECT, reason); }

hm_outcome hm_retry_after(uint32_t seconds, const char *reason) {
    hm_outcome outcome = hm_retry(reason);
    outcome.delayed = true;
    outcome.after_seconds = seconds;
    return outcome;
}

__attribute__((weak)) const char *hm_check(void) { return NULL; }
