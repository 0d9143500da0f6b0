"""Finds small networks for a board, by evolution or by pruning a U-Net's scales."""
