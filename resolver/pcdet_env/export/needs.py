"""What an environment needs from the user's index, beside our own wheels."""

from collections.abc import Iterator, Mapping

from packaging.utils import canonicalize_name

from pcdet_env.export.environment import Contents
from pcdet_env.export.packages import packages
from pcdet_env.model.distributions import Distribution
from pcdet_env.model.version import Version

_FIRST_TORCH_FOR_NUMPY_2 = Version("2.3")


def numpy_requirement(torch: Version | None) -> str:
    return "numpy<2" if torch and torch < _FIRST_TORCH_FOR_NUMPY_2 else "numpy"


def floors(numpy: Version | None) -> list[str]:
    is_numpy_2 = numpy and numpy.major >= 2
    return [f"{name}>={floor}" for name, floor in packages().floors_for_numpy_2.items() if is_numpy_2]


def _is_from_pypi(torch: Distribution | None) -> bool:
    """PyPI takes no local version such as +cu118, and conda's torch has no wheel's manylinux tag."""
    if not torch or "+" in torch.version:
        return False
    return "manylinux" in torch.text("WHEEL") or any(need.startswith("nvidia-") for need in torch.requires)


def torchvision_requirement(contents: Contents, present: Mapping[str, Distribution]) -> str | None:
    """PyPI's torchvision imports only beside PyPI's torch. Each release says which torch it is for."""
    is_wanted = "torchvision" not in contents.working and _is_from_pypi(present.get("torch"))
    return "torchvision>=0.14" if is_wanted else None


def _cuda_libraries(contents: Contents, present: Mapping[str, Distribution]) -> Iterator[str]:
    """NVIDIA's wheels for what torch does not bring. Kernels that are compiled on first use need headers."""
    if not (cuda := contents.cuda):
        return
    folder = contents.cuda_runtime_folder
    beside_torchs = {
        "runtime": ("../include/cuda_fp16.h", "../targets/x86_64-linux/include/cuda_fp16.h"),
        "nvrtc": (f"libnvrtc.so.{cuda.major}*",),
    }
    for library, patterns in beside_torchs.items():
        name = f"nvidia-cuda-{library}" + (f"-cu{cuda.major}" if cuda.major < 13 else "")
        is_brought = folder and any(any(folder.glob(pattern)) for pattern in patterns)
        if name not in present and not is_brought:
            yield f"{name}=={cuda}.*"


def requirements_of(contents: Contents, present: Mapping[str, Distribution]) -> list[str]:
    lacking = [name for module, name in packages().imported.items() if module not in contents.working]
    return [
        *([] if contents.numpy else [numpy_requirement(contents.torch)]),
        *map(canonicalize_name, lacking),
        *packages().required.values(),
        *_cuda_libraries(contents, present),
    ]
