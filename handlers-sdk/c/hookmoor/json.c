// Finds values in JSON text, without building a tree. It never reads past the text's end.

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "hookmoor.h"

static const hm_text NONE = {0};

static bool is_among(char letter, const char *letters) { return letter && strchr(letters, letter); }

static const char *after_string(const char *at, const char *end) {
    for (at++; at < end; at++) {
        if (*at == '"') return at + 1;
        if (*at == '\\' && at + 1 < end) at++;
    }
    return end;
}

// Takes the next key or value off the front of `rest`.
static hm_text next(hm_text *rest) {
    const char *at = rest->data, *end = at + rest->length;
    while (at < end && is_among(*at, " \t\r\n,:")) at++;
    const char *start = at;
    for (size_t depth = 0; at < end;) {
        if (!depth && is_among(*at, " \t\r\n,:]}")) break;
        if (*at == '{' || *at == '[') depth++;
        if (*at == '}' || *at == ']') depth--;
        at = *at == '"' ? after_string(at, end) : at + 1;
    }
    *rest = (hm_text){at, (size_t)(end - at)};
    return at == start ? NONE : (hm_text){start, (size_t)(at - start)};
}

static uint32_t code_unit(const char *digits) {
    char text[5] = {digits[0], digits[1], digits[2], digits[3]};
    return (uint32_t)strtoul(text, NULL, 16);
}

static char *put_utf8(char *out, uint32_t point) {
    static const uint8_t leads[] = {0x00, 0xC0, 0xE0, 0xF0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(leads[more] | point >> 6 * more);
    while (more--) *out++ = (char)(0x80 | (point >> 6 * more & 0x3F));
    return out;
}

static hm_text unescape(hm_text quoted) {
    static const char letters[] = "bfnrt", meanings[] = "\b\f\n\r\t";
    if (quoted.length < 2 || *quoted.data != '"') return NONE;
    char *text = hm_alloc(quoted.length), *out = text;
    const char *at = quoted.data + 1, *end = quoted.data + quoted.length - 1;
    while (at < end) {
        if (*at != '\\') {
            *out++ = *at++;
        } else if (at[1] != 'u' || end - at < 6) {
            *out++ = (char)(is_among(at[1], letters) ? meanings[strchr(letters, at[1]) - letters]
                                                     : at[1]);
            at += 2;
        } else {
            uint32_t point = code_unit(at + 2);
            at += 6;
            // The engine has replaced any surrogate that lacks its other half.
            if (point >= 0xD800 && point < 0xDC00 && end - at >= 6) {
                point = 0x10000 + ((point & 0x3FF) << 10 | (code_unit(at + 2) & 0x3FF));
                at += 6;
            }
            out = put_utf8(out, point);
        }
    }
    return (hm_text){text, (size_t)(out - text)};
}

// In a pointer, ~0 stands for ~ and ~1 for /.
static bool is_named(hm_text quoted, hm_text step) {
    if (quoted.length < 2) return false;
    hm_text key = memchr(quoted.data, '\\', quoted.length)
                      ? unescape(quoted)
                      : (hm_text){quoted.data + 1, quoted.length - 2};
    size_t matched = 0;
    for (size_t at = 0; at < step.length; at++) {
        char letter = step.data[at];
        if (letter == '~' && at + 1 < step.length) letter = step.data[++at] == '1' ? '/' : '~';
        if (matched == key.length || key.data[matched++] != letter) return false;
    }
    return matched == key.length;
}

static hm_text child(hm_text parent, hm_text step) {
    hm_text rest = {parent.data + 1, parent.length - 1};
    if (*parent.data == '{') {
        for (hm_text key = next(&rest); key.data; key = next(&rest)) {
            hm_text value = next(&rest);
            if (is_named(key, step)) return value;
        }
    } else if (*parent.data == '[' && step.length &&
               strspn(step.data, "0123456789") == step.length) {
        hm_text item = next(&rest);
        for (unsigned long left = strtoul(step.data, NULL, 10); left && item.data; left--) {
            item = next(&rest);
        }
        return item;
    }
    return NONE;
}

hm_text hm_json_at(hm_text json, const char *pointer) {
    hm_text found = json.data ? next(&json) : NONE;
    while (found.data && *pointer == '/') {
        hm_text step = {pointer + 1, strcspn(pointer + 1, "/")};
        found = child(found, step);
        pointer = step.data + step.length;
    }
    return *pointer ? NONE : found;
}

hm_text hm_json_string(hm_text json, const char *pointer) {
    return unescape(hm_json_at(json, pointer));
}

bool hm_json_integer(hm_text json, const char *pointer, int64_t *number) {
    hm_text found = hm_json_at(json, pointer);
    char digits[sizeof "-9223372036854775808"] = {0}, *end = NULL;
    if (!found.data || found.length >= sizeof digits) return false;
    memcpy(digits, found.data, found.length);
    errno = 0;
    *number = strtoll(digits, &end, 10);
    return !errno && !*end;
}
