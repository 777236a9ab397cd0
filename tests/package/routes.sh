# The ways in which the project in user/ can use Tegula. Each runs in a copy of that folder.
. "$(dirname "${BASH_SOURCE[0]}")/../command/common.sh"
PATH=${PATH#*:} # the build folder is not the user's
cp -r "$root/tests/package/user" 'my project'
cd 'my project'

answers() {
    exits 0 "$@"
    prints '^42$'
}

# with_cmake LANGUAGE OPTION...
with_cmake() {
    rm -rf out
    exits 0 cmake -S . -B out -DLANGUAGE="$1" "${@:2}"
    exits 0 cmake --build out
    answers out/with_kernels
    answers out/with_kernels_static
    ! readelf -d out/with_kernels_static | grep -q libtegula || fail "the static link is not static"
}

# with_cc TEGULA PKGCONFIG-FOLDER
with_cc() {
    exits 0 "$1" gen answer.tile -I library -D HALF=20 -o .
    exits 0 "$compiler" user.c answer.tile.c -o user \
        $(PKG_CONFIG_PATH=$2 pkg-config --cflags --libs tegula)
    answers ./user
    rm user answer.tile.[ch]
}

with_prefix() {
    with_cmake C -DCMAKE_PREFIX_PATH="$1"
    with_cc "$1/bin/tegula" "$(dirname "$(find "$1" -name tegula.pc)")"
}

# with_pip WHAT-TO-INSTALL
with_pip() {
    exits 0 python3 -m venv --clear environment
    exits 0 environment/bin/pip install numpy "$1"
    answers environment/bin/python user.py
    exits 0 environment/bin/tegula-install-tileiras --help
    exits 0 environment/bin/tegula gen answer.tile -I library -D HALF=20 -o .
    exits 0 "$compiler" -fsyntax-only answer.tile.c \
        -I "$(environment/bin/python -c 'import tegula; print(tegula.get_include())')"
    rm answer.tile.[ch]
}
