// The condition of `#if` and `#elif`: an expression of the language, computed in 64 bits as in C.
#include "lang/macros.h"
#include "lang/parser.h"

struct integer {
    uint64_t bits;
    bool is_unsigned;
};

static struct token number_for(struct token token, bool value)
{
    token.kind = TOKEN_NUMBER;
    token.text = value ? "1" : "0";
    token.length = 1;
    return token;
}

// Replaces each `defined NAME` and `defined(NAME)`.
static struct tokens without_defined(struct macros *macros, struct tokens line)
{
    struct tokens result = {0};
    for (int k = 0; k < line.count; k++) {
        struct token token = line.items[k];
        if (token_is(&token, "defined")) {
            int brackets = k + 1 < line.count && token_is(&line.items[k + 1], "(");
            k += 1 + 2 * brackets;
            if (k >= line.count || line.items[k - brackets].kind != TOKEN_NAME ||
                (brackets && !token_is(&line.items[k], ")")))
                source_error(macros->arena, &token.location, "write `defined(NAME)`",
                             "`defined` needs a name");
            token = number_for(token, macro_is_defined(macros, &line.items[k - brackets]));
        }
        ARENA_PUSH(macros->arena, result.items, result.count, token);
    }
    return result;
}

static struct integer evaluate(struct arena *arena, const struct node *node, bool is_reached);

static struct integer evaluate_binary(struct arena *arena, const struct node *node, bool is_reached)
{
    enum operation operation = node->operation;
    enum ir_opcode opcode = operations[operation].opcode;
    struct integer a = evaluate(arena, node->a, is_reached);
    if (operation == OPERATION_BOTH || operation == OPERATION_EITHER) {
        bool is_settled = (a.bits != 0) == (operation == OPERATION_EITHER);
        struct integer b = evaluate(arena, node->b, is_reached && !is_settled);
        return (struct integer){(is_settled ? a : b).bits != 0, false};
    }
    struct integer b = evaluate(arena, node->b, is_reached);
    if ((opcode == IR_DIV || opcode == IR_REM) && b.bits == 0 && is_reached)
        source_error(arena, node->location, "a name that is no macro counts as 0",
                     "this condition divides by 0");
    bool is_unsigned = a.is_unsigned || (b.is_unsigned && opcode != IR_SHL && opcode != IR_SHR);
    bool compares = ir_opcodes[opcode].form == IR_FORM_COMPARE;
    bool swaps = operation == OPERATION_GREATER || operation == OPERATION_GREATER_EQUAL;
    tg_dtype dtype = is_unsigned ? TG_U64 : TG_I64;
    uint64_t operands[3] = {swaps ? b.bits : a.bits, swaps ? a.bits : b.bits};
    return (struct integer){ir_evaluate(opcode, dtype, compares ? TG_BOOL : dtype, operands),
                            is_unsigned && !compares};
}

static struct integer evaluate(struct arena *arena, const struct node *node, bool is_reached)
{
    if (node->kind == NODE_LITERAL && !dtype_is_float(node->dtype)) {
        // In 64 bits, a number such as 0x80000000 is signed.
        bool is_unsigned = node->dtype == TG_U64 || (node->dtype == TG_U32 && !node->is_literal);
        return (struct integer){(uint64_t)dtype_integer_value(node->dtype, node->bits),
                                is_unsigned};
    }
    if (node->kind == NODE_BINARY)
        return evaluate_binary(arena, node, is_reached);
    if (node->kind != NODE_UNARY && node->kind != NODE_CONDITIONAL)
        source_error(arena, node->location, "use a plain `if`, which also picks at compile time",
                     "a directive's condition may hold only integers and macros");
    struct integer a = evaluate(arena, node->a, is_reached);
    if (node->kind == NODE_CONDITIONAL) {
        struct integer b = evaluate(arena, node->b, is_reached && a.bits),
                       c = evaluate(arena, node->c, is_reached && !a.bits);
        return (struct integer){(a.bits ? b : c).bits, b.is_unsigned || c.is_unsigned};
    }
    if (node->operation == OPERATION_NOT)
        return (struct integer){!a.bits, false};
    a.bits = node->operation == OPERATION_SUBTRACT     ? -a.bits
             : node->operation == OPERATION_COMPLEMENT ? ~a.bits
                                                       : a.bits;
    return a;
}

bool condition_holds(struct macros *macros, const struct token *directive, struct tokens line)
{
    struct arena *arena = macros->arena;
    struct tokens tokens = {0};
    macro_expand(macros, without_defined(macros, line), &tokens);
    if (tokens.count == 0)
        source_error(arena, &directive->location, "write one, such as `#if N > 1`",
                     "this directive needs a condition");
    for (struct token *token = tokens.items; token < tokens.items + tokens.count; token++)
        if (token->kind == TOKEN_BAD)
            lex_refuse(arena, token, &token->location);
        else if (token->kind == TOKEN_NAME && !is_named_constant(token))
            *token = number_for(*token, false);
    struct token end = tokens.items[tokens.count - 1];
    end.kind = TOKEN_END;
    end.text = "";
    end.length = 0;
    ARENA_PUSH(arena, tokens.items, tokens.count, end);

    struct function outside = {.name = "the condition"};
    struct parser p = {.arena = arena, .function = &outside, .token = tokens.items};
    const struct node *condition = parse_expression(&p);
    if (p.token->kind != TOKEN_END)
        parser_expected(&p, "an operator");
    return evaluate(arena, condition, true).bits != 0;
}
