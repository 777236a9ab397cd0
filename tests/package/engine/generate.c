// Another project's use of the installed engine.
#include <stdio.h>
#include <tegula/qwen/conversation.h>
#include <tegula/qwen/engine.h>

static bool count_token(void *count, const struct qwen_choice *choice)
{
    (void)choice;
    return ++*(int *)count < 3;
}

int main(int argument_count, char **arguments)
{
    int count = 0;
    struct qwen_model *model = qwen_model_load(arguments[argument_count - 1], NULL, NULL);
    struct qwen_engine *engine = model ? qwen_engine_open(model, (struct qwen_limits){0}) : NULL;
    struct qwen_task task = {(int32_t[]){1, 2}, 2, .on_token = count_token, .context = &count};
    if (!engine || !qwen_engine_submit(engine, &task))
        return puts(qwen_error());
    while (qwen_engine_step(engine))
        continue;
    printf("%d tokens\n", count);
    qwen_engine_close(engine);
    qwen_assistant_close(&(struct qwen_assistant){.model = model});
    return 0;
}
