"""The real runner in the test's process, which saves a child's second of imports."""

import os
from unittest import mock

from b4tui.runtime.evals.eval_runner import EvalRunner
from b4tui.runtime.evals.isolated_app import IsolatedApp


async def run_evals(app, options, *, env_file=None, secrets=None):
    items = []
    with mock.patch.dict(os.environ), IsolatedApp(app, env_file) as isolated:
        await EvalRunner(isolated, options, items.append).run()
    for item in items:
        yield item
