// The version of the library, as opposed to that of a program's headers.
#include <tegula/base.h>

const char *tg_version(void)
{
    return TG_VERSION;
}
