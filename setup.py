"""Compiles the kernels once for each instruction set. Metadata is in pyproject.toml."""

import os
import sysconfig
from glob import glob

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

AVX2 = ["-mavx2", "-mfma", "-mbmi"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mprefer-vector-width=512"]
# These let branches and square roots vectorise. None of them reorders a sum or assumes away NaN.
GNU_FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast"]
GNU_FLAGS += ["-Wno-attributes"]

builds = {"cpu": [], "baseline": []}
if "x86_64" in sysconfig.get_platform():
    builds |= {"avx2": AVX2, "avx512": AVX512}


class BuildKernels(build_ext):
    def build_extensions(self):
        self.parallel = os.cpu_count()
        if self.compiler.compiler_type != "msvc":
            extra = os.environ.get("GDFAST_CFLAGS", "").split()  # last, so that they win
            for extension in self.extensions:
                extension.extra_compile_args += GNU_FLAGS + extra
                extension.extra_link_args += extra
        super().build_extensions()


extensions = [
    Extension(
        f"gdfast.kernels._{name}",
        [f"gdfast/kernels/_{name}.pyx"],
        depends=sorted(glob("gdfast/kernels/*.pyx") + glob("gdfast/kernels/*.h")),
        include_dirs=[numpy.get_include(), "gdfast/kernels"],
        define_macros=[
            ("Py_LIMITED_API", "0x030B0000"),
            ("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION"),
        ],
        extra_compile_args=list(flags),
        py_limited_api=True,
    )
    for name, flags in builds.items()
]
checked = os.environ.get("GDFAST_BOUNDSCHECK") == "1"
directives = {
    "language_level": 3,
    "boundscheck": checked,
    "initializedcheck": checked,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
}
setup(
    ext_modules=cythonize(
        extensions, compiler_directives=directives, build_dir=f"build/checked-{checked}".lower()
    ),
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
