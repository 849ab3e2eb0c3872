"""One module for each subcommand. Each has `run(options)`, and is imported only when called."""
