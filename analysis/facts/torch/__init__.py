"""What is known of the results of TorchScript's operators.

`operators` is the entry. `rules` gives the dtypes and shapes of tensors, from their `arguments` and
PyTorch's `promotion`. `scalars` evaluates constants, `size_arithmetic` sizes, and `type_tests`
decides `is None` and `isinstance`. The private modules follow containers and the tracer's sizes.
`dtype_knowledge` compares dtypes that nobody has stated.
"""
