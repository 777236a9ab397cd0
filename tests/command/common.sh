# What the scripts in this folder share. Each takes the build folder, the C compiler and the
# build's sanitizers, if any; it runs in an empty folder, and stops at the first failure.
set -eu
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
examples=$root/examples
build=$1
compiler=$2
sanitizers=${3:+-fsanitize=$3}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export PATH=$build/bin:$PATH TEGULA_CACHE_DIR=$scratch/cache

fail() {
    echo "${BASH_SOURCE[-1]}:${BASH_LINENO[-2]}: $1"
    tail -n 30 stdout stderr
    exit 1
}

# exits STATUS COMMAND...: keeps the command's output for `prints` and `complains`.
exits() {
    local wanted=$1 status=0
    shift
    "$@" >stdout 2>stderr || status=$?
    [ "$status" = "$wanted" ] || fail "exit status $status, not $wanted, from: $*"
    ! grep -q 'Sanitizer\|runtime error' stderr || fail "a sanitizer objected to: $*"
}

contains() {
    local file=$1 pattern
    shift
    for pattern; do
        grep -Eq -- "$pattern" "$file" || fail "$file lacks /$pattern/"
    done
}

prints() { contains stdout "$@"; }
complains() { contains stderr "$@"; }

# holds FILE.npy TYPE VALUES: TYPE is od's, such as f4 or d8.
holds() {
    local header found
    header=$(od -An -j 8 -N 2 -t u2 "$1")
    found=$(od -An -v -j $((10 + header)) -t "$2" "$1" | xargs)
    [ "$found" = "$3" ] || fail "$1 holds '$found', not '$3'"
}

# compile PROGRAM ARGUMENT...: as strict C11, against the shared library.
compile() {
    exits 0 "$compiler" -std=c11 -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror \
        $sanitizers -I "$root/include" -o "$@" -L "$build/lib" -Wl,-rpath,"$build/lib" -ltegula -lm
}

has_assembler() { tegula doctor --backend cpu | grep -q '^tileir *compiles'; }

need_assembler() {
    if ! has_assembler; then
        echo "skipped: this needs tileiras"
        exit 77
    fi
}
