"""What the frontend and the target of a file format share, one package to a format.

It lies in the lowest layer because passes need some of it too, such as a saved module's objects.
"""
