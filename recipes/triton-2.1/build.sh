set -euo pipefail

bsdtar -xf triton.whl -C "$SP_DIR" --exclude triton/third_party/cuda/bin  # CUDA 12's tools
for change in "$RECIPE_DIR"/patches/*.patch; do
    patch --directory="$SP_DIR" --strip=1 --fuzz=0 --input="$change"
done
cp "$SP_DIR"/triton-*.dist-info/METADATA .
# Left to rattler-build, this would start Python once for each file.
"$PYTHON" -m compileall -q --invalidation-mode checked-hash "$SP_DIR/triton"
