"""Says so when a wheel of `pcdet-env wheels` does not fit the torch or the GPU. Copied into the wheel.

pip cannot know: a wheel's tags name neither CUDA nor a GPU.
"""

import warnings
from importlib import import_module


def _flavour(cuda: str | None) -> str:
    return f"CUDA {cuda.partition('.')[0]}" if cuda else "the CPU only"


def _runs_on(arch: str, gpu: tuple[int, int]) -> bool:
    major, minor = map(int, arch.removesuffix("+PTX").split("."))
    return (major, minor) <= gpu and (major == gpu[0] or arch.endswith("+PTX"))


def require_fit(package: str, cuda: str | None, archs: list[str]) -> None:
    try:
        torch = import_module("torch")
    except ModuleNotFoundError:
        return  # the import that follows says so
    built, needed = _flavour(cuda), _flavour(torch.version.cuda)
    if cuda and built != needed:
        raise ImportError(
            f"This {package} wheel is for {built}, but torch {torch.__version__} is for {needed}: "
            "run `pcdet-env install` to get one that fits."
        )

    def warn_of_gpus() -> None:
        for index in range(torch.cuda.device_count()):
            gpu = torch.cuda.get_device_capability(index)
            if not any(_runs_on(arch, gpu) for arch in archs):
                warnings.warn(
                    f"This {package} wheel is for {', '.join(archs) or built}, and has no code for the "
                    f"{torch.cuda.get_device_name(index)} ({gpu[0]}.{gpu[1]}): "
                    "run `pcdet-env install` on this machine to get one that has.",
                    stacklevel=1,
                )

    # Asking now would start CUDA, which forked workers then cannot use. torch checks itself this way.
    torch.cuda._lazy_call(warn_of_gpus)
