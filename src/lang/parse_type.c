// Types: their names, structs, enums and typedefs.
//
// C's words for them are not reserved. Each has its meaning only where nothing of that name is
// declared.
#include "lang/parser.h"

#include "base/memory.h"

#include <string.h>

static tg_dtype dtype_at(const struct parser *p)
{
    static const struct {
        const char *name;
        tg_dtype dtype;
    } names[] = {
        {"int", TG_I32},      {"float", TG_F32},     {"double", TG_F64},    {"int8_t", TG_I8},
        {"int16_t", TG_I16},  {"int32_t", TG_I32},   {"int64_t", TG_I64},   {"uint8_t", TG_U8},
        {"uint16_t", TG_U16}, {"uint32_t", TG_U32},  {"uint64_t", TG_U64},  {"size_t", TG_U64},
        {"intptr_t", TG_I64}, {"uintptr_t", TG_U64}, {"ptrdiff_t", TG_I64}, {"_Bool", TG_BOOL},
        {"intmax_t", TG_I64}, {"uintmax_t", TG_U64}, {"ssize_t", TG_I64}};
    for (int k = 0; k < COUNT_OF(names); k++)
        if (parser_at_word(p, names[k].name))
            return names[k].dtype;
    return scope_declared(p, p->token) ? DTYPE_NONE : dtype_named(p->token->text, p->token->length);
}

static bool at_modifier(const struct parser *p)
{
    return parser_at_word(p, "unsigned") || parser_at_word(p, "signed") ||
           parser_at_word(p, "long") || parser_at_word(p, "short") || parser_at_word(p, "char");
}

static bool at_tagged(const struct parser *p)
{
    return parser_at_word(p, "struct") || parser_at_word(p, "enum");
}

bool parser_at_type(struct parser *p)
{
    if (p->token->kind != TOKEN_NAME)
        return false;
    const struct symbol *symbol = scope_declared(p, p->token);
    if (symbol)
        return symbol->kind == SYMBOL_TYPE || symbol->kind == SYMBOL_TYPEDEF;
    return dtype_at(p) != DTYPE_NONE || at_modifier(p) || at_tagged(p) || parser_at(p, "auto") ||
           parser_at(p, "const") || parser_at(p, "typeof");
}

// Such as `unsigned long long int`. As on 64-bit Linux, `long` has 64 bits; `char` is signed.
static tg_dtype take_modifiers(struct parser *p)
{
    const struct token *first = p->token;
    int bits = 0, signs = 0;
    bool is_signed = true, conflicts = false;
    for (; at_modifier(p) || parser_at(p, "int"); p->token++) {
        int own = parser_at(p, "long")    ? 64
                  : parser_at(p, "short") ? 16
                  : parser_at(p, "char")  ? 8
                                          : 0;
        conflicts |= own && bits && own != bits;
        bits = own ? own : bits;
        signs += !own && !parser_at(p, "int");
        is_signed &= !parser_at(p, "unsigned");
    }
    if (conflicts || signs > 1 || parser_at(p, "double"))
        source_error(p->arena, &first->location, "use a sized type, such as i8, i64, u32 or f64",
                     "these words do not make a type");
    return dtype_integer(bits ? bits : 32, is_signed);
}

void parser_skip_type(struct parser *p)
{
    parser_accept(p, "const");
    if (at_modifier(p)) {
        take_modifiers(p);
    } else if (parser_accept(p, "typeof") && parser_at(p, "(")) {
        parser_skip_group(p);
    } else {
        p->token += at_tagged(p);
        p->token += p->token->kind != TOKEN_END;
    }
}

static void declare_type(struct parser *p, const struct token *name, struct node *type)
{
    scope_declare(p, name, SYMBOL_TYPEDEF)->declaration = type;
}

static struct node *use_type(struct parser *p, const struct symbol *symbol,
                             const struct token *first)
{
    struct node *node = arena_copy(p->arena, symbol->declaration, 1, sizeof *node);
    node->location = &first->location;
    node->first = first;
    node->last = p->token - 1;
    return node;
}

static void add_member(struct parser *p, struct node *record, struct node *type)
{
    bool is_pointer = parser_accept(p, "*");
    struct node *member = node_open(p, NODE_DESIGNATED, parser_name(p));
    member->text = parser_text(p, member->first);
    member->b = type;
    if (is_pointer || parser_at(p, "[") || parser_at(p, ":") || type->kind == NODE_STRUCT)
        source_error(p->arena, member->location,
                     "make it a number; for many, make a tile of structs: `struct s t[8]`",
                     "a struct holds only scalars, and '%s' is not one", member->text);
    if (member_index(record, member->text) >= 0)
        source_error(p->arena, member->location, "choose another name", "'%s' is already a member",
                     member->text);
    if (record->count == MAX_MEMBERS)
        source_error(p->arena, member->location, NULL, "this passes the limit of %d members",
                     MAX_MEMBERS);
    ARENA_PUSH(p->arena, record->items, record->count, node_close(p, member));
}

int member_index(const struct node *record, const char *name)
{
    for (int k = 0; k < record->count; k++)
        if (strcmp(record->items[k]->text, name) == 0)
            return k;
    return -1;
}

// members = (type name, ... ";")+
static void parse_members(struct parser *p, struct node *record)
{
    do {
        struct node *type = parse_type(p);
        do
            add_member(p, record, type);
        while (parser_accept(p, ","));
        parser_expect(p, ";");
    } while (!parser_at(p, "}"));
}

