"""The `nn` dialect, and what every layer above needs of it.

`nn` has the ops and types, which `core` defines, and `diagnostics` the errors. `schemas` describes
operators. `editing` walks and changes IR, and `names` keeps names unique. `formats` holds what the
frontend and the target of one file format share. `reference_bodies` expands the operators that
users define, `flat` is a second dialect for equality saturation, and `notebook` shows pictures.
"""
