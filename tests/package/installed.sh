# An installed tree, moved elsewhere, serves other projects and finds its assembler.
. "$(dirname "$0")/routes.sh"

prefix=$scratch/prefix
exits 0 cmake --install "$build" --prefix "$scratch/first"
mv "$scratch/first" "$prefix"
! grep -rIl -e "$root" -e "$build" -e "$scratch" "$prefix" || fail "a path was installed"

with_prefix "$prefix"
with_cmake CXX -DCMAKE_PREFIX_PATH="$prefix"
echo 'constexpr int more = 2;' >library/more.tile
exits 0 cmake --build out --target with_kernels
exits 0 out/with_kernels
prints '^44$'

if [ -e "$prefix/bin/tegula-qwen" ]; then
    cp -r "$root/tests/package/engine" engine
    exits 0 cmake -S engine -B engine/out -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_C_COMPILER="$compiler"
    exits 0 cmake --build engine/out
    exits 0 engine/out/generate "$root/tests/qwen/recorded/llama"
    prints '^3 tokens$'
    flags=$(PKG_CONFIG_PATH=$(dirname "$(find "$prefix" -name tegula-qwen.pc)") pkg-config --cflags --libs tegula-qwen)
    exits 0 "$compiler" engine/generate.c $flags -o engine/generate
    printf '#include <tegula/qwen/%s>\n' $(ls "$prefix/include/tegula/qwen") >engine/user.cpp
    echo 'int main() { qwen_engine_close({}); qwen_conversation_close({}); return *qwen_error(); }' >>engine/user.cpp
    exits 0 c++ -Wall -Wextra -Wpedantic -Werror engine/user.cpp $flags -o engine/user
    exits 0 engine/user
    exits 0 nm --defined-only --extern-only "$(find "$prefix" -name libtegula_qwen.a)"
    ! grep -Ev ' (qwen_|safetensors_|tegula_model_)|:$|^$' stdout || fail "the engine has stray symbols"
fi

# A pip that lays out NVIDIA's packages with stand-ins, or fails if OFFLINE is set.
mkdir stand-ins
cat >stand-ins/python3 <<'T'
#!/bin/sh
[ "$3" = install ] || exit 0
[ -z "$OFFLINE" ] || { echo no network; exit 1; }
while [ "$1" != --target ]; do shift; done
mkdir -p "$2/nvidia/cu13/bin" "$2/nvidia/cu13/lib" && cd "$2/nvidia/cu13"
touch bin/ptxas bin/tileirdisasm lib/libnvvm.so.4
printf '#!/bin/sh\necho release 13.5 =sm_80 =sm_86 =sm_89 =sm_90 =sm_100 =sm_120 =sm_121\n' >bin/tileiras
chmod +x bin/tileiras
T
chmod +x stand-ins/python3
unset TEGULA_TILEIRAS XDG_DATA_HOME
export HOME="$scratch/my home" PATH=$PWD/stand-ins:$prefix/bin:$PATH

finds() {
    exits 0 tegula doctor --backend cpu
    prints "^tileir .* $(realpath "$1")/bin/tileiras"
}

exits 0 tegula-install-tileiras
finds "$HOME/.local/share/tegula"
OFFLINE=1 exits 1 tegula-install-tileiras
complains 'not installed: no network'
finds "$HOME/.local/share/tegula"
exits 0 tegula-install-tileiras "$prefix/libexec/tegula"
finds "$prefix/libexec/tegula"
exits 2 tegula-install-tileiras --wrong
