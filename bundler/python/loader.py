"""Imports the packages in a runtime bundle under their own names, once its libraries are loaded.

This module is installed as `_elfpatch_NAME`, beside the bundle `NAME`.
"""

from __future__ import annotations

import fnmatch
import importlib.machinery
import importlib.util
import os
import pkgutil
import re
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from importlib.metadata import Distribution, DistributionFinder
    from typing import Any

PREFIX = "_elfpatch_"
NAME = __name__[len(PREFIX) :]
SITE = os.path.dirname(os.path.abspath(__file__))
ROOT = os.path.join(SITE, NAME)

# The bundles in this site-packages that hold Python packages, and those whose libraries are loaded.
BUNDLES = sorted(name[len(PREFIX) : -3] for name in fnmatch.filter(os.listdir(SITE), PREFIX + "*.py"))
STARTED = {NAME}

# The packages that several wheels have parts of, each with its path from a bundle or from `SITE`.
SHARED: dict[str, str] = {}

# The distributions that were merged into the wheel, with their versions.
VERSIONS: dict[str, str] = {}


def run(name: str, file: str) -> None:
    """Runs a file as a module, without importing it."""
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    spec.loader.exec_module(importlib.util.module_from_spec(spec))


def names_in(directory: str) -> set[str]:
    """A compiled module counts under the name of its stub."""
    names = {re.sub(r"(\.[^.]+)?\.(so|pyc)$", ".py", name) for name in os.listdir(directory)}
    return names - {"__pycache__"}


def has_more(other: str, own: str) -> bool:
    """Whether `other` is a directory that holds, at any depth, a name that `own` lacks."""
    if other == own or not os.path.isdir(other):
        return False
    if not os.path.isdir(own):
        return True
    names = names_in(other)
    if names - names_in(own):
        return True
    return any(has_more(os.path.join(other, name), os.path.join(own, name)) for name in names)


def add_other_parts(name: str, locations: list[str], path: str) -> None:
    """Adds to a package's directories those in which other wheels have installed more of it."""
    roots = [os.path.join(SITE, bundle) for bundle in BUNDLES]
    # A bundle's own directory is no part of the package that it is named after.
    if path.split("/")[0] not in BUNDLES:
        roots.insert(0, SITE)
    others = [os.path.join(root, path) for root in roots]
    locations.extend(other for other in others if has_more(other, locations[0]))
    if len(locations) > 1:
        SHARED[name] = path
        if SharedPackages not in sys.meta_path:
            # Import hooks, such as pytest's, keep their turn before the search of the path.
            position = sys.meta_path.index(importlib.machinery.PathFinder)
            sys.meta_path.insert(position, SharedPackages)


class SharedPackages:
    """Finds what lies in a shared package. Its subpackages may be shared too."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        parent, _, last = name.rpartition(".")
        if parent not in SHARED:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path, target)
        if spec is None:
            return None
        inner = os.path.join(SHARED[parent], last)
        if spec.origin is None:
            # Python itself joins the parts of a namespace package.
            SHARED[name] = inner
            return spec
        if spec.submodule_search_locations is not None:
            add_other_parts(name, spec.submodule_search_locations, inner)
        bundle = os.path.relpath(spec.origin, SITE).split("/")[0]
        if bundle in BUNDLES and bundle not in STARTED:
            # Finders run under Python's import lock, where waiting for an import could deadlock.
            run(PREFIX + bundle, os.path.join(SITE, f"{PREFIX}{bundle}.py"))
            STARTED.add(bundle)
        return spec


def adopt(stub: dict[str, Any], directory: str) -> None:
    """Makes the module whose globals are `stub` the one of its name in a directory of the bundle."""
    own = stub["__spec__"]
    finder = pkgutil.get_importer(os.path.normpath(os.path.join(ROOT, directory)))
    spec = finder.find_spec(own.name) if finder else None
    if spec is None:
        raise ModuleNotFoundError(f"{ROOT} has no {own.name}; install it again", name=own.name)

    locations = spec.submodule_search_locations
    if locations is not None:
        add_other_parts(own.name, locations, os.path.relpath(locations[0], ROOT))
        stub["__path__"] = locations

    loader = spec.loader
    if isinstance(loader, importlib.machinery.ExtensionFileLoader):
        module = sys.modules[own.name] = importlib.util.module_from_spec(spec)
        loader.exec_module(module)
    elif loader is not None:
        # The stub keeps its spec, by which other threads know to wait for the import.
        own.loader = stub["__loader__"] = loader
        own.origin = stub["__file__"] = spec.origin
        own.cached = stub["__cached__"] = spec.cached
        own.submodule_search_locations = locations
        stub["__doc__"] = None
        exec(loader.get_code(own.name), stub)  # type: ignore[attr-defined]  # noqa: S102


class MergedDistributions:
    """Answers a package that asks `importlib.metadata` for the version of a merged wheel."""

    @staticmethod
    def find_spec(*_: object) -> None:
        return None

    @staticmethod
    def invalidate_caches() -> None:
        pass

    @staticmethod
    def find_distributions(context: DistributionFinder.Context | None = None) -> list[Distribution]:
        name = re.sub(r"[-_.]+", "-", context and context.name or "").lower()
        if name not in VERSIONS:
            return []
        from importlib.metadata import Distribution
        from pathlib import Path

        class Merged(Distribution):
            def read_text(self, filename: str) -> str | None:
                fields = f"Metadata-Version: 2.1\nName: {name}\nVersion: {VERSIONS[name]}\n"
                return fields if filename == "METADATA" else None

            def locate_file(self, path: str | os.PathLike[str]) -> Any:
                return Path(ROOT, path)

        return [Merged()]


# This loads the bundle's libraries. Importing the bundle could start a package of the same name.
run("", os.path.join(ROOT, "__init__.py"))
sys.meta_path.append(MergedDistributions)
