"""What graph text and saved TorchScript modules have in common.

`type_text` reads and prints types. `stored_objects` and `saved_code` are the parts of a saved
module that lie outside its functions, and `pickler` writes the former. `pytorch` imports PyTorch
when it is needed.
"""
