"""The checks that every env and encoding here passes, for yours too. They need no test runner.

Each raises an AssertionError that says which promise was broken. Equal means bit for bit.
"""

from animatgym.testing.encodings import check_encoding
from animatgym.testing.envs import check_env, check_vector_env
from animatgym.testing.promises import require, require_equal

__all__ = ["check_encoding", "check_env", "check_vector_env", "require", "require_equal"]
