"""The compiled loop that evaluates kernel values, and the forms of rows that it works on."""

import fastsvm.runtime.numba_support  # noqa: F401
