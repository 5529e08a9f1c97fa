"""An accelerator for a machine without one: it computes on the CPU, under CUDA's rules.

It refuses what CUDA refuses (operands or a generator on another device), and counts kernel launches
and waits for the host. It knows nothing of speed, of memory, or of which kernels CUDA has.

Importing this registers the device for good, so it belongs in a process of its own.
"""

from contextlib import contextmanager
from dataclasses import dataclass
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "pretend"
_setup_privateuseone_for_python_backend(NAME)
DEVICE, HOST = torch.device(NAME, 0), torch.device("cpu")

# The host needs a value, or the size of the result, before it can go on.
_WAITING_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_CHECKED_ON_THE_HOST = {"_linalg_check_errors", "_linalg_eigh", "item", "is_nonzero"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}


class DeviceMixError(RuntimeError):
    pass


class HostWaitError(RuntimeError):
    pass


@dataclass
class Tally:
    launches: int = 0
    waits: int = 0
    may_wait: bool = True

    def wait(self, what):
        if not self.may_wait:
            raise HostWaitError(f"{what} waits for the host")
        self.waits += 1


_tallies = [Tally()]


@contextmanager
def counting(may_wait=True):
    _tallies.append(Tally(may_wait=may_wait))
    try:
        yield _tallies[-1]
    finally:
        _tallies.pop()


@contextmanager
def plugged_in():
    """Within this, `DEVICE` can be used."""
    # The modes are this thread's alone, so backward passes must stay on it.
    alone = torch.autograd.set_multithreading_enabled(False)
    with alone, patch("torch.Generator", _Generator), _Functions(), _Kernels():
        yield


class _Resident(Tensor):
    """Says that it is on the device. Its numbers are in `host`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        layout = {}
        if host.layout == torch.strided:
            layout = {"strides": host.stride(), "storage_offset": host.storage_offset()}
        self = cls._make_wrapper_subclass(
            cls, host.shape, dtype=host.dtype, device=DEVICE, **layout
        )
        self.host = host
        return self

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _launch(op, args, kwargs or {})

    # Torch's own setter would swap the empty shell.
    data = property(Tensor.detach, lambda self, other: setattr(self, "host", other.host))

    def tolist(self):
        return self.cpu().tolist()

    def __repr__(self):
        return f"{self.host} on {DEVICE}"


class _Generator(torch.Generator):
    def __new__(cls, device=HOST):
        return super().__new__(cls)

    def __init__(self, device=HOST):
        self._device = DEVICE if _is_ours(device) else HOST

    @property
    def device(self):
        return self._device


class _Kernels(TorchDispatchMode):
    """Also sees the operators that have no tensor to dispatch on, such as `zeros`."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return _launch(op, args, kwargs or {})


class _Functions(TorchFunctionMode):
    """For what torch does before it dispatches: taking in Python's numbers, and generators."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in (torch.tensor, torch.as_tensor) and _is_ours(kwargs.get("device")):
            return function(*args, **kwargs | {"device": None}).to(DEVICE)
        if function is Tensor.__setitem__ and _is_ours(args[0].device):
            target, where, value = args
            if not isinstance(value, Tensor):
                args = target, where, target.new_full((), value)
        result = function(*args, **kwargs)
        rng = kwargs.get("generator")
        if rng is not None and rng.device.type != result.device.type:
            raise DeviceMixError(f"a generator on {rng.device} draws on {result.device}")
        return result


def _is_ours(device):
    return device is not None and torch.device(device).type == NAME


def _launch(op, args, kwargs):
    leaves, shape = pytree.tree_flatten((args, kwargs))
    residents = [leaf for leaf in leaves if isinstance(leaf, _Resident)]
    stays = _is_ours(kwargs["device"]) if kwargs.get("device") is not None else bool(residents)
    if not (residents or stays):
        return op(*args, **kwargs)
    name = op.overloadpacket.__name__
    # A single number on the host goes along with the launch.
    strangers = [t for t in leaves if isinstance(t, Tensor) and t.is_cpu and t.dim()]
    if residents and strangers and not _is_sent_over(name, args, strangers):
        raise DeviceMixError(f"{op} has operands on both the host and the device")
    # A copy from ordinary memory blocks, as one to it does.
    copies = strangers or not stays or (name == "copy_" and args[0].is_cpu)
    if copies or _needs_the_host(op, name, args, kwargs):
        _tallies[-1].wait(op)
    elif not op.is_view:
        _tallies[-1].launches += 1

    plain = [leaf.host if isinstance(leaf, _Resident) else leaf for leaf in leaves]
    plain = [HOST if isinstance(leaf, torch.device) else leaf for leaf in plain]
    plain_args, plain_kwargs = pytree.tree_unflatten(plain, shape)
    result = op(*plain_args, **plain_kwargs)
    if not stays:
        return result
    # An operator that writes to an operand returns that operand.
    written = dict(zip(map(id, plain), leaves, strict=True)) if op._schema.is_mutable else {}
    return pytree.tree_map_only(
        Tensor, lambda t: written[id(t)] if id(t) in written else _Resident(t), result
    )


def _is_sent_over(name, args, strangers):
    """CUDA copies between devices, and takes the indices of a device's tensor from the host."""
    if name in _INDEXING:
        return all(any(stranger is index for index in args[1]) for stranger in strangers)
    return name == "copy_"


def _needs_the_host(op, name, args, kwargs):
    if name in _INDEXING:
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    if kwargs.get("output_size") is not None:
        return False
    return name in _CHECKED_ON_THE_HOST or not _WAITING_TAGS.isdisjoint(op.tags)
