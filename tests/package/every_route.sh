# Outside the checkout, CMake, cc and pip each run a kernel, from the packages that `make packages`
# wrote and from a git URL of the latest commit. It builds Tegula three times, and pip needs PyPI.
. "$(dirname "$0")/routes.sh"
url=file://$root
commit=$(git -C "$root" rev-parse HEAD)
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

echo "The archive"
tar -xf "$build"/packages/tegula-*.tar.gz -C "$scratch"
with_prefix "$scratch"/tegula-*

echo "The .deb"
dpkg-deb --extract "$build"/packages/tegula_*.deb "$scratch/deb"
with_prefix "$scratch/deb/usr"

echo "The wheel"
with_pip "$build"/packages/tegula-*.whl

echo "FetchContent, from $url"
with_cmake CXX -DURL="$url" -DTAG="$commit"

echo "make install, in a clone of $url"
exits 0 git clone "$url" "$scratch/clone"
exits 0 make -C "$scratch/clone" install PREFIX="$scratch/installed"
rm -rf "$scratch/clone"
with_prefix "$scratch/installed"

echo "pip, from $url"
with_pip "git+$url@$commit"
echo "Each ran its kernels."
