"""The experiments of Ament et al. 2023. ``python -m benchmarks.paper --help`` lists them."""
