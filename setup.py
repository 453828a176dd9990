"""Compiles the kernels once for each instruction set. Metadata is in pyproject.toml."""

import os
import shutil
import sysconfig

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

AVX2 = ["-mavx2", "-mfma", "-mbmi"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mprefer-vector-width=512"]
# These let branches and square roots vectorise. None of them reorders a sum or assumes away NaN.
GNU_FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast"]
GNU_FLAGS += ["-Wno-attributes"]

CHECKED = os.environ.get("GDFAST_BOUNDSCHECK") == "1"
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "initializedcheck": CHECKED,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
}

builds = {"cpu": [], "baseline": []}
macros = [("Py_LIMITED_API", "0x030B0000"), ("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")]
# The wider builds need GCC or Clang, and a target that is x86-64 alone: not Windows ("win-amd64"),
# nor a universal2 binary. On macOS, ARCHFLAGS overrides the interpreter's own target.
target = os.environ.get("ARCHFLAGS") or sysconfig.get_platform()
if "x86_64" in target and "arm64" not in target:
    builds |= {"avx2": AVX2, "avx512": AVX512}
else:
    macros += [("BASELINE_ONLY", "1")]  # so that _cpu names no other build


class BuildKernels(build_ext):
    def build_extensions(self):
        # Always start afresh: time stamps cannot show that a flag or a directive has changed.
        self.force = True
        folder = os.path.join(self.build_temp, "cython")
        shutil.rmtree(folder, ignore_errors=True)
        # Cython is not thread-safe, so it finishes before the C compilers start side by side.
        translated = cythonize(self.extensions, compiler_directives=DIRECTIVES, build_dir=folder)
        for extension, in_c in zip(self.extensions, translated, strict=True):
            extension.sources = in_c.sources
        if self.compiler.compiler_type != "msvc":
            self.parallel = os.cpu_count()
            extra = os.environ.get("GDFAST_CFLAGS", "").split()  # last, so that they win
            for extension in self.extensions:
                extension.extra_compile_args += GNU_FLAGS + extra
                extension.extra_link_args += extra
        super().build_extensions()


setup(
    ext_modules=[
        Extension(
            f"gdfast.kernels._{name}",
            [f"gdfast/kernels/_{name}.pyx"],
            include_dirs=[numpy.get_include(), "gdfast/kernels"],
            define_macros=macros,
            extra_compile_args=list(flags),
            py_limited_api=True,
        )
        for name, flags in builds.items()
    ],
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
