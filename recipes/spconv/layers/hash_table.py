"""Checks the arguments of spconv's HashTable, whose compiled code reads them as raw memory."""

from typing import TYPE_CHECKING, Any

import torch

from . import native

if TYPE_CHECKING:
    _Upstream = Any
else:
    _Upstream = object  # spconv.pytorch.hash puts upstream's class after this one

_INTEGERS = (torch.int32, torch.int64)


class CheckedHashTable(_Upstream):  # type: ignore[misc]
    def __init__(
        self, device: torch.device | str, key_dtype: torch.dtype, value_dtype: torch.dtype, max_size: int = -1
    ) -> None:
        if key_dtype not in _INTEGERS or value_dtype not in (*_INTEGERS, torch.float32, torch.float64):
            raise TypeError(
                f"Keys must be int32 or int64, and values may also be float32 or float64. They are "
                f"{key_dtype} and {value_dtype}."
            )
        self._place, self._max_size = torch.empty(0, device=device), max_size
        with native.device_of(self._place):
            super().__init__(self._place.device, key_dtype, value_dtype, max_size)

    def insert(self, keys: torch.Tensor, values: torch.Tensor | None = None) -> None:
        """A key that is already there takes the new value. With no values, theirs are undefined."""
        keys = self._keys(keys)
        values = None if values is None else self._values(values, keys)
        if not len(keys):
            return
        if self._marks_free_slots(keys).any():
            raise ValueError(f"A table on the GPU cannot hold the largest {self.key_dtype} as a key.")
        with native.device_of(keys):
            super().insert(keys, values)
            if self.is_cpu and values is not None:  # unlike the GPU's insert, the CPU's keeps old values
                super().insert_exist_keys(keys, values)

    def query(
        self, keys: torch.Tensor, values: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns the values, written into `values` if given, and which keys are missing."""
        keys = self._keys(keys)
        if values is None:
            values = keys.new_zeros(len(keys), dtype=self.value_dtype)
        found = self._values(values, keys)
        if not len(keys):
            return values, keys.bool()
        with native.device_of(keys):
            missing = super().query(keys, found)[1] | self._marks_free_slots(keys)
        return values.copy_(found), missing

    def insert_exist_keys(self, keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        """Updates the keys that are there. Returns which are missing, as uint8."""
        keys = self._keys(keys)
        values = self._values(values, keys)
        if not len(keys):
            return keys.byte()
        with native.device_of(keys):
            missing: torch.Tensor = super().insert_exist_keys(keys, values) | self._marks_free_slots(keys)
        return missing

    def assign_arange_(self) -> Any:
        """Numbers the keys from 0, as their values. Returns their count."""
        if self.value_dtype not in _INTEGERS:
            raise TypeError(f"assign_arange_ needs integer values, not {self.value_dtype}.")
        with native.device_of(self._place):
            return super().assign_arange_()

    def items(self, max_size: int = -1) -> Any:
        """Returns keys, values and their count. On a GPU, only the first `count` of each are meaningful."""
        with native.device_of(self._place):
            return super().items(max_size)

    def __getstate__(self) -> tuple[torch.Tensor, torch.Tensor, int]:
        keys, values, count = self.items()
        return keys[: int(count)].clone(), values[: int(count)].clone(), self._max_size

    def __setstate__(self, state: tuple[torch.Tensor, torch.Tensor, int]) -> None:
        keys, values, max_size = state
        CheckedHashTable.__init__(self, keys.device, keys.dtype, values.dtype, max_size)
        self.insert(keys, values)

    def _marks_free_slots(self, keys: torch.Tensor) -> torch.Tensor:
        return (keys == torch.iinfo(keys.dtype).max) & keys.is_cuda

    def _keys(self, keys: torch.Tensor) -> torch.Tensor:
        return self._vector("keys", keys, self.key_dtype)

    def _values(self, values: torch.Tensor, keys: torch.Tensor) -> torch.Tensor:
        if values.shape != keys.shape:
            raise ValueError(
                f"There are {len(keys)} keys, but the values have the shape {list(values.shape)}."
            )
        return self._vector("values", values, self.value_dtype)

    def _vector(self, name: str, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        if (tensor.ndim, tensor.dtype, tensor.device) != (1, dtype, self._place.device):
            raise ValueError(
                f"This table's {name} are a vector of {dtype} on {self._place.device}, but it got "
                f"{tensor.dtype} of shape {list(tensor.shape)} on {tensor.device}."
            )
        return tensor.contiguous()
