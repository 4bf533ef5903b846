"""The inputs: real data sets, generated ones, and filters over them."""
