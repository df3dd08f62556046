"""Write the sources and build.ninja of cumm.core_cc. It holds no kernel, so one build serves every GPU."""

from pathlib import Path

from merged_build import CUDA, PYTHON_FLAGS, Unit, generate, start, write_ninja

PACKAGE = Path("tree/cumm").resolve()


def main() -> None:
    (PACKAGE / "_cuda_version.py").write_text(f'CUMM_CUDA_VERSION = "{CUDA}"\n')
    start(archs="7.5")  # required, but unused without kernels

    from cumm.csrc.arrayref import ArrayPtr
    from cumm.tensorview_bind import AppleMetalImpl, TensorViewBind

    sources, bindings = generate([ArrayPtr(), TensorViewBind(), AppleMetalImpl()], PACKAGE)
    flags = ["-O1", "-DTV_STATIC_VARIABLE_IMPLEMENTATION", *PYTHON_FLAGS]
    cuda_libraries = ["-lcudart", "-lnvrtc", "-ldl"]
    write_ninja([Unit("bindings.cc", sources + bindings, flags)], PACKAGE, cuda_libraries if CUDA else [])


if __name__ == "__main__":
    main()
