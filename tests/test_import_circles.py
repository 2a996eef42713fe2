"""No module imports itself by way of others, even lazily or only for types."""

from graphlib import TopologicalSorter

import grimp


def test_the_modules_can_be_put_in_order():
    graph = grimp.build_graph("b4tui", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # A `CycleError` names the circle.
    assert order.index("b4tui.core.errors") < order.index("b4tui.console.threads.conversation")
