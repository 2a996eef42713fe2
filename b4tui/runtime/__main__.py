"""The runtime's process. The supervisor starts it and tells it which app to serve."""

import gc

gc.disable()  # Until the libraries are imported, which leaves next to no garbage.

from b4tui.runtime.process.host import main  # noqa: E402

main()
