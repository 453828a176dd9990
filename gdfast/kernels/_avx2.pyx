# The kernels, compiled with the flags that setup.py gives this name.
include "all.pxi"
