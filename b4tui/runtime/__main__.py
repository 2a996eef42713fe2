"""The runtime's process. The supervisor starts it and tells it which app to serve."""

from b4tui.runtime.process.host import main

main()
