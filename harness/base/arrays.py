"""The type of every NumPy array. Comments and docstrings give the shapes."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
