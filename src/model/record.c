#include "model/record.h"

#include <endian.h>
#include <math.h>

#define HEADER_BYTES 4
#define VALUE_HEADER_BYTES 3 /* the tag, and a 16-bit length */

enum tag {
    TAG_NUMBER = 1,
    TAG_TEXT,
};

static void store_16(char *to, size_t value)
{
    to[0] = (char)(value & 0xFF);
    to[1] = (char)(value >> 8);
}

static size_t load_16(const char *from)
{
    return (unsigned char)from[0] | (size_t)(unsigned char)from[1] << 8;
}

void record_start(struct record *record, unsigned type)
{
    record->type = type;
    record->len = HEADER_BYTES;
}

static void put(struct record *record, enum tag tag, struct str value)
{
    if (record->len + VALUE_HEADER_BYTES > RECORD_MAX_BYTES)
        return;
    value = str_take(value, RECORD_MAX_BYTES - record->len - VALUE_HEADER_BYTES);
    char *to = record->bytes + record->len;
    to[0] = (char)tag;
    store_16(to + 1, value.len);
    if (value.len) /* a field that was left out has a null pointer */
        memcpy(to + VALUE_HEADER_BYTES, value.ptr, value.len);
    record->len += VALUE_HEADER_BYTES + value.len;
}

void record_put_number(struct record *record, double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    bits = htole64(bits);
    put(record, TAG_NUMBER, (struct str){(const char *)&bits, sizeof bits});
}

void record_put_text(struct record *record, struct str text)
{
    put(record, TAG_TEXT, text);
}

struct str record_encoded(struct record *record)
{
    store_16(record->bytes, record->len);
    store_16(record->bytes + 2, record->type);
    return (struct str){record->bytes, record->len};
}

bool record_decode(struct str *bytes, struct record *record)
{
    size_t len = bytes->len < HEADER_BYTES ? SIZE_MAX : MAX(load_16(bytes->ptr), HEADER_BYTES);
    if (len > bytes->len)
        return false;
    record_start(record, (unsigned)load_16(bytes->ptr + 2));
    record->len = MIN(len, RECORD_MAX_BYTES);
    memcpy(record->bytes, bytes->ptr, record->len);
    *bytes = str_skip(*bytes, len);
    return true;
}

struct str record_values(const struct record *record)
{
    return str_skip((struct str){record->bytes, record->len}, HEADER_BYTES);
}

static inline struct str take(struct str *values, enum tag tag)
{
    if (values->len < VALUE_HEADER_BYTES)
        return STR_EMPTY;
    bool has_tag = values->ptr[0] == (char)tag;
    struct str value = str_take(str_skip(*values, VALUE_HEADER_BYTES), load_16(values->ptr + 1));
    *values = str_skip(*values, VALUE_HEADER_BYTES + value.len);
    return has_tag ? value : STR_EMPTY;
}

struct str record_key(struct record *record)
{
    struct str rest = record_values(record);
    take(&rest, TAG_TEXT);
    return str_skip(str_take(record_encoded(record), record->len - rest.len), sizeof(uint16_t));
}

double record_take_number(struct str *values)
{
    uint64_t bits;
    struct str value = take(values, TAG_NUMBER);
    if (value.len != sizeof bits)
        return NAN;
    memcpy(&bits, value.ptr, sizeof bits);
    bits = le64toh(bits);
    double number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

int record_take_int(struct str *values)
{
    return int_or(record_take_number(values), -1);
}

bool record_take_bool(struct str *values)
{
    return record_take_int(values) == 1;
}

struct str record_take_text(struct str *values)
{
    return take(values, TAG_TEXT);
}
