# The headers and the libraries' symbols are those that compiled programs rely on.
. "$(dirname "$0")/../command/common.sh"
strict="-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror -fsyntax-only -I $root/include"

# Each header stands alone.
for header in $(cd "$root/include" && find tegula -name '*.h'); do
    echo "#include <$header>" >"${header//\//_}.c"
done
cat >dropped.txt <<'END'
#include <tegula/tegula.h>
tg_op twice(tg_tensor x) { return TG_CHAIN(tg_touch(x), tg_touch(x)); }
void drop(tg_tensor x) { twice(x); }
END
for mode in 'gcc -x c -std=c11' 'clang -x c -std=c11' \
    'g++ -x c++ -std=c++17' 'clang++ -x c++ -std=c++17'; do
    if command -v "${mode%% *}" >/dev/null; then
        exits 0 $mode $strict ./*.c "$root/tests/package/layouts.c"
        exits 1 $mode $strict dropped.txt
        complains 'dropped.txt:3:.*(nodiscard|unused.result)'
    else
        echo "skipped: $mode"
    fi
done

# The libraries define what the headers declare, and nothing else.
cat tegula_tegula.h.c tegula_embedded.h.c >tegula.h
cp tegula_kernels.h.c tegula_kernels.h
cp tegula_tileir.h.c tegula_tileir.h
declared() {
    "$compiler" -E -P -I "$root/include" "$1.h" | tr '\n;' ' \n' |
        sed -En 's/.*visibility\("default"\)\)\)[^(]*\b(tg_[a-z0-9_]+)\(.*/\1/p' | sort
}
declared tegula >tegula.names
for library in tegula_kernels tegula_tileir; do
    declared $library | comm -23 - tegula.names >$library.names
done
contains tegula.names '^tg_sync$'
for library in tegula tegula_kernels tegula_tileir; do
    for symbols in "--dynamic lib$library.so" "--extern-only lib$library.a"; do
        (cd "$build/lib" && nm --defined-only $symbols) | awk 'NF == 3 { print $3 }' | sort >found
        exits 0 diff $library.names found
    done
    exits 0 readelf -d "$build/lib/lib$library.so"
    prints "SONAME.*\[lib$library\.so\.[0-9]+\]"
done
