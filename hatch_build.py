"""Makes an editable install expose the name `windtunnel` and nothing else.

Hatch would put the checkout on `sys.path`, where our `components`, `servers` and `tests` hide a project's own.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LOADER = '''"""Replaces itself with the package in the checkout, and finds its top-level folders without the links."""

import sys
from importlib.util import module_from_spec, spec_from_file_location

spec = spec_from_file_location(__name__, {init!r}, submodule_search_locations={folders!r})
sys.modules[__name__] = module_from_spec(spec)
spec.loader.exec_module(sys.modules[__name__])
'''


class EditableHook(BuildHookInterface):
    def initialize(self, version, build_data):
        self._scratch = TemporaryDirectory()
        if version == "editable":
            package, loader = Path(self.root, "windtunnel"), Path(self._scratch.name, "windtunnel.py")
            text = LOADER.format(init=str(package / "__init__.py"), folders=[str(package), self.root])
            loader.write_text(text, encoding="utf-8")
            build_data["force_include_editable"] = {**self.build_config.force_include, str(loader): loader.name}

    def finalize(self, version, build_data, artifact_path):
        self._scratch.cleanup()
