"""Each part measures one group of targets, in `run(options)`. Its docstring is its heading."""
