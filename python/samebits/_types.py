"""The annotations that the package's signatures share."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ._core import Array, Device

ArrayLike: TypeAlias = Array | np.ndarray | np.generic | complex | Sequence[Any]
DeviceLike: TypeAlias = Device | str | None
ShapeLike: TypeAlias = int | Sequence[int]
Axes: TypeAlias = int | Sequence[int] | None
