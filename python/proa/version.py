"""The version of Paddle that proa stands in for, and proa's own."""

from proa._modules import left_out_names

full_version = "3.3.1"
major, minor, patch = full_version.split(".")
rc = "0"
proa_version = "0.1.0"
commit = f"proa-{proa_version}"


class _Answer(str):
    """The version of a library, which programs both read and call."""

    def __call__(self) -> str:
        return str(self)


# Paddle's answers for libraries that a build lacks.
cuda = cudnn = cinn = xpu = _Answer("False")
nccl, tensorrt, hip = _Answer("0"), _Answer("None"), None
__getattr__ = left_out_names(__name__)


def cuda_archs() -> list[int]:
    """None are built in, since kernels are made as they are needed."""
    return []


def show() -> None:
    """Prints both versions."""
    print(f"full_version: {full_version}\nproa_version: {proa_version}")
