"""The checks that our envs, encodings and variants pass, for yours too. They need no test runner.

Each raises an AssertionError that says which promise was broken. Equal means bit for bit.
"""

from animatgym.testing.encodings import check_encoding
from animatgym.testing.envs import check_env, check_vector_env
from animatgym.testing.promises import require, require_equal
from animatgym.testing.variants import check_variant

__all__ = [
    "check_encoding",
    "check_env",
    "check_variant",
    "check_vector_env",
    "require",
    "require_equal",
]
