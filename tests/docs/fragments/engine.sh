# Running it would take a model.
{
    printf '#include "%s"\n' conversation.h error.h stdio.h
    printf 'int ask(const char *folder)\n{\n#include "ask.inc"\n    return 0;\n}\n'
} >ask.c
exits 0 "$compiler" -Wall -Werror -fsyntax-only -I "$root/apps/qwen" -I "$root/include" ask.c
