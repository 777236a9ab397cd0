# The project keeps to the layers of docs/architecture.md, and the check notices when it does not.
. "$(dirname "$0")/../command/common.sh"
exits 0 "$root/scripts/check-layers"

mkdir -p docs include tools/tegula kernels apps python src/runtime/{memory,schedule,tune,unlisted}
cp "$root/docs/architecture.md" docs
touch src/runtime/{memory,schedule}/a.h
echo '#include "runtime/memory/a.h"' | tee src/runtime/schedule/b.c >src/runtime/tune/b.c
exits 0 "$root/scripts/check-layers" .

for wrong in 'src/runtime/memory "runtime/schedule/a.h"' 'src/runtime/memory "../schedule/a.h"' \
    'src/runtime/unlisted "runtime/memory/a.h"' 'tools/tegula "runtime/memory/a.h"' \
    'python <runtime/memory/a.h>'; do
    echo "#include ${wrong#* }" >"${wrong% *}/wrong.c"
    exits 1 "$root/scripts/check-layers" .
    prints "^${wrong% *}/wrong.c:1: includes src/runtime/"
    rm "${wrong% *}/wrong.c"
done
