// Gives the engine's module its machine code. The assembler includes the file MACHINE_CODE, which
// is too large to pass through C, and the linker sends the launchers' calls here.
#include <pthread.h>
#include <tegula/embedded.h>

__asm__(".pushsection .rodata\n"
        "qwen_machine_code:\n"
        ".incbin \"" MACHINE_CODE "\"\n"
        "qwen_machine_code_end:\n"
        ".popsection");

extern const char qwen_machine_code[], qwen_machine_code_end[];

tg_op __real_tg_embedded_launch(const tg_embedded_module *module, int kernel,
                                const tg_argument *arguments, int count);

// The engine has one module.
tg_op __wrap_tg_embedded_launch(const tg_embedded_module *module, int kernel,
                                const tg_argument *arguments, int count)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static tg_embedded_module with_code;
    pthread_mutex_lock(&lock);
    if (!with_code.precompiled) {
        with_code = *module;
        with_code.precompiled = qwen_machine_code;
        with_code.precompiled_size =
            (uintptr_t)qwen_machine_code_end - (uintptr_t)qwen_machine_code;
    }
    pthread_mutex_unlock(&lock);
    bool is_engine = module->state == with_code.state;
    return __real_tg_embedded_launch(is_engine ? &with_code : module, kernel, arguments, count);
}
