# shellcheck shell=bash
# Enters one built environment, from bash or zsh. Each build holds a copy, below the lines that set the _pcdet_* values.

_pcdet_options=$-
set +eu  # conda's scripts are not written for either
# In zsh, a pattern that matches no file is an error.
[ -n "$ZSH_VERSION" ] && [[ -o nomatch ]] && _pcdet_nomatch=yes && unsetopt nomatch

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
export CONDA_DEFAULT_ENV=${_pcdet_prefix##*/}  # with another name, uv takes it for conda's base and refuses it
export PCDET_ENV_NOTICE='' PYTHONHOME='' PYTHONNOUSERSITE=1
export C_INCLUDE_PATH='' CPLUS_INCLUDE_PATH='' NVCC_PREPEND_FLAGS='' NVCC_APPEND_FLAGS=''

# These two keep the driver, NCCL's plugins and the user's own code, and lose what would shadow our files.
_pcdet_libraries=$LD_LIBRARY_PATH _pcdet_modules=$PYTHONPATH _pcdet_losses=''
export LD_LIBRARY_PATH='' PYTHONPATH=''
if [ -n "$_pcdet_libraries$_pcdet_modules" ]; then
    _pcdet_script=$_pcdet_prefix/etc/pcdet-env/search_paths.py
    eval "$("$_pcdet_prefix/bin/python" -IS "$_pcdet_script" "$_pcdet_libraries" "$_pcdet_modules")"
fi
if [ -n "$_pcdet_by_pixi" ]; then
    # pixi hides what this script prints, so Python prints it. `pixi run` keeps only a value's first line.
    PCDET_ENV_NOTICE=${_pcdet_losses//$'\n'/ }
elif [ -n "$_pcdet_losses" ]; then
    printf '%s\n' "$_pcdet_losses" >&2
fi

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

[ -z "$_pcdet_nomatch" ] || setopt nomatch
case $_pcdet_options in *e*) set -e ;; esac
case $_pcdet_options in *u*) set -u ;; esac
unset _pcdet_{options,nomatch,pins,script,libraries,modules,losses,by_pixi}
unset _pcdet_{prefix,cuda_home,archs,torch_archs,cmake_archs}
