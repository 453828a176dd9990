# Asks the processor what it can run, before any build that needs more is loaded.

cdef extern from *:
    """
    #if defined(__GNUC__) && defined(__x86_64__) && !defined(BASELINE_ONLY)
      #define has(feature) __builtin_cpu_supports(feature)
    #else
      #define has(feature) 0
    #endif
    """
    bint has_avx2 '(has("avx2") && has("fma") && has("bmi"))'
    bint has_avx512 '(has("avx512f") && has("avx512dq") && has("avx512vl") && has("avx512bw"))'


def supported():
    """The builds that this processor can run, slowest first."""
    return ["baseline", "avx2", "avx512"][:1 + has_avx2 + (has_avx2 and has_avx512)]
