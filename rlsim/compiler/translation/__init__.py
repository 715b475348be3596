"""Translates methods to LLVM, for the kinds of value that their objects' attributes hold.

Every call is inlined. A pass that finds a wider kind than it assumed (a counter that gains 0.5, an
array that differs between settings) notes it and is repeated. Only what is written here or in
`library` compiles, so nothing gets a meaning other than Python's by default.
"""
