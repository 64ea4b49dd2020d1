"""Passes: one to a module, each an xDSL `ModulePass`."""
