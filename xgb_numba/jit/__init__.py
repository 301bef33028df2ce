"""How kernels are compiled, cached and spread over threads. This layer knows nothing of trees.

What kernels are written with:

    decorators    @kernel, @task, @helper and @inline
    buffers       arrays, as kernels see them
    structs       named fields that Python and kernels share
    threads       the pool that runs tasks
    intrinsics, lanes, halves, quads, keys, maths, partition    operations that kernels can call

How a kernel becomes machine code, in order:

    compiler      takes the steps below, or finds their result in the `cache` by its `fingerprint`
    dialect       refuses what a kernel would get wrong
    entry_points  gives the kernel a C signature
    numba_private or numba_public    has Numba translate it to LLVM's language, IR
    machine_code  turns IR into an object file, and loads that

With `NUMBA_DISABLE_JIT=1`, `interpreter` runs the same functions as Python, on `scalars`.
"""
