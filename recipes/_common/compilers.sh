# Sets ccache and ninja up, so that any build folder reuses another's output. Source it before compiling.

# The compilers are installed anew for each build, so their versions identify them.
CCACHE_COMPILERCHECK="string:$(x86_64-conda-linux-gnu-g++ --version | sed -n 1p)"
if [ -x "$BUILD_PREFIX/bin/nvcc" ]; then
    CCACHE_COMPILERCHECK+=" $("$BUILD_PREFIX/bin/nvcc" --version | tail -n 1)"
fi
export CCACHE_COMPILERCHECK CCACHE_BASEDIR=${BUILD_PREFIX%/*}
export CCACHE_DEPEND=1     # spares a miss the extra run of the preprocessor
export CCACHE_NOHASHDIR=1  # ccache takes -gencode for a debug flag, and would then hash the build folder
export CCACHE_SLOPPINESS=include_file_ctime,include_file_mtime,locale,time_macros
export NVCC_PREPEND_FLAGS=''  # conda's activation puts the build folder there; -ccbin is given explicitly

# Huge pages and a heap that grows in large steps spare the compilers a tenth of their time.
export GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864

# ninja takes its jobs from pcdet-env's jobserver only when it is given no -j.
if [ -n "${JOBSERVER-}" ]; then
    export MAKEFLAGS=$JOBSERVER MAX_JOBS=''
else
    export MAX_JOBS=$CPU_COUNT
fi
