"""The version of Paddle that proa stands in for, and proa's own."""

full_version = "3.3.1"
major, minor, patch = full_version.split(".")
rc = "0"
proa_version = "0.1.0"
commit = f"proa-{proa_version}"


def _not_built_with() -> str:
    """Paddle's answer for a library that a build lacks."""
    return "False"


cuda = cudnn = cinn = xpu = _not_built_with


def nccl() -> str:
    return "0"


def show() -> None:
    """Prints both versions."""
    print(f"full_version: {full_version}\nproa_version: {proa_version}")
