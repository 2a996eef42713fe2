"""The process that runs an app's evals, and reports to the console or command that started it."""

import gc

from b4tui.runtime.process.lazy_libraries import defer_unused_modules

gc.disable()  # Until the libraries are imported, which leaves next to no garbage.
defer_unused_modules()

from b4tui.runtime.process.eval_host import main  # noqa: E402

main()
