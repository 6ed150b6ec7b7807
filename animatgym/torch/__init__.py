"""Our controllers as PyTorch modules, to train by gradient. It needs the extra `torch`."""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ImportError('animatgym.torch needs PyTorch: pip install "animatgym[torch]"')

from animatgym.torch.network import Network

__all__ = ["Network"]
