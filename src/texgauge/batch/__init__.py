"""Many files to rows, through a `concurrent.futures.Executor`."""
