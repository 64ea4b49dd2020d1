"""The `nn` dialect, its operator schemas and its diagnostics."""
