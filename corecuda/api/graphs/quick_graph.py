"""A shortcut for `Graph.launch`. Only the compiled form, `quick_graph.pyx`, has one."""


def install_shortcuts() -> None:
    """Does nothing."""
