"""The control registers: their one definition, their hardware and their documents."""
