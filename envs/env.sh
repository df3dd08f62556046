# shellcheck shell=bash
# Enters one built environment, from bash or zsh. Each build holds a copy, below the lines that set the _pcdet_* values.

_pcdet_options=$-
set +eu  # conda's scripts are not written for either

# Leave the environment that is active, or its compiler flags would follow ours.
if [ -n "$PCDET_ENV_PREFIX" ]; then
    for _pcdet_script in "$PCDET_ENV_PREFIX"/etc/conda/deactivate.d/*.sh; do
        [ -f "$_pcdet_script" ] && CONDA_PREFIX=$PCDET_ENV_PREFIX . "$_pcdet_script" >/dev/null 2>&1
    done
    PATH=${PATH//"$PCDET_ENV_PREFIX/bin:"/}
    _pcdet_pins=$PCDET_ENV_PREFIX/etc/pcdet-env/constraints.txt
    UV_CONSTRAINT=${UV_CONSTRAINT#"$_pcdet_pins"} PIP_CONSTRAINT=${PIP_CONSTRAINT#"$_pcdet_pins"}
    UV_CONSTRAINT=${UV_CONSTRAINT# } PIP_CONSTRAINT=${PIP_CONSTRAINT# }
fi

# Variables are emptied, never unset: `pixi run` ignores an unset.
export PCDET_ENV_PREFIX=$_pcdet_prefix CONDA_PREFIX=$_pcdet_prefix PATH="$_pcdet_prefix/bin:$PATH"
export PCDET_ENV_NOTICE='' PYTHONPATH='' PYTHONHOME='' PYTHONNOUSERSITE=1
export C_INCLUDE_PATH='' CPLUS_INCLUDE_PATH='' NVCC_PREPEND_FLAGS='' NVCC_APPEND_FLAGS=''

# Containers and WSL2 find the driver through this path. Anything else on it would shadow our libraries.
_pcdet_drivers='' _pcdet_rest=$LD_LIBRARY_PATH:
while [ -n "$_pcdet_rest" ]; do
    _pcdet_folder=${_pcdet_rest%%:*} _pcdet_rest=${_pcdet_rest#*:}
    if [ -e "$_pcdet_folder/libcuda.so.1" ] || [ -e "$_pcdet_folder/libnvidia-ml.so.1" ]; then
        [[ $_pcdet_folder == */stubs || $_pcdet_folder == */stubs/ ]] || _pcdet_drivers+=:$_pcdet_folder
    fi
done
export LD_LIBRARY_PATH=${_pcdet_drivers#:}

for _pcdet_script in "$_pcdet_prefix"/etc/conda/activate.d/*.sh; do
    [ -f "$_pcdet_script" ] && . "$_pcdet_script" >/dev/null
done

export CC=$_pcdet_prefix/bin/x86_64-conda-linux-gnu-gcc CXX=$_pcdet_prefix/bin/x86_64-conda-linux-gnu-g++
export CPATH=$_pcdet_prefix/targets/x86_64-linux/include LIBRARY_PATH=$_pcdet_prefix/lib
export CUDA_HOME=$_pcdet_cuda_home CUDA_PATH=$_pcdet_cuda_home
export CUDACXX=${_pcdet_cuda_home:+$_pcdet_cuda_home/bin/nvcc} CUDAHOSTCXX=${_pcdet_cuda_home:+$CXX}
# conda-forge's triton 3.6 looks for a `ptxas-blackwell`, which only the PyPI wheel holds.
export TRITON_PTXAS_PATH=${_pcdet_cuda_home:+$_pcdet_cuda_home/bin/ptxas}
export TRITON_PTXAS_BLACKWELL_PATH=$TRITON_PTXAS_PATH
export TORCH_CUDA_ARCH_LIST=$_pcdet_torch_archs CUMM_CUDA_ARCH_LIST=$_pcdet_archs CUDAARCHS=$_pcdet_cmake_archs
# pip reads these constraints through the prefix's pip.conf, unless one of its variables overrides that file.
_pcdet_pins=$_pcdet_prefix/etc/pcdet-env/constraints.txt
export UV_CONSTRAINT="$_pcdet_pins${UV_CONSTRAINT:+ $UV_CONSTRAINT}"
[ -z "$PIP_CONSTRAINT$PIP_CONFIG_FILE" ] || export PIP_CONSTRAINT="$_pcdet_pins${PIP_CONSTRAINT:+ $PIP_CONSTRAINT}"
export TORCH_EXTENSIONS_DIR=$_pcdet_prefix/var/torch_extensions
# Asked here and not at build time, since a job may run on another node or under a smaller cgroup.
MAX_JOBS=${MAX_JOBS:-$("$_pcdet_prefix/bin/python" -IS "$_pcdet_prefix/etc/pcdet-env/jobs.py")}
export MAX_JOBS

case $_pcdet_options in *e*) set -e ;; esac
case $_pcdet_options in *u*) set -u ;; esac
unset _pcdet_{options,pins,script,drivers,rest,folder,prefix,cuda_home,archs,torch_archs,cmake_archs}
