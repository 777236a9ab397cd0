"""Importing this registers the operator that an exported program needs."""

from tegula import _torch_operator  # noqa: F401
