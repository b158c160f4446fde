// Run under the sanitizers, which show any read past the text's end.

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "hookmoor/arena.h"
#include "hookmoor/hookmoor.h"

static const char *const DOCUMENT =
    " {\"a\": {\"skip\": [\"]}\\\"\", {}], \"b/~\": [1, -9223372036854775808, 2.50]},"
    " \"\\u0074ext\": \"\\u00e9\\ud83d\\ude00\\n\\/\", \"big\": 9223372036854775808}";

static bool is(hm_text found, const char *wanted) {
    return found.length == strlen(wanted) && !memcmp(found.data, wanted, found.length);
}

static void pointers_find_values(void) {
    hm_text json = hm_str(DOCUMENT);
    int64_t number = 0;
    assert(is(hm_json_at(json, "/a/b~1~0/2"), "2.50"));
    assert(is(hm_json_string(json, "/text"), "é😀\n/"));
    assert(hm_json_integer(json, "/a/b~1~0/1", &number) && number == INT64_MIN);
    assert(!hm_json_integer(json, "/big", &number));
    assert(!hm_json_integer(json, "/a/b~1~0/2", &number));
    const char *missing[] = {"/a/b~1~0/3", "/a/skip/x", "/big/0", "/tex", "text"};
    for (size_t at = 0; at < sizeof missing / sizeof *missing; at++) {
        assert(!hm_json_at(json, missing[at]).data);
    }
}

static void text_that_is_cut_short_is_safe(void) {
    for (size_t length = 1; length < strlen(DOCUMENT); length++) {
        char *cut = malloc(length);
        assert(cut);
        hm_text json = {memcpy(cut, DOCUMENT, length), length};
        assert(hm_json_string(json, "/text").length <= length);
        assert(hm_json_at(json, "/a/b~1~0/2").length <= strlen("2.50"));
        free(cut);
    }
}

int main(void) {
    pointers_find_values();
    text_that_is_cut_short_is_safe();
    hm_free_all();
}
