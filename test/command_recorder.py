"""`pytest --record-commands FILE` writes a digest of each test's velocity commands and optimizer steps.

A refactoring must leave the digests unchanged. They depend on the processor, so compare them on one machine.
"""

import hashlib

import pytest
from torch.optim.optimizer import register_optimizer_step_post_hook

from memory_nav.navigation.navigator import Navigator


class CommandRecorder:
    def __init__(self, output_path):
        self._output_path = output_path
        self._records = []

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        step = Navigator.step

        def record_command(navigator, *arguments, **keywords):
            result = step(navigator, *arguments, **keywords)
            self._records.append([*map(float, result.command), result.status.state.value])
            return result

        with pytest.MonkeyPatch.context() as patch, register_optimizer_step_post_hook(self._record_parameters):
            patch.setattr(Navigator, "step", record_command)
            result = yield
        if self._records:
            digest = hashlib.sha256(repr(self._records).encode()).hexdigest()[:16]
            with open(self._output_path, "a") as output:
                print(digest, len(self._records), item.nodeid, file=output)
        self._records.clear()
        return result

    def _record_parameters(self, optimizer, *_):
        groups = optimizer.param_groups
        self._records.append([parameter.detach().sum().item() for group in groups for parameter in group["params"]])
