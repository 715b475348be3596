"""Turns Python into machine code: kernels, and the classes marked `@rlsim.compiled`."""
