"""One adapter for each framework, which finds its tools."""
