"""One module per scenario, each with `run(session)`. The first line of its docstring is its title."""
