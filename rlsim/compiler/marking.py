"""The mark that `rlsim.compiled` leaves on a class."""


def is_compiled(cls: type) -> bool:
    """Whether this exact class is marked: a subclass does not inherit the mark."""
    return "_rlsim_compiled" in vars(cls)
