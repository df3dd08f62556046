# Steps that rebuild the wheel in the current folder from its sources, in ./tree.

unpack_wheel() {
    "$PYTHON" -m zipfile -e ./*.whl tree
    rm -rf tree/*/*.so tree/*/lib tree/*.libs
    for change in "$RECIPE_DIR"/patches/*.patch; do
        patch --directory=tree --strip=1 --fuzz=0 --input="$change"
    done
}

# Reads TARGET_CUDA ("11.8" or "none") and, for kernels, TARGET_ARCHS ("7.5;8.0+PTX").
generate_and_compile() {
    # A fixed hash seed keeps the generated text, and so ccache's keys, the same in every run.
    PYTHONHASHSEED=0 PYTHONPATH="$PWD/tree:$RECIPE_DIR/../_common${PYTHONPATH:+:$PYTHONPATH}" \
        "$PYTHON" -B "$RECIPE_DIR/generate.py"
    (source "$RECIPE_DIR/../_common/compilers.sh" && ninja -v ${MAX_JOBS:+-j "$MAX_JOBS"})
    local tag
    tag=$("$PYTHON" -c 'import sys; print("cp%d%d" % sys.version_info[:2])')
    sed -i -e '/^Tag: /d' -e "/^Root-Is-Purelib/a Tag: $tag-$tag-linux_x86_64" tree/*.dist-info/WHEEL
}

# Packing it again gives RECORD the hashes of the changed files.
install_wheel() {
    mkdir -p dist
    "$PYTHON" -m wheel pack --dest-dir dist tree
    "$PYTHON" -m pip install --no-deps --no-index dist/*.whl
}
