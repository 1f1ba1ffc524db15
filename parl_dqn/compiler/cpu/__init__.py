"""The CPU's executor: a table of tasks on raw addresses, run by one loop that is compiled once."""
