// The lists are fixed, so that a launcher has the same name on every machine.
#include "c_names.h"

#include <ctype.h>
#include <string.h>

// In these lists, a space follows each word.
static const char keywords_and_macros[] =
    "I alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await "
    "co_return co_yield compl complex concept const const_cast consteval constexpr constinit "
    "continue decltype default delete do double dynamic_cast else enum errno explicit export "
    "extern false float for friend goto i386 if imaginary inline int linux long math_errhandling "
    "mutable namespace new noexcept noreturn not not_eq nullptr operator or or_eq private "
    "protected public register reinterpret_cast requires restrict return short signed sizeof "
    "static static_assert static_cast stderr stdin stdout struct switch template this "
    "thread_local throw true try typedef typeid typename typeof typeof_unqual union unix unsigned "
    "using va_list virtual void volatile while xor xor_eq ";

static const char mathematics[] = // each also with the suffixes f and l
    "acos acosh asin asinh atan atan2 atanh cabs cacos cacosh carg casin casinh catan catanh cbrt "
    "ccos ccosh ceil cexp cimag clog conj copysign cos cosh cpow cproj creal csin csinh csqrt "
    "ctan ctanh drem erf erfc exp exp10 exp2 expm1 fabs fadd fdim fdiv ffma finite floor fma fmax "
    "fmaximum fmin fminimum fmod fmul frexp fsqrt fsub gamma hypot ilogb isinf isnan j0 j1 jn "
    "ldexp lgamma llogb llrint llround log log10 log1p log2 logb lrint lround modf nan nearbyint "
    "nextafter nextdown nexttoward nextup pow remainder remquo rint round roundeven scalb scalbln "
    "scalbn significand sin sincos sinh sqrt tan tanh tgamma trunc y0 y1 yn ";

static const char library[] =
    "abort abs accept access acct alarm aligned_alloc alloca asctime assert atexit atof atoi atol "
    "atoll basename bcmp bcopy bind brk bsearch bzero calloc canonicalize chdir chmod chown "
    "clearerr clock clone close connect creat crypt ctime daemon daylight difftime div dprintf "
    "drand48 dup dup2 environ execl execv exit fclose fcntl feof ferror fflush ffs fgetc fgetpos "
    "fgets fileno fopen fork fpclassify fprintf fputc fputs fread free freopen fscanf fseek "
    "fsetpos fstat fsync ftell fwrite getc getchar getenv getline getopt getpid gets getw gmtime "
    "index ioctl isalnum isalpha isascii isblank iscntrl isdigit isfinite isgraph isgreater "
    "isgreaterequal isless islessequal islessgreater islower isnormal isprint ispunct isspace "
    "isunordered isupper isxdigit kill labs ldiv link listen llabs lldiv localtime longjmp lseek "
    "main malloc memchr memcmp memcpy memmem memmove mempcpy memset mkdir mktime mmap munmap nice "
    "offsetof open pause perror pipe poll pread printf putc putchar puts putw pwrite qsort raise "
    "rand rand_r random read realloc recv remove rename revoke rewind rindex rmdir sbrk scanf "
    "select send setbuf setenv setjmp setlocale setvbuf shutdown signal signbit sleep snprintf "
    "socket splice sprintf srand srandom sscanf stat std stpcpy strcasecmp strcat strchr strcmp "
    "strcoll strcpy strcspn strdup strerror strftime strlen strncat strncmp strncpy strndup "
    "strnlen strpbrk strrchr strsep strspn strstr strtod strtof strtok strtol strtold strtoll "
    "strtoul strtoull strxfrm swab sync syscall system tee time times timezone tmpfile tmpnam "
    "toascii tolower toupper truncate umask ungetc unlink usleep va_arg va_copy va_end va_start "
    "valloc vfprintf vprintf vsnprintf vsprintf wait write ";

static bool is_listed(const char *list, const char *name, size_t length)
{
    for (const char *word = list; *word; word = strchr(word, ' ') + 1)
        if (strncmp(word, name, length) == 0 && word[length] == ' ')
            return true;
    return false;
}

// Such as EOF or INT_MAX. Short names of matrices, such as A or B2, do not count.
static bool looks_like_macro(const char *name)
{
    for (const char *c = name; *c; c++)
        if (islower((unsigned char)*c))
            return false;
    return strlen(name) > 2;
}

bool c_name_is_reserved(const char *name)
{
    size_t length = strlen(name);
    bool looks_like_type = length > 4 && strcmp(name + length - 2, "_t") == 0 &&
                           (strstr(name, "int") || strstr(name, "size") || strstr(name, "char"));
    return name[0] == '_' || strncmp(name, "tg_", 3) == 0 || looks_like_type ||
           looks_like_macro(name) || is_listed(keywords_and_macros, name, length);
}

bool c_name_is_in_library(const char *name)
{
    size_t length = strlen(name);
    bool has_suffix = length > 1 && (name[length - 1] == 'f' || name[length - 1] == 'l');
    return is_listed(library, name, length) || is_listed(mathematics, name, length) ||
           (has_suffix && is_listed(mathematics, name, length - 1));
}
