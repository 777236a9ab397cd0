// A function of the engine that fails returns false or NULL, and leaves a message for its thread.
#ifndef QWEN_ERROR_H
#define QWEN_ERROR_H

#include <tegula/base.h>

#ifdef __cplusplus
extern "C" {
#endif

const char *qwen_error(void);

// Sets the message. The arguments may include qwen_error().
void qwen_set_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Sets the message and gives false. A macro, so that analysers see what it gives.
#define QWEN_FAIL(...) (qwen_set_error(__VA_ARGS__), false)

// Whether a call of Tegula's succeeded; if not, its message becomes the engine's.
bool qwen_succeeded(tg_status status);

#ifdef __cplusplus
}
#endif

#endif
