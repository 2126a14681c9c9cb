"""Makes `import paddle` give proa's own modules, in this process and in its children.

Every Python that `proa run` starts imports this file, so it imports next to nothing itself.
"""

from __future__ import annotations

import os
import site
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from importlib.machinery import ModuleSpec
    from importlib.metadata import Distribution, DistributionFinder
    from types import CodeType, ModuleType


def _within(package: str, name: str) -> bool:
    return name.partition(".")[0] == package


def _proa_name(paddle_name: str) -> str:
    return "proa" + paddle_name.removeprefix("paddle")


class _Importer:
    """Finds and loads `paddle.a.b` as the very object that is `proa.a.b`."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not _within("paddle", name):
            return None
        import importlib.machinery
        import importlib.util

        real = importlib.util.find_spec(_proa_name(name))
        if real is None:
            return None
        spec = importlib.machinery.ModuleSpec(name, self, origin=real.origin)  # type: ignore[arg-type]
        spec.submodule_search_locations = real.submodule_search_locations
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        import importlib

        module = importlib.import_module(_proa_name(spec.name))
        spec.loader_state = module.__spec__  # The import system is about to overwrite it.
        return module

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__spec__ = module.__spec__.loader_state
        # Libraries tell whose a tensor is by the text of its type.
        sys.modules["proa"].Tensor.__module__ = "paddle"
        # Importing a submodule under a second name would bind it in its package again, over any
        # function of the same name. So all that are loaded get that name now.
        for name, loaded in list(sys.modules.items()):
            if _within("proa", name):
                sys.modules.setdefault("paddle" + name.removeprefix("proa"), loaded)

    def get_code(self, name: str) -> CodeType | None:
        """Serves `python -m paddle.a.b`."""
        import importlib.util

        real = importlib.util.find_spec(_proa_name(name))
        assert real is not None
        return real.loader.get_code(real.name)  # type: ignore[union-attr]

    def find_distributions(self, context: DistributionFinder.Context) -> Iterator[Distribution]:
        # An installer asks what lies in one folder, and must not try to upgrade or remove this.
        if context.path is sys.path and (context.name or "paddlepaddle").lower() == "paddlepaddle":
            from proa_launcher.distribution import PaddleDistribution

            yield PaddleDistribution()


_IMPORTER = _Importer()


def install_here() -> None:
    """Installs the alias in this process alone."""
    if _IMPORTER in sys.meta_path:
        return
    if sys.modules.get("paddle") not in (None, sys.modules.get("proa")):
        raise RuntimeError(
            "install_alias: PaddlePaddle itself is already imported; "
            "restart Python and install the alias before importing paddle"
        )
    sys.meta_path.insert(0, _IMPORTER)


def install_in_children() -> None:
    """Sets the environment so that each Python started from here installs the alias."""
    # An installed proa has proa_alias.pth, which reads this whatever a child's PYTHONPATH is.
    os.environ["PROA_ALIAS"] = "1"
    sites = [*site.getsitepackages(), *[site.getusersitepackages()] * bool(site.ENABLE_USER_SITE)]
    if any(os.path.exists(os.path.join(folder, "proa_alias.pth")) for folder in sites):
        return
    # A source tree is found through PYTHONPATH, and gets its start-up hook the same way.
    hook = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
    given = os.environ.get("PYTHONPATH")
    others = [folder for folder in given.split(os.pathsep) if folder != hook] if given else []
    os.environ["PYTHONPATH"] = os.pathsep.join([hook, *others])


def install_alias() -> None:
    """Makes `import paddle` give proa from now on, here and in child processes."""
    install_here()
    install_in_children()