// `base + distance`, or the distance alone. Counting from the last given value keeps chains short.
static struct node *enumerator_after(struct parser *p, struct symbol *base, int distance)
{
    struct node *number = node_close(p, node_open(p, NODE_LITERAL, p->token - 1));
    number->dtype = TG_I64;
    number->bits = (uint64_t)distance;
    if (!base)
        return number;
    struct node *sum = node_open(p, NODE_BINARY, p->token - 1);
    sum->operation = OPERATION_ADD;
    sum->a = node_close(p, node_open(p, NODE_NAME, p->token - 1));
    sum->a->symbol = base;
    sum->b = number;
    return node_close(p, sum);
}

// enumerators = (name ("=" expression)?), ... ","?
static void parse_enumerators(struct parser *p, struct node *type)
{
    struct symbol *base = NULL;
    int distance = 0;
    do {
        struct node *node = node_open(p, NODE_DECLARATION, parser_name(p));
        bool is_given = parser_accept(p, "=");
        node->a = type;
        node->b = is_given ? parse_expression(p) : enumerator_after(p, base, distance++);
        declare_constant(p, node_close(p, node));
        if (is_given) {
            base = node->symbol;
            distance = 1;
        }
    } while (parser_accept(p, ",") && !parser_at(p, "}"));
}

// tagged = "struct" name? ("{" members "}")? | "enum" name? ("{" enumerators "}")?
static struct node *parse_tagged(struct parser *p)
{
    const struct token *first = p->token++;
    bool is_struct = token_is(first, "struct"), has_tag = !parser_at(p, "{");
    struct token *tag = arena_copy(p->arena, has_tag ? parser_name(p) : first, 1, sizeof *tag);
    if (has_tag) // the space keeps tags apart from other names
        tag->text = arena_format(p->arena, "%s %s", parser_text(p, first), parser_text(p, tag));
    tag->length = has_tag ? (uint32_t)strlen(tag->text) : tag->length;
    const struct symbol *known = has_tag ? scope_declared(p, tag) : NULL;
    bool is_global = !p->function->name_token;
    if (known && !parser_at(p, "{"))
        return use_type(p, known, first);
    struct node *node = node_open(p, is_struct ? NODE_STRUCT : NODE_TYPE, first);
    node->text = parser_text(p, tag);
    node->dtype = is_struct ? DTYPE_NONE : TG_I32;
    node->record = node;
    if (known && is_global && is_struct && known->declaration->record->count == 0) {
        node = known->declaration->record; // announced by `struct s;` or a typedef
    } else if (!parser_at(p, "{") && (!is_global || !is_struct)) {
        source_error(p->arena, &tag->location, "define it first", "unknown type '%.80s'",
                     tag->text);
    } else if (has_tag) {
        declare_type(p, tag, arena_copy(p->arena, node, 1, sizeof *node));
    }
    if (!parser_at(p, "{"))
        return node_close(p, node);
    parser_descend(p);
    p->token++;
    (is_struct ? parse_members : parse_enumerators)(p, node);
    parser_expect(p, "}");
    p->nesting--;
    return node_close(p, node);
}

static struct node *parse_named_type(struct parser *p)
{
    struct symbol *symbol = scope_declared(p, p->token);
    if (symbol && symbol->kind == SYMBOL_TYPEDEF)
        return use_type(p, symbol, p->token++);
    struct node *node = node_open(p, symbol ? NODE_NAME : NODE_TYPE, p->token);
    node->symbol = symbol;
    if (at_modifier(p)) {
        node->dtype = take_modifiers(p);
    } else {
        node->dtype = dtype_at(p);
        p->token++;
    }
    return node_close(p, node);
}

// type = "const"? (name+ | tagged | "auto" | "typeof" "(" expression ")") "const"?
struct node *parse_type(struct parser *p)
{
    bool is_const = parser_accept(p, "const");
    if (!parser_at_type(p) || parser_at(p, "const")) {
        if (p->token->kind == TOKEN_NAME && !scope_find(p, p->token))
            scope_unknown(p, p->token);
        parser_expected(p, "a type");
    }
    struct node *node = parser_at(p, "typeof") ? parse_query(p, NODE_TYPEOF)
                        : at_tagged(p)         ? parse_tagged(p)
                                               : parse_named_type(p);
    node = node->record == node ? arena_copy(p->arena, node, 1, sizeof *node) : node;
    node->is_const |= parser_accept(p, "const") || is_const;
    return node;
}

// type-declaration = "typedef" type name, ... | tagged
struct node *parse_declared_type(struct parser *p)
{
    bool is_typedef = parser_at_word(p, "typedef"), is_tagged = at_tagged(p);
    p->token += is_typedef;
    struct node *type = parse_type(p);
    if (!is_typedef)
        return is_tagged && parser_at(p, ";") ? NULL : type;
    do {
        if (parser_at(p, "*") || (p->token->kind == TOKEN_NAME && token_is(p->token + 1, "[")))
            source_error(p->arena, &p->token->location, "write `*` or the extents at each use",
                         "a typedef names only an element type or a struct");
        if (type->kind == NODE_STRUCT && strcmp(type->record->text, "struct") == 0)
            type->record->text = parser_text(p, p->token);
        declare_type(p, parser_name(p), type);
    } while (parser_accept(p, ","));
    return NULL;
}
