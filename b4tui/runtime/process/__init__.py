"""The runtime and the bridge as processes under a supervisor."""
