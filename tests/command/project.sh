# Another project finds an installed Tegula, and rebuilds its launchers when an included file changes.
. "$(dirname "$0")/common.sh"

exits 0 cmake --install "$build" --prefix "$scratch/prefix"
mkdir -p 'my project/library'
cd 'my project'
cat >CMakeLists.txt <<'T'
cmake_minimum_required(VERSION 3.21)
project(User C)
find_package(Tegula REQUIRED)
add_executable(user user.c)
tegula_add_kernels(user answer.tile INCLUDE_DIRECTORIES library DEFINITIONS TENS=40)
target_link_libraries(user PRIVATE Tegula::tegula)
T
cat >answer.tile <<'T'
#include "ones.tile"
kernel void answer(mut int y[1]) { y[0] = TENS + ones; }
T
cat >user.c <<'T'
#include "answer.tile.h"
#include <stdio.h>

int main(void)
{
    int32_t value = 0;
    tg_tensor y = tg_zeros(TG_I32, TG_SHAPE(1));
    tg_status status = tg_sync(tg_then(answer(tg_mut(y)), tg_read(y, &value, sizeof value)));
    printf("%d\n", value);
    tg_release(y);
    return status != TG_OK;
}
T
exits 0 cmake -S . -B out -DCMAKE_PREFIX_PATH="$scratch/prefix" -DCMAKE_C_COMPILER="$compiler" \
    -DCMAKE_C_FLAGS="$sanitizers"
for ones in 2 3; do
    echo "constexpr int ones = $ones;" >library/ones.tile
    exits 0 cmake --build out
    exits 0 out/user
    prints "^4$ones\$"
done
