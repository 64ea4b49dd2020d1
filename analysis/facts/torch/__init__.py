"""What is known of the results of TorchScript's operators.

`operators` is the entry, and handles containers. `scalars` evaluates numbers and strings. `rules`
gives the dtypes and shapes of tensors, from their `arguments` and PyTorch's `promotion`.
"""
