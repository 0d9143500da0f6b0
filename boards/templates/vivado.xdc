# The ports are left unconstrained: their timing depends on the design around the core.
@clocks@
