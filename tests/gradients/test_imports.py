"""PyTorch is an extra."""

import subprocess
import sys

PROGRAM = """
import sys
import animatgym
assert "torch" not in sys.modules
sys.modules["torch"] = None  # which is how Python marks a module that cannot be imported
import animatgym.torch
"""


def test_only_animatgym_torch_needs_it():
    errors = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True).stderr
    last = errors.splitlines()[-1]
    assert last == 'ImportError: animatgym.torch needs PyTorch: pip install "animatgym[torch]"'
